package scenarios

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"moesim/input"
	"moesim/internal/calibration"
	"moesim/internal/schema"
	"moesim/model"
	"moesim/sim"
	"moesim/topology"
	"moesim/workload"
)

// Defaults that no preset gives.
const (
	DefaultModel       = "mixtral-8x7b"
	defaultGPU         = "h100"
	DefaultEngine      = "vllm"
	defaultConcurrency = 64
	// A run that is measured whole has this many requests, and in a closed loop this many for each client.
	defaultRequests   = 2000
	requestsPerClient = 4
	// Lengths are uniform, from half of these means to one and a half times.
	defaultInput  = 1024
	defaultOutput = 256
)

// Resolved is a scenario with its presets and defaults filled in.
type Resolved struct {
	Scenario Scenario
	Spec     Spec
	Config   sim.Config
	// Notes say what was chosen for the user, and what has no effect.
	Notes []string
}

// Resolve lays the settings over the presets and defaults, and checks them.
func (s Scenario) Resolve() (*Resolved, error) {
	readable, broken, unreadable := s.readable()
	r := &Resolved{Scenario: readable, Notes: slices.Clone(s.notes)}
	var err error
	for _, step := range []func() error{r.loadPresets, r.checkZeros, r.configure, r.flattenSkew, r.Config.Validate, r.readFiles, r.findClasses, r.chooseLayouts, r.boundReplicas, r.chooseRouter, r.tune, r.checkEffects} {
		err = step()
		if err != nil {
			break
		}
	}
	if unreadable == nil && err == nil {
		return r, nil
	} else if unreadable == nil {
		return nil, s.Locate(err)
	}
	// Other problems count if they cannot be the result of a setting that is missing.
	problems := []error{unreadable}
	for _, p := range input.Problems(err) {
		table, _, _ := strings.Cut(p.Key, ".")
		if readable.Has(p.Key) && (!broken[table] || strings.HasPrefix(p.Msg, "unknown")) {
			problems = append(problems, p)
		}
	}
	return nil, s.Locate(errors.Join(problems...))
}

// readable returns the settings whose keys and values can be read, the tables
// of the others, and what is wrong with those.
func (s Scenario) readable() (readable Scenario, broken map[string]bool, err error) {
	var spec Spec
	var problems []error
	readable.notes, readable.files, broken = s.notes, s.files, map[string]bool{}
	for _, one := range s.settings {
		if len(problems) >= maxProblems { // finding each one's line parses the file
			break
		} else if err := one.apply(&spec); err != nil {
			table, _, _ := strings.Cut(one.key, ".")
			problems, broken[table] = append(problems, err), true
		} else {
			readable.settings = append(readable.settings, one)
		}
	}
	return readable, broken, errors.Join(problems...)
}

// Model returns the scenario's model, whatever is wrong with its other tables.
func (s Scenario) Model() (model.Model, error) {
	r := Resolved{Scenario: Scenario{settings: slices.DeleteFunc(slices.Clone(s.settings), func(one setting) bool { return !one.within("model") })}}
	err := r.loadPresets()
	return r.Spec.Model.Model, s.Locate(err)
}

// Run simulates the scenario. Problems carry their file and line, and the
// result's warnings begin with the notes.
func (r *Resolved) Run(ctx context.Context) (*sim.Result, error) {
	result, err := sim.Run(ctx, r.Config)
	if err != nil {
		return nil, r.Scenario.Locate(err)
	}
	result.Warnings = append([]string{}, slices.Concat(r.Notes, r.Config.StartWarnings(), result.Warnings)...)
	return result, nil
}

// apply assigns the settings in order, as far as they can be read.
func (s Scenario) apply(spec *Spec) error {
	for _, one := range s.settings {
		if err := one.apply(spec); err != nil {
			return err
		}
	}
	return nil
}

func (one *setting) apply(spec *Spec) error {
	if err := Schema().Assign(reflect.ValueOf(spec).Elem(), one.key, one.value); err != nil {
		line := one.line()
		for _, p := range input.Problems(err) {
			p.File, p.Line = one.origin, line
		}
		return err
	}
	if k, v := spec.field(one.key); k != nil && k.Path && one.file != nil && v.String() != "" && !filepath.IsAbs(v.String()) {
		v.SetString(filepath.Join(one.file.folder, v.String()))
	}
	return nil
}

