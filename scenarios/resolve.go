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
	"moesim/sim"
	"moesim/sim/calibration"
	"moesim/sim/engine"
	"moesim/topology"
	"moesim/workload"
	"moesim/workload/model"
)

// Defaults that no preset gives.
const (
	DefaultModel       = "mixtral-8x7b"
	DefaultGPU         = "h100"
	DefaultEngine      = "vllm"
	defaultConcurrency = 64
	defaultRequests    = 2000
	requestsPerClient  = 4 // by default a closed loop has at least this many
	defaultInput       = 1024
	defaultOutput      = 256
	// maxProblems bounds the errors of one scenario, since finding each one's line parses the file.
	maxProblems = 20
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
	r := &Resolved{Scenario: s, Notes: slices.Clone(s.notes)}
	for _, step := range []func() error{r.loadPresets, r.configure, r.Config.Validate, r.chooseLayouts, r.checkEffects} {
		if err := step(); err != nil {
			return nil, s.Locate(err)
		}
	}
	return r, nil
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
	result.Warnings = append(append([]string{}, r.Notes...), result.Warnings...)
	return result, nil
}

// apply assigns every setting, in order.
func (s Scenario) apply(spec *Spec) error {
	var problems []error
	for _, one := range s.settings {
		path := strings.Split(one.key, ".")
		err := assignAt(reflect.ValueOf(spec).Elem(), root(), path, one.value)
		for _, p := range input.Problems(err) {
			if problems = append(problems, p.At(one.origin, one.line())); len(problems) == maxProblems {
				return errors.Join(problems...)
			}
		}
		if k, v := spec.field(one.key); err == nil && k != nil && k.Path && one.file != nil && v.String() != "" && !filepath.IsAbs(v.String()) {
			v.SetString(filepath.Join(one.file.folder, v.String()))
		}
	}
	return errors.Join(problems...)
}

// field returns a top-level key or a table's, with its value. The key is nil if there is none.
func (spec *Spec) field(name string) (*Key, reflect.Value) {
	k, v := root(), reflect.ValueOf(spec).Elem()
	for part := range strings.SplitSeq(name, ".") {
		if k = k.child(part); k == nil || v.Kind() != reflect.Struct {
			return nil, v
		}
		v = v.FieldByIndex(k.index)
	}
	return k, v
}

// loadPresets applies the settings once to learn which presets they name, and
// again on top of those.
func (r *Resolved) loadPresets() error {
	var given Spec
	if err := r.Scenario.apply(&given); err != nil {
		return err
	}
	if given.FormatVersion > FormatVersion {
		return input.Problemf("format_version", "version %d is newer than this moesim's %d", given.FormatVersion, FormatVersion).Try("upgrade moesim")
	}
	m, modelErr := baseModel(&given.Model)
	gpu, gpuErr := baseGPU("cluster.gpu", &given.Cluster)
	name := cmp.Or(given.Engine.Name, DefaultEngine)
	profile, known := engine.Preset(name)
	var engineErr error
	if !known {
		engineErr = input.Problemf("engine.name", "unknown engine %q", name).Try("%s", input.Suggest(name, engine.Presets()))
	}
	if err := errors.Join(modelErr, gpuErr, engineErr); err != nil {
		return err
	}
	r.Spec = Spec{FormatVersion: FormatVersion, Seed: 1, Fidelity: sim.Pooled, Model: ModelSpec{Model: m}, Cluster: gpu, Engine: profile}
	if err := r.Scenario.apply(&r.Spec); err != nil {
		return err
	}
	if given.Model.Config == "" || given.Model.Name == "" {
		r.Spec.Model.Name = m.Name
	}
	r.Spec.Cluster.Name, r.Spec.Engine.Name = gpu.Name, profile.Name
	r.Spec.Cluster = r.Spec.Cluster.WithDefaults()
	if r.Spec.Skew.NeedsExact() && given.Fidelity == "" {
		r.Spec.Fidelity = sim.Exact
		r.note("this skew needs every token routed, so the fidelity is exact, which is slow")
	}
	return nil
}

// baseModel returns the model that overrides apply to: a config, a preset, or
// nothing if the table describes one from scratch.
func baseModel(given *ModelSpec) (m model.Model, err error) {
	fromScratch := given.SharedParams+given.ExpertParams > 0 || given.Layers > 0 && given.Hidden > 0 && given.Heads > 0 && given.Vocab > 0
	preset, known := model.Preset(cmp.Or(given.Name, DefaultModel))
	switch {
	case given.Config != "":
		if m, err = model.ReadConfig(given.Config); err != nil {
			return m, err
		}
	case fromScratch && (!known || given.Name == ""):
		return model.Model{Name: cmp.Or(given.Name, "custom")}, nil
	case known:
		m = preset
	default:
		hint := "moesim list shows the presets"
		if nearest, ok := input.Nearest(given.Name[strings.LastIndex(given.Name, "/")+1:], model.Presets()); ok {
			hint = fmt.Sprintf("did you mean %q?", nearest)
		}
		return m, input.Problemf("model.name", "unknown model %q", given.Name).Try("%s (or give the path of its config.json)", hint)
	}
	if given.Weights != "" {
		m = m.Quantize(given.Weights)
	}
	return m, nil
}

