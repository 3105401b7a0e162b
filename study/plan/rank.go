package plan

import (
	"cmp"
	"math"
	"slices"

	"moesim/internal/calibration"
	"moesim/internal/trials"
	"moesim/sim"
	"moesim/study"
)

func (c *Candidate) hourly() float64 { return c.design.hourly() }

// cost is what candidates are ranked by: the price of a given load, or else of a live session or a token.
func (p *planner) cost(c *Candidate) float64 {
	switch {
	case p.traffic.rate > 0:
		return c.hourly()
	case c.Sessions > 0:
		return c.hourly() / float64(c.Sessions)
	}
	return c.hourly() / max(c.OutputTokensPerS, math.SmallestNonzeroFloat32)
}

// compare orders candidates by cost. Of equals, the simplest wins, then one without a host tier,
// a router of its own or tuned experts, and then the one that is furthest within the SLO.
func (p *planner) compare(a, b *Candidate) int {
	extras := func(c *Candidate) (n int) {
		for _, has := range []bool{c.design.caching.host, c.design.caching.router != "", c.design.tunesExperts()} {
			if has {
				n++
			}
		}
		return n
	}
	return cmp.Or(
		cmp.Compare(p.cost(a), p.cost(b)), a.design.intricacy()-b.design.intricacy(), extras(a)-extras(b),
		cmp.Compare(a.Result.SLO.Margin, b.Result.SLO.Margin),
	)
}

// rank takes the cheapest confirmed candidate for the pick, and lists the others behind it, one for each layout.
// One that looks cheaper after a single long run has failed to show it with the margin, and is left out.
func (p *planner) rank(plan *Plan) {
	if len(p.confirmed) == 0 {
		return
	}
	plan.Best = slices.MinFunc(p.confirmed, p.compare)
	others := slices.DeleteFunc(slices.Concat(p.confirmed, p.others), func(c *Candidate) bool { return p.cost(c) < p.cost(plan.Best) })
	slices.SortStableFunc(others, p.compare)
	all := slices.Concat([]*Candidate{plan.Best}, others)
	plan.Candidates, plan.Validated = nil, nil
	for _, covers := range []func(*sim.Result) bool{nearlyCovered, Covered} {
		if i := slices.IndexFunc(all, func(c *Candidate) bool { return covers(c.Result) }); i >= 0 {
			plan.Validated = all[i]
		}
	}
	for _, c := range all {
		same := func(other *Candidate) bool {
			return other.design.serve.platform == c.design.serve.platform && other.GPU == c.GPU && other.Layout == c.Layout
		}
		if !slices.ContainsFunc(plan.Candidates, same) || c == plan.Validated && c != plan.Best {
			plan.Candidates = append(plan.Candidates, c)
			p.setAgainst(plan.Best, c)
		}
	}
}

// addToBestFew lists those of some further candidates that are cheaper than the last that is listed.
func (p *planner) addToBestFew(plan *Plan, further []*Candidate) {
	dearest := p.cost(plan.Candidates[len(plan.Candidates)-1])
	for _, c := range further {
		if p.cost(c) < dearest && !slices.Contains(plan.Candidates, c) {
			plan.Candidates = append(plan.Candidates, c)
		}
	}
	slices.SortStableFunc(plan.Candidates[1:], p.compare)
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
