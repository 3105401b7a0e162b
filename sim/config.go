// Package sim simulates a cluster that serves a Mixture-of-Experts model.
//
// [Run] sends a workload through replicas whose ranks step in lockstep, and
// reports latency, each rank's time and the experts' loads. [Place] says what
// each GPU holds, and [Layer] looks into one MoE layer. All three take a
// [Config], which package scenarios builds from TOML.
//
// A run uses one goroutine, and the same configuration gives the same result.
package sim

import (
	"errors"
	"fmt"
	"iter"
	"strings"

	"moesim/engine"
	"moesim/input"
	"moesim/internal/calibration"
	"moesim/internal/gating"
	"moesim/internal/layout"
	"moesim/model"
	"moesim/sim/internal/cluster"
	"moesim/skew"
	"moesim/topology"
	"moesim/units"
	"moesim/workload"
)

// Fidelity is how tokens are routed to experts.
type Fidelity string

// The fidelities.
const (
	Pooled Fidelity = "pooled" // steps reuse routed samples of their batch size
	Exact  Fidelity = "exact"  // every token, in every layer of every step
)

// Config is a deployment and its traffic.
type Config struct {
	Seed     uint64
	Fidelity Fidelity
	Model    model.Model
	Serve    Side  // the aggregated side, or the decode side if there is a Prefill
	Prefill  *Side // nil unless disaggregated
	Cache    engine.Cache
	Workload workload.Config
	Skew     skew.Config
	SLO      SLO
	Measure  Measure
	Faults   []Fault
	Resizes  []Resize
	// Autoscale is nil for a fixed fleet.
	Autoscale *Autoscale

	// Calibration is nil for the shipped one.
	Calibration *calibration.Calibration

	Policies Policies
	// Recordings are the files that Skew names, which package scenarios has read.
	Recordings *gating.Recordings
	// Pools, if set, is shared with other runs.
	Pools *Pools

	// SkipCapacity saves the further run that finds an open loop's capacity.
	// Overload is then judged by the backlog alone, which a short run can hide.
	SkipCapacity bool
	// SkipSkew leaves out [Result.Skew], which is a tenth of the work of a short run.
	SkipSkew bool
	// KnownCapacity, if set, is the [Result.CapacityPerS] of a like run, and saves that further run too.
	KnownCapacity float64
	// TimelineSteps, counted from 1, are laid out in [Result.Timeline].
	TimelineSteps []int64
	// OnRequest, if set, sees each request as it ends.
	OnRequest func(Record)
	// OnProgress, if set, is told the share of the workload done, now and then.
	OnProgress func(fraction float64)

	// What [Config.Without] can take away, and no setting can.
	evenBatches, freeRebalancing bool
	script                       *script // of the run that this one repeats
	stepByStep                   bool    // quiet steps are timed one by one, as tests compare
}

// A Side is a set of identical replicas.
type Side struct {
	GPU     topology.GPU
	Layout  layout.Layout
	Engine  engine.Profile
	Balance Balance
}

// Phase is the part of each request that is simulated.
type Phase string

// The phases.
const (
	BothPhases  Phase = "both"
	PrefillOnly Phase = "prefill" // requests end at their first token
	DecodeOnly  Phase = "decode"  // requests arrive with their prompts computed
)

// Measure says what a run covers. Latency, throughput, skew and the ranks'
// accounts cover the window; counts of requests cover the whole run.
type Measure struct {
	Phase      Phase          `toml:"phase" choices:"both,prefill,decode" help:"Simulate whole requests, or one phase with the other unlimited"`
	Steady     bool           `toml:"steady" help:"Measure the steady state, which is the default for a generated load; false measures the whole run, as vllm bench serve does"`
	Rebalanced bool           `toml:"rebalanced" help:"Periodic EPLB has placed the experts before the run starts, as it has on a server that is warm"`
	From       units.Duration `toml:"from" help:"Start of the measuring window"`
	Until      units.Duration `toml:"until" help:"End of the measuring window; 0 is the end of the run"`
}

// timed reports whether the window has set times.
func (m *Measure) timed() bool { return m.From+m.Until > 0 }

