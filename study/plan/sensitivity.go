package plan

import (
	"cmp"
	"context"
	"math"

	"moesim/internal/sensitivity"
	"moesim/sim"
	"moesim/study"
)

// sensitivity finds what more of each resource does to a candidate's latency, and to its highest rate.
func (p *planner) sensitivity(ctx context.Context, c *Candidate) ([]study.Sensitivity, error) {
	part := c.design.part()
	config := settled(p.steady(&part, shortRun, part.rate))
	config.Pools, config.SkipCapacity, config.SkipSkew = p.pools, true, true
	base, err := p.simulate(ctx, config)
	if err != nil {
		return nil, err
	}
	gains, err := sensitivity.Of(ctx, config, base)
	if err != nil {
		return nil, err
	}
	p.runs.Add(int64(len(gains)))
	for i, g := range gains {
		if g.Resource == "hbm" && base.Cache.RecomputedTokens > 0 { // ceilings take every prefix to be kept
			continue
		}
		ratio, err := p.loadRatio(&c.design, g.Resource)
		if err != nil {
			return nil, err
		}
		gains[i].LoadRatio = &ratio
	}
	return gains, nil
}

// loadRatio returns what more of a resource does to a design's highest rate, if each side gains as its ceiling does.
func (p *planner) loadRatio(d *design, resource string) (float64, error) {
	gains := map[*bracket]float64{}
	for _, g := range d.groups() {
		c := g.base.Config
		c.Serve = g.side
		before, err := p.ceilingOn(g, g.side) // timed afresh, so that both have the same routed samples
		if err != nil {
			return 0, err
		}
		after, err := p.ceilingOn(g, sensitivity.More(c, resource).Serve)
		if err != nil {
			return 0, err
		}
		gains[g.bracket] = after / cmp.Or(before, 1)
	}
	middle := func(e *bracket) float64 { return math.Sqrt(e.low * e.high) }
	return d.capacity(func(e *bracket) float64 { return gains[e] * middle(e) }) / d.capacity(middle), nil
}

// ceilingOn returns the ceiling that a side's replica would have as another side.
func (p *planner) ceilingOn(g *group, side sim.Side) (float64, error) {
	f, err := side.FitLaunched(&g.base.Config.Model, g.role)
	if err != nil {
		return 0, err
	}
	timer, err := p.newStepTimer(g.platform, side)
	if err != nil {
		return 0, err
	}
	b := timer.bound(f, g.role, p.slo)
	return b.ceiling(p.slo), nil
}

// part returns the smallest part of a design that stands for all of it, with its share of the load.
func (d *design) part() design {
	part, inFlight := *d, d.rate*d.serve.lifetime()
	for copies := min(d.serve.replicas, int(inFlight/busyRequests)); copies > 1; copies-- {
		if d.prefill.bracket == nil || d.serve.replicas%copies+d.prefill.replicas%copies == 0 {
			part.serve.replicas, part.prefill.replicas = d.serve.replicas/copies, d.prefill.replicas/copies
			part.rate *= float64(part.serve.replicas) / float64(d.serve.replicas)
			break
		}
	}
	return part
}