// field returns a top-level key or a table's, with its value. The key is nil if there is none.
func (spec *Spec) field(name string) (*schema.Key, reflect.Value) {
	return Schema().Field(reflect.ValueOf(spec).Elem(), name)
}

func (r *Resolved) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// configure builds the simulation's configuration from the spec.
func (r *Resolved) configure() (err error) {
	spec := &r.Spec
	r.defaultWorkload()
	r.defaultDraftTokens()
	r.Config = sim.Config{
		Seed: uint64(spec.Seed), Fidelity: spec.Fidelity, Model: spec.Model.Model,
		Serve: sim.Side{GPU: spec.Cluster, Layout: spec.Layout, Engine: spec.Engine, Balance: spec.Balance},
		Cache: spec.Cache, Workload: spec.Workload, Skew: spec.Skew, SLO: spec.SLO, Measure: spec.Measure, Faults: spec.Faults,
		Resizes: spec.Resizes,
	}
	r.defaultAutoscale()
	r.fitSessions()
	if spec.Calibration != "" {
		r.Config.Calibration, err = calibration.Read(spec.Calibration)
		if err != nil {
			return err
		}
	}
	if r.Scenario.Has("prefill") {
		r.Config.Prefill, err = r.prefillSide()
	}
	return err
}

func (r *Resolved) prefillSide() (*sim.Side, error) {
	given, side := &r.Spec.Prefill, r.Config.Serve
	if given.GPU != "" && !strings.EqualFold(given.GPU, side.GPU.Name) {
		gpu, err := baseGPU("prefill.gpu", &topology.GPU{Name: given.GPU})
		if err != nil {
			return nil, err
		}
		side.GPU = gpu.WithDefaults()
	}
	if r.Scenario.Has("prefill.price_per_hour") {
		side.GPU.PricePerHour = given.PricePerHour
	}
	side.Layout = given.Layout
	e := &side.Engine
	e.DraftTokens, e.DraftMethod, e.Acceptance, e.KVTokens = 0, "", nil, 0
	e.MaxKVTokens, e.KVBytes = 0, 0
	if given.MaxBatchedTokens > 0 && given.MaxBatchedTokens < e.MaxRunningRequests {
		e.MaxRunningRequests = 0
	}
	if r.Scenario.Has("prefill.max_batched_tokens") {
		e.MaxBatchedTokens = given.MaxBatchedTokens
	}
	if r.Scenario.Has("prefill.max_running_requests") {
		e.MaxRunningRequests = given.MaxRunningRequests
	}
	if r.Scenario.Has("prefill.max_graph_tokens") {
		e.MaxGraphTokens = given.MaxGraphTokens
	}
	if r.Scenario.Has("prefill.memory_fraction") {
		usual := e.Defaults()
		e.MemoryFraction, e.Reserve = cmp.Or(given.MemoryFraction, usual.MemoryFraction), 0
	}
	// A map is for one number of ranks, and a side without EP has nothing to balance.
	side.Balance.Map = ""
	if side.Balance.Elastic { // only the decode side's group changes
		side.Balance.Elastic, side.Balance.Regroup = false, 0
		side.Balance.Blocking = side.Balance.Blocking && side.Balance.EPLB == sim.PeriodicEPLB
	}
	unbalanced := sim.Balance{CapacityFactor: side.Balance.CapacityFactor}
	switch {
	case given.WithDefaults().EP <= 1:
		side.Balance = unbalanced
	case r.Spec.Layout.WithDefaults().EP <= 1:
		r.Config.Serve.Balance = unbalanced
	}
	if r.Scenario.Has("prefill.redundant_experts") {
		side.Balance.RedundantExperts = given.RedundantExperts
	}
	return &side, nil
}

// defaultDraftTokens turns speculation on for a scenario that only says how to draft.
func (r *Resolved) defaultDraftTokens() {
	e := &r.Spec.Engine
	if r.Scenario.Has("engine.draft_tokens") || e.DraftMethod == "" && r.Spec.Model.DraftConfig == "" {
		return
	}
	draft := r.Spec.Model.Draft(e.DraftMethod)
	e.DraftTokens = draft.Tokens
	r.note("no engine.draft_tokens given: using %d, as is usual for %s", draft.Tokens, draft.Title())
}

