package plan

import (
	"cmp"
	"context"
	"slices"
	"time"

	"moesim/scenarios/launch"
)

// graceTime is how long the run of the best so far may take after an interrupt.
const graceTime = 500 * time.Millisecond

// A Tally says what became of the replicas that were considered on one type of GPU.
type Tally struct {
	GPU       string `json:"gpu"`
	TooLarge  int    `json:"too_large"` // do not fit in memory
	TooSlow   int    `json:"too_slow"`  // miss the SLO with a lone request
	Bounded   int    `json:"bounded"`   // could not win even at their ceilings
	Simulated int    `json:"simulated"`
}

// A Benchmark is how to measure a candidate on real GPUs.
type Benchmark struct {
	Name         string `json:"name"` // the stem of its scenario and result files
	GPU          string `json:"gpu"`
	Layout       string `json:"layout"`
	BenchCommand string `json:"bench_command"`

	Candidate *Candidate `json:"-"`
}

// BenchmarkNames returns the names that benchmarks can have: the pick, and the
// best TP-heavy and DP+EP candidates where those are others.
func BenchmarkNames() []string { return []string{"pick", "best-tp", "best-dp-ep"} }

// finish adds what needs no more runs.
func (p *planner) finish(plan *Plan) {
	for _, pf := range p.platforms {
		if len(pf.changes) == 0 {
			t := p.tally(pf.gpu().Name)
			plan.Tallies = append(plan.Tallies, t)
			plan.Evaluated += t.TooLarge + t.TooSlow + t.Bounded + t.Simulated
		}
	}
	for i, kind := range []Kind{"", TPHeavy, DPWithEP} {
		at := slices.IndexFunc(plan.Candidates, func(c *Candidate) bool { return c.Kind == kind || kind == "" })
		if at > 0 || at == 0 && kind == "" {
			c, name := plan.Candidates[at], BenchmarkNames()[i]
			plan.Benchmarks = append(plan.Benchmarks, Benchmark{name, c.GPU, c.Layout, launch.Benchmark(&c.Resolved.Config, name+".json"), c})
		}
	}
	if shown := cmp.Or(plan.Best, plan.NearestMiss); shown != nil && shown.Result != nil {
		for _, refusal := range shown.Resolved.Config.Refusals() {
			p.note("%s", refusal)
		}
		for _, warning := range shown.Result.Warnings {
			p.note("%s", warning)
		}
	}
	plan.Runs, plan.Warnings = int(p.runs.Load()), p.notes
}

func (p *planner) tally(gpu string) Tally {
	t := Tally{GPU: gpu}
	for _, pf := range p.platforms {
		if pf.gpu().Name == gpu {
			t.TooLarge += pf.tooLarge
		}
	}
	for _, s := range p.specs {
		switch {
		case s.gpu().Name != gpu:
		case s.ceiling(p.slo) == 0:
			t.TooSlow++
		default:
			t.Bounded++
		}
	}
	if p.main != nil {
		for _, e := range p.main.brackets {
			if e.gpu().Name == gpu && e.probes > 0 {
				t.Bounded, t.Simulated = t.Bounded-1, t.Simulated+1
			}
		}
	}
	return t
}

// keepBestSoFar gives an interrupted plan the best that is confirmed, or else the best that short runs have shown.
func (p *planner) keepBestSoFar(ctx context.Context, plan *Plan) {
	p.rank(plan)
	if plan.Best == nil && p.main != nil {
		if finalists := p.main.finalists(); len(finalists) > 0 {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), graceTime)
			defer cancel()
			d := finalists[0]
			d.rate = p.traffic.rate
			if d.rate == 0 {
				d.rate = p.traffic.roundDown(finalists[0].rate / (1 + p.headroom))
			}
			if c, _ := p.candidate(ctx, d, 0); c.Resolved != nil { // without its run, if that took too long
				c.CostOverBest, plan.Best, plan.Candidates = 1, c, []*Candidate{c}
			}
		}
	}
	if plan.Best != nil && len(plan.Frontier) == 0 {
		plan.Frontier = []*Candidate{plan.Best}
	}
}
