package plan

import (
	"cmp"
	"context"
	"math"
	"slices"

	"moesim/internal/trials"
)

const (
	// tighterLimits is how many lower limits on TPOT trace the frontier, each with a budget of short runs.
	tighterLimits, tighterBudget = 2, 12
	// worthwhile is how much lower a TPOT must be to earn a place on the frontier.
	worthwhile = 1.1
)

// tighten finds the cheapest deployment under each of a few limits on TPOT,
// between the best's own and that of a lone request on the fastest layout.
func (p *planner) tighten(ctx context.Context, best *Candidate) ([]*Candidate, error) {
	if best.Result.TPOT.P99 == nil {
		return nil, nil
	}
	slowest, fastest := *best.Result.TPOT.P99/1000, math.Inf(1)
	for _, s := range p.specs {
		if s.decode {
			fastest = min(fastest, s.curve[0].latency)
		}
	}
	found, done := make([]*Candidate, tighterLimits), p.counter(tightening, tighterLimits)
	err := trials.Each(ctx, tighterLimits, func(ctx context.Context, i int) error {
		defer done()
		slo := p.slo
		slo.TPOTP99 = seconds(slowest * math.Pow(min(fastest/slowest, 1), float64(i+1)/(tighterLimits+2)))
		d, err := p.main.tighter(slo).cheapest(ctx, tighterBudget)
		if d != nil { // a long run measures the latency that it has, whether or not that is the one aimed for
			found[i], err = p.glance(ctx, *d)
		}
		return err
	})
	return slices.DeleteFunc(found, func(c *Candidate) bool { return c == nil }), err
}

// frontier returns the best, and then each dearer candidate that is faster than all before it.
func (p *planner) frontier(best *Candidate, candidates []*Candidate) []*Candidate {
	frontier := []*Candidate{best}
	slices.SortStableFunc(candidates, func(a, b *Candidate) int { return cmp.Compare(p.cost(a), p.cost(b)) })
	for _, c := range candidates {
		last := frontier[len(frontier)-1]
		tpot, before := c.Result.TPOT.P99, last.Result.TPOT.P99
		if tpot == nil || before == nil || *tpot*worthwhile > *before || p.cost(c) < p.cost(best) {
			continue
		}
		if last != best && p.cost(last) == p.cost(c) {
			frontier = frontier[:len(frontier)-1]
		}
		p.setAgainst(best, c)
		frontier = append(frontier, c)
	}
	return frontier
}
