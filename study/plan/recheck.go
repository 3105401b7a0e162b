package plan

import (
	"cmp"
	"context"
	"math"
	"slices"

	"moesim/input"
)

// recheckRounds is how many rounds of runners-up the pick faces, and recheckedAtOnce the size of a round.
const recheckRounds, recheckedAtOnce = 2, 2

// recheck gives long runs to the designs that short runs put behind a finalist,
// but not behind what the finalists then proved. Short runs do not overrate all
// alike: they miss the rare bursts that break a limit on TPOT under a large token
// budget, but see the overload of the same layout under a small one.
func (p *planner) recheck(ctx context.Context) error {
	if p.traffic.rate == 0 && len(p.confirmed) == 0 {
		return nil // there is no rate to beat
	}
	s := p.main
	defer func(demand, bar float64) { s.demand, s.bar = demand, bar }(s.demand, s.bar)
	if len(p.confirmed) == 0 {
		s.demand = p.demand()
	}
	for range recheckRounds {
		s.bar = p.provenCost(s.demand) / strict
		open := category{recheckedAtOnce, rough, func(d *design) bool { return d.cost() < s.bar && !p.wasTried(*d) }}
		s.categories = []category{open}
		if _, err := s.run(ctx, probeBudget, func() {}); err != nil {
			return err
		}
		runnersUp := s.finalists()
		if len(runnersUp) == 0 {
			break
		}
		if err := p.confirmAll(ctx, runnersUp, p.challenge(s.bar)); err != nil {
			return err
		}
	}
	return nil
}

// tryVariants challenges the pick with the other backends, placements and drafts of its layouts whose ceilings
// are too close to its own to tell them apart. It takes as many as fit a budget, and none where a gain could buy nothing.
func (p *planner) tryVariants(ctx context.Context) error {
	const budgetTokens, most, near = 2e6, 6, 0.94
	if len(p.confirmed) == 0 || p.traffic.rate > 0 {
		return nil
	}
	best := slices.MinFunc(p.confirmed, p.compare)
	var variants []design
	for side, own := range best.design.groups() {
		for _, s := range p.specs {
			e := newBracket(s, p.slo)
			if s == own.replicaSpec || e.class() != own.class() || e.ceiling < near*own.ceiling {
				continue
			}
			e.low, e.high = own.low, own.high
			d := best.design
			d.groups()[side].bracket, d.rate = e, best.HighestRate.Mean
			if d.prefill.bracket == nil || d.serve.pairsWith(d.prefill.replicaSpec) {
				variants = append(variants, d)
			}
		}
	}
	slices.SortStableFunc(variants, func(a, b design) int { return cmp.Compare(b.capacity(ceilingOf), a.capacity(ceilingOf)) })
	tokens := p.traffic.requestsIn(&best.Resolved.Config.Workload) * p.traffic.output
	variants = variants[:min(len(variants), most, int(budgetTokens/tokens))]
	return p.confirmAll(ctx, variants, p.challenge(p.provenCost(0)/noticeable))
}

// provenCost returns the least [design.cost] that long runs have shown on every seed, in a search for some demand.
func (p *planner) provenCost(demand float64) float64 {
	least := math.Inf(1)
	for _, c := range p.confirmed {
		rate := demand
		if c.HighestRate != nil {
			rate = slices.Min(c.HighestRate.Samples)
		}
		least = min(least, c.hourly()/rate)
	}
	return least
}

// challenge returns a test that confirms a design only if it carries the load at which it has some cost. Most fail on the first run.
func (p *planner) challenge(cost float64) test {
	return func(ctx context.Context, d design) (*Candidate, error) {
		asked := d
		asked.rate = p.traffic.rate
		if asked.rate == 0 {
			asked.rate = d.hourly() / cost / (1 + p.headroom) // which stress adds again
		}
		s, err := p.stress(ctx, asked)
		switch {
		case s.failed != nil || input.IsProblem(err):
			return nil, nil
		case err != nil:
			return nil, err
		}
		return p.confirm(ctx, d)
	}
}
