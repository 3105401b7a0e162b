package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"moesim/scenarios"
	"moesim/scenarios/launch"
	"moesim/sim"
	"moesim/study"
	"moesim/topology"
)

// origin names the plan's own settings in a problem.
const origin = "plan"

// Overload is the [Candidate.Binding] of a deployment whose queue grows without bound.
const Overload = "overload"

// A Candidate is a deployment, and a run of it at the rate that it is offered for.
type Candidate struct {
	GPU    string `json:"gpu"` // as "prefill/decode" if the sides differ
	Engine string `json:"engine"`
	Layout string `json:"layout"`
	GPUs   int    `json:"gpus"`
	// BoughtGPUs adds spare replicas, and the rest of any node beyond the first. Prices and KW are of these.
	BoughtGPUs int      `json:"bought_gpus"`
	Kind       Kind     `json:"kind"`
	Pipelined  bool     `json:"pipelined"`
	Settings   []string `json:"settings"` // the choices beside the layout, as key=value

	Rate             float64 `json:"rate"` // requests a second; for sessions, if answers were as slow as the SLO allows
	OutputTokensPerS float64 `json:"output_tokens_per_s"`
	// Sessions are live at that rate, if the load is a number of them.
	Sessions int `json:"sessions,omitempty"`
	// HighestRate is where it just meets the SLO less the margin, by seed. It is nil if the load was given, or it is not Confirmed.
	HighestRate *study.Estimate `json:"highest_rate"`
	// Binding is the SLO's key that gives way first, or [Overload], and Limit the resource behind that.
	Binding string       `json:"binding"`
	Limit   sim.Resource `json:"limit"`

	// Nil where the GPU's price or power is unknown.
	USDPerHour                *float64        `json:"usd_per_hour"`
	USDPerMillionOutputTokens *float64        `json:"usd_per_million_output_tokens"`
	KWhPerMillionOutputTokens *float64        `json:"kwh_per_million_output_tokens"`
	KW                        *float64        `json:"kw"` // at board power
	PriceSource               sim.PriceSource `json:"price_source,omitempty"`
	// CostOverBest is by price or else by GPUs. TiesBest says that the gap is within chance and the model's error.
	CostOverBest float64 `json:"cost_over_best"`
	TiesBest     bool    `json:"ties_best"`
	Confirmed    bool    `json:"confirmed"` // long runs on Seeds seeds kept the margin; others were sized by short runs
	Seeds        int     `json:"seeds"`

	ScenarioTOML  string      `json:"scenario_toml"`
	LaunchCommand string      `json:"launch_command"`
	Result        *sim.Result `json:"result"`

	Resolved *scenarios.Resolved `json:"-"`

	design design
}

// describe returns what is known of a design without its scenario.
func (p *planner) describe(d design) *Candidate {
	c := &Candidate{
		GPU: d.serve.gpu().Name, Engine: d.serve.side.Engine.Name, Layout: d.layoutName(), GPUs: d.gpus(),
		Kind: d.kind(), Pipelined: d.pipelined(), Rate: d.rate, Settings: []string{}, design: d,
	}
	if d.mixed() {
		c.GPU = d.prefill.gpu().Name + sim.LayoutSeparator + c.GPU
	}
	own, other := d.bought()
	c.BoughtGPUs = own + other
	has := func(figure func(*topology.GPU) float64) bool {
		return !slices.ContainsFunc(d.groups(), func(g *group) bool { return figure(g.gpu()) == 0 })
	}
	if has(func(gpu *topology.GPU) float64 { return gpu.PricePerHour }) {
		c.USDPerHour = new(d.total(func(pf *platform) float64 { return pf.gpu().PricePerHour }))
	}
	if has(func(gpu *topology.GPU) float64 { return gpu.PowerW }) {
		c.KW = new(d.kilowatts())
	}
	return c
}

func spell(s scenarios.Setting) string { return fmt.Sprintf("%s=%v", s.Key, s.Value) }

// candidate runs a design's scenario, whose capacity is 0 unless it is known. With an error, it still returns what needs no run.
func (p *planner) candidate(ctx context.Context, d design, capacity float64) (_ *Candidate, err error) {
	c := p.describe(d)
	for _, s := range slices.Concat(d.serve.changes, d.settings()) {
		c.Settings = append(c.Settings, spell(s))
	}
	c.Resolved, err = p.scenario(&d)
	if err != nil {
		return c, err
	}
	config := c.Resolved.Config
	c.PriceSource, c.ScenarioTOML, c.LaunchCommand = config.PriceSource(), c.Resolved.TOML(), launch.Command(&config)
	config.KnownCapacity, config.SkipCapacity = capacity, capacity == 0
	c.Result, err = p.simulate(ctx, config)
	if err != nil {
		return c, err
	}
	r := c.Result
	if tooShort(r) && !d.doubled {
		d.doubled = true
		return p.candidate(ctx, d, capacity)
	}
	if r.Sessions != nil {
		c.Sessions = config.Workload.Concurrency
	}
	c.KWhPerMillionOutputTokens = r.KWhPerMillionOutputTokens
	c.OutputTokensPerS = *cmp.Or(r.OutputTokensPerS, new(0.0))
	if config.Measure.From > 0 && !r.Overloaded { // so short a window may still miss the longest outputs
		c.OutputTokensPerS = d.rate * p.traffic.output
	}
	if c.USDPerHour != nil && c.OutputTokensPerS > 0 {
		c.USDPerMillionOutputTokens = new(*c.USDPerHour / (3600 * c.OutputTokensPerS / 1e6))
	}
	c.setBinding(r)
	return c, nil
}

func (c *Candidate) setBinding(r *sim.Result) {
	c.Binding, c.Limit = r.SLO.Binding, r.Limit.Resource
	if r.Overloaded {
		c.Binding = Overload
	}
	if !r.KeepsUp {
		return
	}
	shares := r.Limit.StepShares // it keeps up, so its latency is the time of its steps
	if strings.HasPrefix(c.Binding, "tpot") || strings.HasPrefix(c.Binding, "itl") {
		shares = r.Sides[0].StepShares // however busy a prefill side is, it does not slow decoding
	}
	c.Limit = slices.MaxFunc(sim.StepResources(), func(a, b sim.Resource) int { return cmp.Compare(shares[a], shares[b]) })
}
