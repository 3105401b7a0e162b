// Package plan finds the cheapest deployment that meets an SLO.
//
// [Search] narrows the field in four steps, each dearer for a candidate than the last:
//
//  1. Memory and the engine's rules leave the legal layouts that fit.
//  2. A few timed steps give each a ceiling: a rate that it cannot exceed.
//  3. Short runs of one replica, or of one side, lower those ceilings, best
//     first, until the cheapest deployments rest on rates that were shown.
//  4. Long runs of the whole deployment, on several seeds, confirm the finalists,
//     and any runner-up that could still beat what those proved.
package plan

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"

	"moesim/internal/calibration"
	"moesim/internal/trials"
	"moesim/scenarios"
	"moesim/sim"
	"moesim/study"
)

const (
	// maxGPUTypes bounds the work, and leaves room for every preset and as many custom GPUs.
	maxGPUTypes = 32
	// seeds is how many seeds confirm a finalist.
	seeds = 3
	// top is how many of the cheapest layouts are confirmed, beside the best of each GPU and kind.
	top = 3
	// probeBudget bounds the short runs of a search, for each type of GPU.
	probeBudget = 600
	// When long runs show that short ones overrated, as under a bursty trace, the
	// search is repeated for a load that is higher by this factor.
	loadStep, maxLoadSteps = 1.25, 8
)

// A Request says what to search. The scenarios' rate or trace is the load to
// carry; without one, each candidate runs at the highest rate that it can.
// Backends, EPLB and batch limits are searched unless the scenarios set them.
type Request struct {
	Scenarios  []scenarios.Scenario // one for each type of GPU, and otherwise alike
	MaxGPUs    int                  // in the whole deployment; at least 1
	MaxPP      int                  // the most pipeline stages; 1 is no pipeline
	Aggregated bool                 // leave out disaggregated deployments

	// OnProgress, if set, is told the share of the work done, from any goroutine.
	OnProgress func(fraction float64)
}

// A Plan is the answer of a search.
type Plan struct {
	// Partial says that the search was interrupted, and Best is the best so far.
	Partial   bool    `json:"partial"`
	MaxGPUs   int     `json:"max_gpus"`
	GivenRate float64 `json:"given_rate,omitempty"` // a trace's mean, or a schedule's peak
	Priced    bool    `json:"priced"`               // ranked by dollars, and not by GPUs

	Evaluated int     `json:"evaluated"` // replicas, with their settings and role, that were ruled out or simulated
	Runs      int     `json:"runs"`      // simulations
	Tallies   []Tally `json:"by_gpu"`

	Best        *Candidate   `json:"best"`       // nil if nothing meets the SLO
	Candidates  []*Candidate `json:"candidates"` // cheapest first
	Frontier    []*Candidate `json:"frontier"`   // likewise; each has a lower p99 TPOT than the last
	NearestMiss *Candidate   `json:"nearest_miss,omitempty"`

	Sensitivity []study.Sensitivity `json:"sensitivity,omitempty"` // of Best
	Benchmarks  []Benchmark         `json:"benchmarks"`

	// Each confirmed candidate met the SLO under a share Headroom more load, on each of Seeds seeds.
	Headroom float64 `json:"-"`
	Seeds    int     `json:"-"`

	// Base is the scenario on the first type of GPU. Its layout means nothing.
	Base     *scenarios.Resolved `json:"-"`
	Warnings []string            `json:"-"`
}

// A planner is the state of one call of [Search].
type planner struct {
	Request
	gpuTypes []*gpuType
	traffic  *traffic
	slo      sim.SLO
	priced   bool
	pools    *sim.Pools

	specs     []*replicaSpec
	main      *search
	tried     []design // in long runs
	confirmed []*Candidate
	runs      atomic.Int64
	notes     []string
}

// Search makes a plan. If the context ends, it returns a partial plan and the context's error.
func Search(ctx context.Context, r Request) (*Plan, error) {
	p, err := newPlanner(ctx, r)
	if err != nil {
		return nil, err
	}
	plan := &Plan{
		MaxGPUs: r.MaxGPUs, GivenRate: p.traffic.rate, Priced: p.priced, Base: p.gpuTypes[0].base,
		Headroom: headroom, Seeds: seeds,
		Candidates: []*Candidate{}, Frontier: []*Candidate{}, Benchmarks: []Benchmark{},
	}
	err = p.fill(ctx, plan)
	plan.Partial = err != nil && errors.Is(err, ctx.Err())
	if plan.Partial {
		p.keepBestSoFar(ctx, plan)
	} else if err != nil {
		return nil, plan.Base.Scenario.Locate(err)
	}
	p.finish(plan)
	return plan, err
}

func (p *planner) fill(ctx context.Context, plan *Plan) (err error) {
	if err := p.explore(ctx); err != nil {
		return err
	}
	if err := p.findBest(ctx); err != nil {
		return err
	}
	p.rank(plan)
	if plan.Best == nil {
		plan.NearestMiss, err = p.nearestMiss(ctx)
		return err
	}
	faster, err := p.tighten(ctx, plan.Best)
	plan.Frontier = p.frontier(plan.Best, slices.Concat(plan.Candidates, faster))
	if err != nil {
		return err
	}
	plan.Sensitivity, err = p.sensitivity(ctx, plan.Best)
	return err
}

