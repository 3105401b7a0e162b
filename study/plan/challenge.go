package plan

import (
	"context"
	"math"
	"slices"

	"moesim/input"
)

// challenges is how many rounds of rivals the pick faces, and rivalsAtOnce the size of a round.
const challenges, rivalsAtOnce = 3, 2

// challenge gives long runs to the designs that short runs put behind a finalist,
// but not behind what the finalists then proved. Short runs do not flatter all
// alike: they miss the rare bursts that break a limit on TPOT under a large token
// budget, but see the overload of the same layout under a small one.
func (p *planner) challenge(ctx context.Context) error {
	if p.traffic.rate == 0 && len(p.confirmed) == 0 {
		return nil // there is no rate to beat
	}
	s := *p.main
	s.demand = p.traffic.rate
	for range challenges {
		bar := p.provenCost() / noticeable
		open := contest{rivalsAtOnce, func(d *design) bool { return d.cost() < bar && !p.wasTried(*d) }}
		s.contests = []contest{open}
		if _, err := s.run(ctx, probeBudget, func() {}); err != nil {
			return err
		}
		rivals := open.leaders(composer{s.demand, p.MaxGPUs, possible}.designs(s.entries), open.places)
		if len(rivals) == 0 {
			break
		}
		err := p.confirmAll(ctx, rivals, func(ctx context.Context, d design) (*Candidate, error) { return p.confirmRival(ctx, d, bar) })
		if err != nil {
			return err
		}
	}
	return nil
}

// provenCost returns the least [design.cost] that long runs have shown on every seed.
func (p *planner) provenCost() float64 {
	least := math.Inf(1)
	for _, c := range p.confirmed {
		rate := c.Rate
		if c.HighestRate != nil {
			rate = slices.Min(c.HighestRate.Samples)
		}
		least = min(least, c.hourly()/rate)
	}
	return least
}

// confirmRival confirms a design only if it carries the load at which it has some cost. Most fail on the first run.
func (p *planner) confirmRival(ctx context.Context, d design, cost float64) (*Candidate, error) {
	asked := d
	if p.traffic.rate == 0 {
		asked.rate = d.hourly() / cost / (1 + Headroom) // which strain adds again
	}
	failed, err := p.strain(ctx, asked)
	switch {
	case failed != nil || input.IsProblem(err):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return p.confirm(ctx, d)
}
