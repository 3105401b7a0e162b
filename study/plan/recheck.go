package plan

import (
	"context"
	"math"
	"slices"

	"moesim/input"
)

// recheckRounds is how many rounds of runners-up the pick faces, and recheckedAtOnce the size of a round.
const recheckRounds, recheckedAtOnce = 3, 2

// recheck gives long runs to the designs that short runs put behind a finalist,
// but not behind what the finalists then proved. Short runs do not overrate all
// alike: they miss the rare bursts that break a limit on TPOT under a large token
// budget, but see the overload of the same layout under a small one.
func (p *planner) recheck(ctx context.Context) error {
	if p.traffic.rate == 0 && len(p.confirmed) == 0 {
		return nil // there is no rate to beat
	}
	s := *p.main
	s.demand = p.traffic.rate
	for range recheckRounds {
		bar := p.provenCost() / noticeable
		open := category{recheckedAtOnce, func(d *design) bool { return d.cost() < bar && !p.wasTried(*d) }}
		s.categories = []category{open}
		if _, err := s.run(ctx, probeBudget, func() {}); err != nil {
			return err
		}
		runnersUp := open.leaders(sizer{s.demand, p.MaxGPUs, possible}.designs(s.brackets), open.top)
		if len(runnersUp) == 0 {
			break
		}
		err := p.confirmAll(ctx, runnersUp, func(ctx context.Context, d design) (*Candidate, error) { return p.confirmRunnerUp(ctx, d, bar) })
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

// confirmRunnerUp confirms a design only if it carries the load at which it has some cost. Most fail on the first run.
func (p *planner) confirmRunnerUp(ctx context.Context, d design, cost float64) (*Candidate, error) {
	asked := d
	if p.traffic.rate == 0 {
		asked.rate = d.hourly() / cost / (1 + headroom) // which runWithHeadroom adds again
	}
	failed, err := p.runWithHeadroom(ctx, asked)
	switch {
	case failed != nil || input.IsProblem(err):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return p.confirm(ctx, d)
}
