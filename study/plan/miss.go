package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"moesim/input"
	"moesim/internal/trials"
	"moesim/sim"
)

const (
	// nearMisses is how many deployments are run to find the fastest when idle.
	nearMisses = 4
	// idleInFlight is the requests in flight at which a deployment is as good as idle.
	idleInFlight = 0.1
)

// explainMiss gives a plan its nearest miss. That has all the GPUs, and if it carries the load after all, it is the pick.
func (p *planner) explainMiss(ctx context.Context, plan *Plan) error {
	miss, err := p.nearestMiss(ctx)
	if err == nil && miss != nil && miss.Rate == p.traffic.rate && met(miss.Result) {
		err = p.confirmAll(ctx, []design{miss.design}, p.confirm)
		p.rank(plan)
	}
	if plan.Best == nil {
		plan.NearestMiss = miss
	}
	return err
}

// nearestMiss returns the deployment that carries most of a given load within
// the SLO or, if none carries any, the one that misses by least when nearly
// idle. It returns nil if no layout fits.
func (p *planner) nearestMiss(ctx context.Context) (*Candidate, error) {
	if p.traffic.rate > 0 {
		if c, err := p.strongest(ctx); c != nil || err != nil {
			return c, err
		}
	}
	return p.fastest(ctx)
}

// strongest fills the GPUs with each type's most efficient design, and runs the
// one with the highest rate under the given load.
func (p *planner) strongest(ctx context.Context) (*Candidate, error) {
	s := p.main
	defer func(demand float64) { s.demand = demand }(s.demand)
	s.demand, s.categories = 0, p.platformCategories()
	if _, err := s.run(ctx, probeBudget*len(p.platforms), func() {}); err != nil {
		return nil, err
	}
	designs := s.finalists()
	if len(designs) == 0 {
		return nil, nil
	}
	for i := range designs {
		designs[i] = p.largest(designs[i])
	}
	d := slices.MaxFunc(designs, func(a, b design) int { return cmp.Compare(a.capacity(proven), b.capacity(proven)) })
	d.rate = p.traffic.rate
	c, err := p.candidate(ctx, d, 0)
	if err != nil {
		return nil, err
	}
	guess := d.capacity(proven)
	config := p.steady(&d, longRun, guess)
	p.hold(&config, p.slo)
	rate, err := p.roughlyHighest(ctx, config, guess)
	if rate > 0 {
		c.HighestRate = estimate(rate)
	}
	return c, err
}

// largest returns as many copies of a design as can be afforded.
func (p *planner) largest(d design) design {
	for copies := p.MaxGPUs / d.gpus(); copies > 1; copies-- {
		many := d
		for _, g := range many.groups() {
			g.replicas *= copies
		}
		if p.affords(&many) {
			return many
		}
	}
	return d
}

// obstacle returns why no deployment can meet any SLO, or "".
func (p *planner) obstacle() string {
	t, m := p.traffic, &p.platforms[0].base.Config.Model
	if float64(t.tooLong) <= sim.TailShare*float64(t.seen) {
		return ""
	}
	return fmt.Sprintf("%d of %d requests exceed the context of %s, %d tokens, and every deployment would reject them. "+
		"Leave them out, or raise model.max_context if it is served with more", t.tooLong, t.seen, m.Name, m.MaxContext)
}

// fastest runs the replicas with the lowest floors under a trickle of requests.
func (p *planner) fastest(ctx context.Context) (*Candidate, error) {
	var designs []design
	for _, e := range p.main.brackets {
		d := design{serve: group{e, 1}, caching: p.caching, spares: p.Spares, rate: p.traffic.roundDown(idleInFlight / (e.curve[0].latency * e.tokens))}
		if e.role == sim.Aggregated && p.affords(&d) {
			designs = append(designs, d)
		}
	}
	slices.SortStableFunc(designs, func(a, b design) int { return cmp.Compare(a.serve.floor, b.serve.floor) })
	designs = category{top: nearMisses, admits: anyDesign}.leaders(designs)
	misses := make([]*Candidate, len(designs))
	err := trials.Each(ctx, len(designs), func(ctx context.Context, i int) (err error) {
		misses[i], err = p.candidate(ctx, designs[i], 0)
		if input.IsProblem(err) {
			misses[i], err = nil, nil
		}
		return err
	})
	misses = slices.DeleteFunc(misses, func(c *Candidate) bool { return c == nil })
	if err != nil || len(misses) == 0 {
		return nil, err
	}
	return slices.MinFunc(misses, func(a, b *Candidate) int {
		return cmp.Or(cmp.Compare(a.Result.Requests.Rejected, b.Result.Requests.Rejected), cmp.Compare(a.Result.SLO.Margin, b.Result.SLO.Margin))
	}), nil
}
