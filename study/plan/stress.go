package plan

import (
	"context"

	"moesim/sim"
	"moesim/units"
)

// A stress is what came of a design's long runs under more load and a tighter SLO.
type stress struct {
	failed   *sim.Result // the first that missed
	seeds    int
	capacity float64
}

// stress runs a design under its load and the headroom, unless it has been.
func (p *planner) stress(ctx context.Context, d design) (stress, error) {
	if known, ok := p.stresses.Load(d); ok {
		return known.(stress), nil
	}
	s, err := p.stressAfresh(ctx, d)
	if err == nil {
		p.stresses.Store(d, s)
	}
	return s, err
}

func (p *planner) stressAfresh(ctx context.Context, d design) (s stress, err error) {
	c, repeats, err := p.stressed(&d)
	if err != nil {
		return s, err
	}
	c, s.seeds = settled(c), repeats
	c.Workload, c.SkipSkew = p.traffic.heavier(c.Workload, 1+p.headroom), true
	c.Measure.Until = units.Duration(float64(c.Measure.Until) / (1 + p.headroom))
	for range repeats {
		r, err := p.simulateEnough(ctx, c)
		if err != nil || !holds(r) {
			return stress{failed: r}, err
		}
		if r.CapacityPerS != nil {
			s.capacity = *r.CapacityPerS
		}
		c.Seed, c.KnownCapacity = c.Seed+1, s.capacity
	}
	return s, nil
}

// learnFromFailures lowers the rates of the brackets that have failed to carry a given load in long runs.
// Each would otherwise still hide the other layouts of its size, which short runs had put behind it.
func (p *planner) learnFromFailures() {
	for key, value := range p.stresses.Range {
		d, failed := key.(design), value.(stress).failed
		if failed == nil || p.traffic.rate == 0 || d.caching != p.caching {
			continue
		}
		g := d.blamed(failed)
		rate := p.demand() / float64(g.replicas)
		g.low, g.high = min(g.low, rate/resolution), min(g.high, rate/justBelow)
	}
}