// defaultWorkload fills in a closed loop in its steady state, and lengths that fit the model's context.
func (r *Resolved) defaultWorkload() {
	w := &r.Spec.Workload
	if w.Trace != "" {
		return
	}
	if !r.Scenario.Has("workload.concurrency") && !r.Scenario.Has("workload.rate") && w.Schedule == nil {
		w.Concurrency = defaultConcurrency
	}
	if measure := &r.Spec.Measure; !r.Scenario.Has("measure.steady") {
		measure.Steady = measure.From+measure.Until == 0
	}
	if !r.Scenario.Has("workload.requests") && w.Duration == 0 && !r.Spec.Measure.Steady {
		w.Requests = min(max(defaultRequests, requestsPerClient*w.Concurrency), workload.MaxRequests)
	}
	if w.HasSessions() {
		return
	}
	var unset workload.Length
	needInput, needOutput := w.Input == unset && len(w.Classes) == 0, w.Output == unset && len(w.Classes) == 0
	for _, class := range w.Classes {
		needInput, needOutput = needInput || w.Input == unset && class.Input == unset, needOutput || w.Output == unset && class.Output == unset
	}
	context := cmp.Or(r.Spec.Model.MaxContext, workload.MaxTokens)
	if needOutput {
		room := context / 4
		if w.Input != unset {
			room = context - w.Input.Greatest()
		}
		w.Output = varied(0, defaultOutput, room)
	}
	if needInput {
		room := context
		if w.Output != unset {
			room -= w.Output.Greatest()
		}
		w.Input = varied(w.PrefixTokens, defaultInput, room)
	}
}

// fitSessions keeps generated sessions within the model's context, as an agent would keep itself.
func (r *Resolved) fitSessions() {
	s, context := &r.Config.Workload.Sessions, r.Config.Model.MaxContext
	if !r.Config.Workload.HasSessions() || context == 0 || s.MaxContext > 0 && s.MaxContext <= context {
		return
	}
	if r.Config.Workload.Validate() == nil && max(s.CompactAt, s.FirstInput.Greatest()) > context {
		r.note("sessions are compacted to fit the model's context of %d tokens; raise model.max_context if it is served with more", context)
	}
	s.MaxContext = context
}

// varied returns lengths around a mean after a fixed part, or shorter ones if there is little room.
// If there is none, the other length is at fault, and the requests that are too long will be rejected.
func varied(fixed, mean, room int) workload.Length {
	most := fixed + mean*3/2
	if room > 0 {
		most = min(most, room)
	}
	return workload.Uniform(max(min(fixed+(most-fixed)/3, most), 1), most)
}

// chooseLayouts gives a side with no layout the smallest legal TP that fits.
func (r *Resolved) chooseLayouts() error {
	if err := r.chooseLayout("layout", &r.Config.Serve); err != nil {
		return err
	}
	r.Spec.Layout = r.Config.Serve.Layout
	if r.Config.Prefill == nil {
		return nil
	}
	err := r.chooseLayout("prefill", r.Config.Prefill)
	r.Spec.Prefill.Layout = r.Config.Prefill.Layout
	return err
}

func (r *Resolved) chooseLayout(table string, side *sim.Side) error {
	l := &side.Layout
	if l.TP+l.DP+l.EP+l.PP+l.DWDP+l.FFN == 0 {
		longest, err := r.Config.Longest()
		if err != nil {
			return err
		}
		smallest, ok := side.SmallestTP(&r.Config.Model, longest)
		if ok {
			l.TP, l.EP, l.PP = smallest.TP, smallest.EP, smallest.PP
			r.note("no %s given: using %s, the smallest legal TP that fits", strings.Replace(table, "prefill", "prefill layout", 1), smallest)
		}
	}
	given := l.AllToAll
	*l = l.WithDefaults()
	if given == "" && l.WholeExperts() && r.Config.Serve.Engine.AllToAlls() != nil {
		l.AllToAll = side.UsualAllToAll(&r.Config.Model)
		r.note("no %s.all2all given: using %s, as the engine would", table, l.AllToAll)
	}
	return nil
}