// Validate reports the settings that are wrong in themselves or cannot apply
// together. Whether the layout is legal and fits is found when it is used.
func (c *Config) Validate() error {
	problems := []error{c.Model.Validate(), c.Workload.Validate(), c.Skew.Validate(), c.Policies.validate(c), c.Autoscale.validate(c), c.checkDWDP()}
	problems = append(problems, c.Cache.Validate(&c.Serve.Engine), c.validateResizes())
	for _, s := range c.Sides() {
		problems = append(problems, c.onSide(s, s.validate(&c.Model)))
	}
	refuse := func(bad bool, key, msg, hint string) {
		if bad {
			problems = append(problems, &input.Problem{Key: key, Msg: msg, Hint: hint})
		}
	}
	onePhase := c.Measure.Phase == PrefillOnly || c.Measure.Phase == DecodeOnly
	refuse(c.Skew.NeedsExact() && c.Fidelity != Exact, "fidelity", "this skew needs every token routed", `use fidelity = "exact"`)
	refuse(c.Model.Experts == 0 && c.Fidelity == Exact, "fidelity", "a dense model routes no tokens", "remove the key")
	refuse(onePhase && c.Prefill != nil, "measure.phase", "one phase runs on one side", "remove [prefill] and give that side's layout in [layout]")
	refuse(c.Measure.Until > 0 && c.Measure.Until <= c.Measure.From, "measure.until", "the window ends before it starts", "raise it above measure.from")
	refuse(c.Workload.Endless() && !c.Measure.Steady, "workload.requests", "there are no requests", "give a number, a duration or a trace")
	refuse(c.Measure.Steady && c.Measure.timed(), "measure.steady", "it chooses the window itself", "remove it, or measure.from and measure.until")
	refuse(c.Measure.Phase == PrefillOnly && c.Serve.Engine.DraftTokens > 0, "engine.draft_tokens", "a prefill-only run drafts nothing", "remove the key")
	refuse(c.Measure.Rebalanced && !c.anySide(func(s *Side) bool { return s.Balance.EPLB == PeriodicEPLB }), "measure.rebalanced", "it applies only with periodic EPLB", "remove the key")
	refuse(len(c.Faults) > MaxFaults, "faults", fmt.Sprintf("%d faults are over the limit of %d", len(c.Faults), MaxFaults), "list fewer")
	for i, f := range c.Faults {
		problems = append(problems, f.validate(i, c.grown().GPUs()))
	}
	return errors.Join(problems...)
}

func (s *Side) validate(m *model.Model) error {
	return errors.Join(s.GPU.Validate(), s.Engine.Validate(), s.Balance.validate(m))
}

// Sides yields each role with its replicas: first the one on which requests end,
// and last the one at which they arrive. Their GPUs are numbered in that order.
func (c *Config) Sides() iter.Seq2[Role, *Side] {
	return func(yield func(Role, *Side) bool) {
		if yield(c.servingRole(), &c.Serve) && c.Prefill != nil {
			yield(Prefill, c.Prefill)
		}
	}
}

// servingRole returns the role of [Config.Serve].
func (c *Config) servingRole() Role {
	switch {
	case c.Prefill != nil || c.Measure.Phase == DecodeOnly:
		return Decode
	case c.Measure.Phase == PrefillOnly:
		return Prefill
	}
	return Aggregated
}

// changeSides changes every side, and leaves alone the configurations that this one was copied from.
func (c *Config) changeSides(change func(*Side)) {
	if c.Prefill != nil {
		c.Prefill = new(*c.Prefill)
	}
	for _, s := range c.Sides() {
		change(s)
	}
}

func (c *Config) anySide(test func(*Side) bool) bool {
	for _, s := range c.Sides() {
		if test(s) {
			return true
		}
	}
	return false
}

// GPUs returns the size of the deployment at its start.
func (c *Config) GPUs() (n int) {
	for _, s := range c.Sides() {
		n += s.Layout.WithDefaults().GPUs()
	}
	return n
}

// LayoutSeparator stands between a prefill and a decode layout, as in "2xtp4/dp8+ep".
const LayoutSeparator = "/"

// LayoutName names the layout, or the two of a disaggregated deployment as "prefill/decode".
func (c *Config) LayoutName() string {
	if c.Prefill != nil {
		return c.Prefill.Layout.String() + LayoutSeparator + c.Serve.Layout.String()
	}
	return c.Serve.Layout.String()
}

func (c *Config) calibration() *calibration.Calibration {
	if c.Calibration == nil {
		return calibration.Shipped()
	}
	return c.Calibration
}

// SkewShape returns what routing needs to know of a model.
func SkewShape(m *model.Model) gating.Shape {
	s := gating.Shape{
		Layers: m.MoELayers(), ModelLayers: m.Layers, Experts: m.Experts, TopK: m.TopK,
		Gate: m.Gate, Groups: m.ExpertGroups, GroupsPerToken: m.GroupsPerToken, HashLayers: m.HashLayers, Vocab: m.Vocab,
	}
	s.Sigma, s.Cluster = m.Skew()
	return s
}

// skewShape is [SkewShape] under the workload's prompts. Random tokens are unlike what the gate was
// balanced on, so they fall less evenly, and their hot experts do not cluster by id as those of text do.
func (c *Config) skewShape() gating.Shape {
	s := SkewShape(&c.Model)
	if c.Workload.Prompts == workload.Random {
		s.Sigma, s.Cluster = s.Sigma*c.calibration().Terms(c.Serve.Engine.Name, c.Serve.GPU.Generation).BenchmarkSkew, 0
	}
	return s
}

// onSide makes the problems of a prefill side name the keys of the [prefill] table.
func (c *Config) onSide(s *Side, err error) error {
	if s != c.Prefill {
		return err
	}
	for _, p := range input.Problems(err) {
		if table, key, _ := strings.Cut(p.Key, "."); table == "layout" {
			p.Key = "prefill." + key
		} else {
			p.Msg = "on the prefill side, " + p.Msg
		}
	}
	return err
}

// horizon is the simulated time at which a run is given up.
const horizon = cluster.Horizon
