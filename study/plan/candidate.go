package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"moesim/internal/collective"
	"moesim/internal/layout"
	"moesim/internal/trials"
	"moesim/scenarios"
	"moesim/scenarios/launch"
	"moesim/sim"
	"moesim/study"
)

// origin names the plan's own settings in a problem.
const origin = "plan"

// Overload is the [Candidate.Binding] of a deployment whose queue grows without bound.
const Overload = "overload"

// A Candidate is a deployment, and a run of it at the rate that it is offered for.
type Candidate struct {
	GPU       string   `json:"gpu"`
	Layout    string   `json:"layout"`
	GPUs      int      `json:"gpus"`
	Kind      Kind     `json:"kind"`
	Pipelined bool     `json:"pipelined"`
	Settings  []string `json:"settings"` // the choices beside the layout, as key=value

	Rate float64 `json:"rate"` // requests a second
	// HighestRate is where it just meets the SLO, by seed. It is nil if the load was given.
	HighestRate *study.Estimate `json:"highest_rate"`
	// Binding is the SLO's key that gives way first, or [Overload], and Limit the resource behind that.
	Binding string       `json:"binding"`
	Limit   sim.Resource `json:"limit"`

	// Nil where the GPU's price or power is unknown.
	USDPerHour                *float64        `json:"usd_per_hour"`
	USDPerMillionOutputTokens *float64        `json:"usd_per_million_output_tokens"`
	KWhPerMillionOutputTokens *float64        `json:"kwh_per_million_output_tokens"`
	PriceSource               sim.PriceSource `json:"price_source,omitempty"`
	// CostOverBest is by price or else by GPUs. TiesBest says that the gap is within chance and the model's error.
	CostOverBest float64 `json:"cost_over_best"`
	TiesBest     bool    `json:"ties_best"`
	Confirmed    bool    `json:"confirmed"` // by long runs; false for a miss, and for the best so far of a partial plan

	ScenarioTOML  string      `json:"scenario_toml"`
	LaunchCommand string      `json:"launch_command"`
	Result        *sim.Result `json:"result"`

	Resolved *scenarios.Resolved `json:"-"`

	design design
}

// candidate runs a design's scenario. With an error, it still returns what needs no run.
func (p *planner) candidate(ctx context.Context, d design) (*Candidate, error) {
	c := &Candidate{GPU: d.serve.side.GPU.Name, GPUs: d.gpus(), Kind: d.kind(), Pipelined: d.pipelined(), Rate: d.rate, Settings: []string{}, design: d}
	for _, s := range d.settings() {
		c.Settings = append(c.Settings, fmt.Sprintf("%s=%v", s.Key, s.Value))
	}
	if price := d.serve.side.GPU.PricePerHour; price > 0 {
		c.USDPerHour = new(price * float64(c.GPUs))
	}
	var err error
	c.Resolved, err = p.scenario(&d)
	if err != nil {
		return c, err
	}
	config := &c.Resolved.Config
	c.PriceSource = config.PriceSource()
	c.Layout, c.ScenarioTOML, c.LaunchCommand = config.LayoutName(), c.Resolved.TOML(), launch.Command(config)
	c.Result, err = p.simulate(ctx, *config)
	if err != nil {
		return c, err
	}
	c.USDPerMillionOutputTokens, c.KWhPerMillionOutputTokens = c.Result.USDPerMillionOutputTokens, c.Result.KWhPerMillionOutputTokens
	c.setBinding(c.Result)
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

// settings returns what a design chooses beside its layouts.
func (d *design) settings() (settings []scenarios.Setting) {
	gt := d.serve.gpuType
	add := func(chosen bool, key string, value any) {
		if chosen {
			settings = append(settings, scenarios.Setting{Key: key, Value: value})
		}
	}
	// Both sides share one EPLB mode, under which each needs its slots even.
	balanced := !gt.fixes(balanceKeys...) && slices.ContainsFunc(d.groups(), func(g *group) bool { return g.side.Balance.EPLB == sim.StaticEPLB })
	add(balanced, "balance.eplb", string(gt.launchedEPLB()))
	spares := func(g *group) int {
		if l := g.side.Layout; balanced && l.EP > 1 {
			return layout.SpareSlots(gt.base.Config.Model, l.EP, g.side.Balance.RedundantExperts)
		}
		return 0
	}
	add(spares(&d.serve) > 0, "balance.redundant_experts", spares(&d.serve))
	for i, g := range d.groups() {
		table, l := []string{"layout", "prefill"}[i], g.side.Layout
		add(l.AllToAll != collective.AllGather || l.WholeExperts() && g.side.Engine.AllToAlls() != nil, table+".all2all", string(l.AllToAll))
		add(l.Overlap, table+".overlap", true)
	}
	given, chosen := &gt.base.Config.Serve.Engine, &d.serve.side.Engine
	budget, running := chosen.MaxBatchedTokens != given.MaxBatchedTokens, chosen.MaxRunningRequests != given.MaxRunningRequests
	add(budget, "engine.max_batched_tokens", chosen.MaxBatchedTokens)
	add(running, "engine.max_running_requests", chosen.MaxRunningRequests)
	if g := &d.prefill; g.bracket != nil { // what it does not set, it takes from the decode side
		add(g.side.Layout.EP > 1 && spares(g) != spares(&d.serve), "prefill.redundant_experts", spares(g))
		add(budget, "prefill.max_batched_tokens", g.fit.Profile.MaxBatchedTokens)
		add(running, "prefill.max_running_requests", g.fit.Profile.MaxRunningRequests)
	}
	return settings
}

// scenario returns a design with its load, in a run that is long enough to confirm it.
func (p *planner) scenario(d *design) (*scenarios.Resolved, error) {
	base, t := d.serve.base, p.traffic
	s, name := base.Scenario, d.serve.layout().String()
	own := d.rate == t.rate // the load is the scenario's
	if !own {
		s = trials.AtLoad(base, scenarios.Setting{Key: trials.RateKey, Value: d.rate, Origin: origin}).Without("workload.schedule")
	}
	if w := &base.Config.Workload; !own || !t.replayed && w.Schedule == nil {
		rate := d.rate
		if !own { // the length is the same at every rate that is tried
			rate = cmp.Or(d.capacity(proven), d.rate)
		}
		asked := 0
		if base.Scenario.Has("workload.requests") || w.Trace != "" && own {
			asked = cmp.Or(w.Requests, t.most)
		}
		requests := min(max(longRun.requests(d.serve.bracket, rate), asked), t.most)
		s = s.With(origin, scenarios.Setting{Key: "workload.requests", Value: requests})
		if requests >= longRun.fewest {
			s = s.With(origin, scenarios.Setting{Key: "measure.steady", Value: true})
		}
	}
	if d.prefill.bracket != nil {
		name = d.prefill.layout().String() + sim.LayoutSeparator + name
	}
	s, _, err := s.Without("layout.all2all", "layout.overlap").With(origin, d.settings()...).ForLayout(origin, name)
	if err != nil {
		return nil, err
	}
	return s.Resolve()
}