// baseGPU returns a preset, or an empty data sheet if the table gives one from scratch.
func baseGPU(key string, given *topology.GPU) (topology.GPU, error) {
	fromScratch := given.HBM > 0 && given.HBMBandwidth > 0 && given.BF16 > 0
	preset, known := topology.Preset(cmp.Or(given.Name, DefaultGPU))
	switch {
	case fromScratch && (!known || given.Name == ""):
		return topology.GPU{Name: cmp.Or(given.Name, "custom")}, nil
	case known:
		return preset, nil
	}
	return preset, input.Problemf(key, "unknown GPU %q", given.Name).
		Try("%s (a GPU of your own needs hbm, hbm_bandwidth and bf16_flops in [cluster])", input.Suggest(given.Name, topology.Presets()))
}

func (r *Resolved) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// configure builds the simulation's configuration from the spec.
func (r *Resolved) configure() (err error) {
	spec := &r.Spec
	r.defaultWorkload()
	r.Config = sim.Config{
		Seed: uint64(spec.Seed), Fidelity: spec.Fidelity, Model: spec.Model.Model,
		Serve:    sim.Side{GPU: spec.Cluster, Layout: spec.Layout, Engine: spec.Engine, Balance: spec.Balance},
		Workload: spec.Workload, Skew: spec.Skew, SLO: spec.SLO, Measure: spec.Measure, Faults: spec.Faults,
	}
	if spec.Calibration != "" {
		if r.Config.Calibration, err = calibration.Read(spec.Calibration); err != nil {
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
	side.Layout = given.Layout
	e := &side.Engine
	e.DraftTokens, e.Acceptance, e.KVTokens = 0, nil, 0
	if given.MaxBatchedTokens > 0 && given.MaxBatchedTokens < e.MaxRunningRequests {
		e.MaxRunningRequests = 0
	}
	if r.Scenario.Has("prefill.max_batched_tokens") {
		e.MaxBatchedTokens = given.MaxBatchedTokens
	}
	if r.Scenario.Has("prefill.max_running_requests") {
		e.MaxRunningRequests = given.MaxRunningRequests
	}
	if r.Scenario.Has("prefill.memory_fraction") {
		usual, _ := engine.Preset(e.Name)
		e.MemoryFraction, e.Reserve = cmp.Or(given.MemoryFraction, usual.MemoryFraction), 0
	}
	// A map is for one number of ranks, and a side without EP has nothing to balance.
	side.Balance.Map = ""
	unbalanced := sim.Balance{CapacityFactor: side.Balance.CapacityFactor}
	switch {
	case given.EP <= 1:
		side.Balance = unbalanced
	case r.Spec.Layout.EP <= 1:
		r.Config.Serve.Balance = unbalanced
	}
	if r.Scenario.Has("prefill.redundant_experts") {
		side.Balance.RedundantExperts = given.RedundantExperts
	}
	return &side, nil
}

// defaultWorkload fills in a closed loop, and lengths that fit the model's context.
func (r *Resolved) defaultWorkload() {
	w := &r.Spec.Workload
	if w.Trace != "" {
		return
	}
	if !r.Scenario.Has("workload.concurrency") && !r.Scenario.Has("workload.rate") && w.Schedule == nil {
		w.Concurrency = defaultConcurrency
	}
	if !r.Scenario.Has("workload.requests") {
		w.Requests = min(max(defaultRequests, requestsPerClient*w.Concurrency), workload.MaxRequests)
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
		w.Output = workload.Fixed(max(min(defaultOutput, room), 1))
	}
	if needInput {
		room := context
		if w.Output != unset {
			room -= w.Output.Greatest()
		}
		w.Input = workload.Fixed(max(min(w.PrefixTokens+defaultInput, room), 1))
	}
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
	for _, degree := range degreeKeys(table) {
		if _, v := r.Spec.field(degree); r.Scenario.Has(degree) && v.Int() == 0 {
			return input.Problemf(degree, "it must be at least 1")
		}
	}
	if l.TP+l.DP+l.EP+l.PP == 0 {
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
	*l = l.WithDefaults()
	return nil
}
