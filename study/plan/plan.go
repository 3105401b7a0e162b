// Package plan finds the cheapest deployment that meets an SLO.
//
// [Search] narrows the field in four steps, each dearer for a candidate than the last:
//
//  1. Memory and the engine's rules leave the legal layouts that fit.
//  2. A few timed steps give each a ceiling: a rate that it cannot exceed.
//  3. Short runs of one replica, or of one side, lower those ceilings, best
//     first, until the cheapest deployments rest on rates that were shown.
//  4. Long runs of the whole deployment, on several seeds, confirm the cheapest,
//     and any runner-up that could still beat what those proved.
package plan

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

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
	// top is how many of the cheapest layouts are shown, beside the best of each GPU and kind.
	top = 3
	// probeBudget bounds the short runs of a search, for each type of GPU.
	probeBudget = 600
	// surveyBudget bounds them for each category beside the pick's.
	surveyBudget = 16
	// When long runs show that short ones overrated, as under a bursty trace, the
	// search is repeated for a load that is higher by this factor.
	loadStep, maxLoadSteps = 1.25, 8
)

// DefaultMargin is about the median error in TPOT of measured runs that the model was not fitted to.
const DefaultMargin = 0.1

// A Request says what to search. The scenarios' rate, trace or live sessions are the load to carry; without one, each candidate runs at
// the highest that it can. Backends, EPLB, speculation, batch limits, routers and a host tier are searched unless the scenarios set them.
type Request struct {
	Scenarios  []scenarios.Scenario // one for each type of GPU, and otherwise alike
	MaxGPUs    int                  // in the whole deployment; at least 1
	MaxPP      int                  // the most pipeline stages; 1 is no pipeline
	Aggregated bool                 // leave out disaggregated deployments
	Options    []Option             // to search as well; the others are only priced

	// Margin is how much slower than predicted a pick may run and still meet the SLO, as a fraction. It is [DefaultMargin] if nil.
	Margin *float64
	Spares int     // further replicas of each side, which are paid for
	MaxKW  float64 // the most board power of the GPUs that are bought; 0 is no limit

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
	Margin    float64 `json:"margin"`
	Spares    int     `json:"spares"`
	MaxKW     float64 `json:"max_kw,omitempty"`
	Traffic   Traffic `json:"traffic"`

	Evaluated int     `json:"evaluated"` // replicas, with their settings and role, that were ruled out or simulated
	Runs      int     `json:"runs"`      // simulations
	Tallies   []Tally `json:"by_gpu"`

	Best        *Candidate   `json:"best"`       // nil if nothing meets the SLO
	Candidates  []*Candidate `json:"candidates"` // cheapest first
	Frontier    []*Candidate `json:"frontier"`   // likewise; each has a lower p99 TPOT than the last
	NearestMiss *Candidate   `json:"nearest_miss,omitempty"`
	// Obstacle says why no deployment could meet any SLO, if that was plain without a search.
	Obstacle string `json:"obstacle,omitempty"`
	// Validated is the cheapest of the Candidates that is [Covered], or else that is but for its load.
	Validated    *Candidate    `json:"cheapest_validated,omitempty"`
	Alternatives []Alternative `json:"alternatives"`

	Sensitivity []study.Sensitivity `json:"sensitivity,omitempty"` // of Best
	Benchmarks  []Benchmark         `json:"benchmarks"`

	// Each confirmed candidate met the SLO less the margin under a share Headroom more load.
	Headroom float64 `json:"-"`

	// Base is the scenario on the first type of GPU. Its layout means nothing.
	Base     *scenarios.Resolved `json:"-"`
	Warnings []string            `json:"-"`
}

// Traffic sums up the requests that a plan is for. Lengths are means, in tokens.
type Traffic struct {
	InputTokens  float64 `json:"input_tokens"`
	OutputTokens float64 `json:"output_tokens"`
	IdealHitRate float64 `json:"ideal_hit_rate"` // the share of prompt tokens that an unlimited cache would serve
}

// A planner is the state of one call of [Search].
type planner struct {
	Request
	platforms []*platform
	traffic   *traffic
	caching   caching // under which designs are screened
	priced    bool
	pools     *sim.Pools

	// Running slower by a margin is the same as meeting tighter limits under more load.
	margin, headroom float64
	slo              sim.SLO

	specs     []*replicaSpec
	bounded   map[attempt][]*replicaSpec
	main      *search
	tried     []design // in long runs
	stresses  sync.Map // of stress, by design
	confirmed []*Candidate
	others    []*Candidate // that had one long run
	runs      *atomic.Int64
	notes     []string
}

