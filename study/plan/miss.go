package plan

import (
	"cmp"
	"context"
	"slices"

	"moesim/input"
	"moesim/internal/trials"
	"moesim/sim"
)

const (
	// nearMisses is how many deployments are run to find the fastest when idle.
	nearMisses = 6
	// idleInFlight is the requests in flight at which a deployment is as good as idle.
	idleInFlight = 0.1
)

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
	s.demand, s.categories = 0, p.gpuCategories()
	if _, err := s.run(ctx, probeBudget*len(p.gpuTypes), func() {}); err != nil {
		return nil, err
	}
	designs := s.finalists()
	if len(designs) == 0 {
		return nil, nil
	}
	for i := range designs {
		copies := p.MaxGPUs / designs[i].gpus()
		for _, g := range designs[i].groups() {
			g.replicas *= copies
		}
	}
	d := slices.MaxFunc(designs, func(a, b design) int { return cmp.Compare(a.capacity(proven), b.capacity(proven)) })
	d.rate = p.traffic.rate
	c, err := p.candidate(ctx, d)
	if err != nil {
		return nil, err
	}
	config, guess := p.steady(c, longRun)
	rate, err := p.roughlyHighest(ctx, config, guess)
	if rate > 0 {
		c.HighestRate = estimate(rate)
	}
	return c, err
}

// fastest runs the replicas with the lowest floors under a trickle of requests.
func (p *planner) fastest(ctx context.Context) (*Candidate, error) {
	var designs []design
	for _, e := range p.main.brackets {
		if e.role == sim.Aggregated {
			designs = append(designs, design{serve: group{e, 1}, rate: roundDown(idleInFlight / (e.curve[0].latency * e.tokens))})
		}
	}
	slices.SortStableFunc(designs, func(a, b design) int { return cmp.Compare(a.serve.floor, b.serve.floor) })
	designs = anyDesign(nearMisses).leaders(designs, nearMisses)
	misses := make([]*Candidate, len(designs))
	err := trials.Each(ctx, len(designs), func(ctx context.Context, i int) (err error) {
		misses[i], err = p.candidate(ctx, designs[i])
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