// categories asks for the best few, and for the best of each GPU and kind.
func (p *planner) categories() []category {
	categories := append([]category{anyDesign(top)}, p.gpuCategories()...)
	for _, kind := range []Kind{TPHeavy, DPWithEP, Disaggregated} {
		categories = append(categories, category{1, func(d *design) bool { return d.kind() == kind }})
	}
	// No measured run had a pipeline, so there is always a candidate without one.
	return append(categories, category{1, func(d *design) bool { return !d.pipelined() }})
}

func (p *planner) gpuCategories() (categories []category) {
	for _, gt := range p.gpuTypes {
		categories = append(categories, category{1, func(d *design) bool { return d.serve.gpuType == gt }})
	}
	return categories
}

// findBest screens and confirms, until no finalist promises to be cheaper than what is confirmed.
func (p *planner) findBest(ctx context.Context) error {
	p.main = p.newSearch(p.slo, p.categories())
	budget := probeBudget * len(p.gpuTypes)
	done := p.counter(screening, budget/4)
	for range maxLoadSteps {
		settled, err := p.main.run(ctx, budget, done)
		if err != nil {
			return err
		} else if !settled {
			p.note("the search stopped at its limit of %d short runs, so a cheaper deployment may exist", budget)
		}
		finalists := p.main.finalists()
		if len(finalists) == 0 {
			break
		}
		promised := finalists[0].hourly()
		finalists = slices.DeleteFunc(finalists, p.wasTried)
		confirmed := p.counter(confirming, len(finalists))
		err = p.confirmAll(ctx, finalists, func(ctx context.Context, d design) (*Candidate, error) {
			defer confirmed()
			return p.confirm(ctx, d)
		})
		if err != nil {
			return err
		}
		if p.traffic.rate == 0 || slices.ContainsFunc(p.confirmed, func(c *Candidate) bool { return c.hourly() <= promised }) {
			break
		}
		p.main.demand *= loadStep
	}
	return p.recheck(ctx)
}

func (p *planner) wasTried(d design) bool {
	return slices.ContainsFunc(p.tried, func(old design) bool { return old.serve == d.serve && old.prefill == d.prefill })
}

func (p *planner) confirmAll(ctx context.Context, finalists []design, confirm func(context.Context, design) (*Candidate, error)) error {
	p.tried = append(p.tried, finalists...)
	candidates := make([]*Candidate, len(finalists))
	err := trials.Each(ctx, len(finalists), func(ctx context.Context, i int) error {
		c, err := confirm(ctx, finalists[i])
		if err == nil {
			candidates[i] = c
		}
		return err
	})
	p.confirmed = append(p.confirmed, slices.DeleteFunc(candidates, func(c *Candidate) bool { return c == nil })...)
	return err
}

func (c *Candidate) hourly() float64 { return c.design.hourly() }

// cost is what candidates are ranked by: the price of a given load, or else of a token.
func (p *planner) cost(c *Candidate) float64 {
	if p.traffic.rate > 0 {
		return c.hourly()
	}
	return c.hourly() / max(*c.Result.OutputTokensPerS, math.SmallestNonzeroFloat32)
}

// rank orders the confirmed candidates, one for each layout. Of equals, the one furthest within the SLO wins.
func (p *planner) rank(plan *Plan) {
	slices.SortStableFunc(p.confirmed, func(a, b *Candidate) int {
		return cmp.Or(cmp.Compare(p.cost(a), p.cost(b)), cmp.Compare(a.Result.SLO.Margin, b.Result.SLO.Margin))
	})
	plan.Candidates = plan.Candidates[:0]
	for _, c := range p.confirmed {
		same := func(other *Candidate) bool {
			return other.design.serve.gpuType == c.design.serve.gpuType && other.Layout == c.Layout
		}
		if !slices.ContainsFunc(plan.Candidates, same) {
			plan.Candidates, plan.Best = append(plan.Candidates, c), p.confirmed[0]
			p.setAgainst(plan.Best, c)
		}
	}
}

// setAgainst says how a candidate stands to the best.
func (p *planner) setAgainst(best, c *Candidate) {
	costs := func(c *Candidate) *study.Estimate { // on each seed
		if c.HighestRate == nil {
			return &study.Estimate{Samples: []float64{p.cost(c)}}
		}
		return trials.Of(c.HighestRate.Samples, func(rate float64) *float64 { return new(p.cost(c) * c.HighestRate.Mean / rate) })
	}
	c.CostOverBest = p.cost(c) / p.cost(best)
	modelError := trials.ModelError(calibration.Throughput, best.Result, c.Result) // cost goes as its inverse
	c.TiesBest = c != best && !trials.Differ(costs(best), costs(c), modelError)
}