// Search makes a plan. If the context ends, it returns a partial plan and the context's error.
func Search(ctx context.Context, r Request) (*Plan, error) {
	p, err := newPlanner(ctx, r)
	if err != nil {
		return nil, err
	}
	t := p.traffic
	plan := &Plan{
		MaxGPUs: r.MaxGPUs, GivenRate: t.rate, Priced: p.priced, Base: p.platforms[0].base, Obstacle: p.obstacle(),
		Margin: p.margin, Headroom: p.headroom, Spares: r.Spares, MaxKW: r.MaxKW, Traffic: Traffic{t.input, t.output, t.cached / t.input},
		Candidates: []*Candidate{}, Frontier: []*Candidate{}, Benchmarks: []Benchmark{}, Alternatives: []Alternative{},
	}
	if plan.Obstacle == "" {
		err = p.fill(ctx, plan)
	}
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
	steps := []func(context.Context) error{p.explore, p.findBest, p.recheck, p.tryVariants, p.simplifyExperts, p.simplifyCaching}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	p.rank(plan)
	if plan.Best == nil {
		if err := p.explainMiss(ctx, plan); err != nil || plan.Best == nil {
			return err
		}
	}
	if err := p.survey(ctx, plan.Best); err != nil {
		return err
	}
	p.rank(plan)
	faster, err := p.tighten(ctx, plan.Best)
	plan.Frontier = p.frontier(plan.Best, slices.Concat(plan.Candidates, faster))
	p.addToBestFew(plan, plan.Frontier)
	if err != nil {
		return err
	}
	found, err := p.alternatives(ctx, plan.Best)
	if err != nil {
		return err
	}
	plan.Alternatives = append(plan.Alternatives, found...)
	plan.Sensitivity, err = p.sensitivity(ctx, plan.Best)
	return err
}

// otherCategories asks for the best few, and for the best of each platform and kind. No
// measured run had a pipeline, and one is slow to simulate, so it is shown only where it wins.
func (p *planner) otherCategories() []category {
	categories := append([]category{{2, keen, unpipelined}, {top, rough, unpipelined}}, p.platformCategories()...)
	for _, kind := range []Kind{TPHeavy, DPWithEP, Disaggregated} {
		categories = append(categories, category{1, fair, func(d *design) bool { return d.kind() == kind && !d.pipelined() }})
	}
	return categories
}

func (p *planner) platformCategories() (categories []category) {
	for _, pf := range p.platforms {
		categories = append(categories, category{1, fair, func(d *design) bool { return d.serve.platform == pf && !d.mixed() }})
	}
	return categories
}

// findBest screens, and confirms the cheapest design that holds in long runs.
func (p *planner) findBest(ctx context.Context) error {
	p.main = p.newSearch(p.specs, p.slo, category{1, strict, anyDesign})
	p.main.tuned = map[bracketClass]bool{}
	budget := probeBudget * len(p.platforms)
	done, confirmed := p.counter(screening, budget/10), p.counter(confirming, top)
	for range maxLoadSteps {
		settled, err := p.main.run(ctx, budget, done)
		if err != nil {
			return err
		} else if !settled {
			p.note("the search stopped at its limit of %d short runs, so a cheaper deployment may exist", budget)
		}
		untried := category{top: 1, admits: func(d *design) bool { return p.traffic.rate > 0 || !p.wasTried(*d) }}
		leaders := untried.leaders(sizer{p.main, proven}.designs())
		if len(leaders) == 0 {
			break
		}
		confirmed()
		if err := p.confirmAll(ctx, slices.DeleteFunc(slices.Clone(leaders), p.wasTried), p.confirm); err != nil {
			return err
		}
		asPromised := func(c *Candidate) bool { return c.hourly() <= loadStep*leaders[0].hourly() }
		if slices.ContainsFunc(p.confirmed, asPromised) {
			break
		}
		p.main.demand *= loadStep
	}
	return nil
}

// survey gives one long run to the winners of the other categories, and to the cheapest validated design.
func (p *planner) survey(ctx context.Context, best *Candidate) error {
	s := p.main
	s.categories = p.otherCategories()
	if _, err := s.run(ctx, surveyBudget*len(s.categories), func() {}); err != nil {
		return err
	}
	designs := slices.DeleteFunc(s.finalists(), func(d design) bool {
		return slices.ContainsFunc(p.confirmed, func(c *Candidate) bool { return d.sameLayout(c.design) })
	})
	found, err := runAll(ctx, designs, p.glance)
	p.others = found
	if err != nil || Covered(best.Result) {
		return err
	}
	validated, err := p.findValidated(ctx)
	if validated != nil && nearlyCovered(validated.Result) {
		p.others = append(p.others, validated)
	}
	return err
}

func (p *planner) wasTried(d design) bool {
	return slices.ContainsFunc(p.tried, func(old design) bool { return old.serve == d.serve && old.prefill == d.prefill })
}

// A test turns a design into a candidate, or into nil if it fails.
type test func(context.Context, design) (*Candidate, error)

// runAll returns the designs that pass a test. With an error, it returns those that have so far.
func runAll(ctx context.Context, designs []design, passes test) ([]*Candidate, error) {
	candidates := make([]*Candidate, len(designs))
	err := trials.Each(ctx, len(designs), func(ctx context.Context, i int) error {
		c, err := passes(ctx, designs[i])
		if err == nil {
			candidates[i] = c
		}
		return err
	})
	return slices.DeleteFunc(candidates, func(c *Candidate) bool { return c == nil }), err
}

func (p *planner) confirmAll(ctx context.Context, designs []design, confirm test) error {
	passed, err := runAll(ctx, designs, confirm)
	p.tried, p.confirmed = append(p.tried, designs...), append(p.confirmed, passed...)
	p.learnFromFailures()
	return err
}
