package plan

import (
	"cmp"
	"context"
	"math"
	"slices"

	"moesim/input"
	"moesim/internal/sensitivity"
	"moesim/internal/trials"
	"moesim/study"
)

const (
	// tighterLimits is how many lower limits on TPOT trace the frontier, each with a budget of short runs.
	tighterLimits, tighterBudget = 3, 24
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
	found, done := make([]*Candidate, tighterLimits), p.counter(tightening, tighterLimits*tighterBudget)
	err := trials.Each(ctx, tighterLimits, func(ctx context.Context, i int) error {
		slo := p.slo
		slo.TPOTP99 = seconds(slowest * math.Pow(min(fastest/slowest, 1), float64(i+1)/(tighterLimits+1)))
		s := p.main.tighter(slo)
		if _, err := s.run(ctx, tighterBudget, done); err != nil {
			return err
		}
		// A long run measures the latency that it has, whether or not that is the one aimed for.
		var err error
		for _, d := range s.finalists() {
			if p.traffic.rate > 0 {
				found[i], err = p.confirm(ctx, d)
			} else {
				found[i], err = p.settle(ctx, d)
			}
		}
		if input.IsProblem(err) {
			return nil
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

// sensitivity finds what more of each resource does to a candidate's latency, and to its highest rate.
func (p *planner) sensitivity(ctx context.Context, c *Candidate) ([]study.Sensitivity, error) {
	config := c.Resolved.Config
	config.Pools, config.SkipCapacity = p.pools, true // only latencies are wanted of these runs
	gains, err := sensitivity.Of(ctx, config, c.Result)
	if err != nil {
		return nil, err
	}
	p.runs.Add(int64(len(gains)))
	// Runs of half the length overrate both sides of a ratio alike, as does judging overload by the backlog.
	config, guess := p.steady(c, mediumRun)
	config.SkipCapacity = true
	base, err := p.roughlyHighest(ctx, config, guess)
	if err != nil || base == 0 {
		return gains, err
	}
	err = trials.Each(ctx, len(gains), func(ctx context.Context, i int) error {
		faster := 1.0 // a guess, from what it did to latency
		if ratio := gains[i].Ratio.TPOTP50; ratio != nil {
			faster = min(max(1/(*ratio), 1), sensitivity.Factor)
		}
		rate, err := p.roughlyHighest(ctx, sensitivity.More(config, gains[i].Resource), base*faster)
		gains[i].LoadRatio = new(rate / base)
		return err
	})
	if err != nil {
		return nil, err
	}
	return gains, nil
}
