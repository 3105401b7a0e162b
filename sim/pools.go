package sim

import (
	"fmt"
	"slices"
	"sync"

	"moesim/sim/calibration"
	"moesim/sim/step"
	"moesim/skew"
	"moesim/units"
)

// A [Pools] keeps this many pools, each of at most this size.
const (
	maxPools  = 6
	poolBytes = 48 * units.MiB
	// It also keeps the placements and costed samples of this many sides.
	maxSides = 64
)

// Pools lets the runs of a sweep share routed samples and recordings, which
// makes them faster and leaves their results as they are. The zero value is
// ready, and is safe for concurrent use.
type Pools struct {
	mu     sync.Mutex
	recent []keyedPool // oldest first
	sides  []*keptSide // least recently used first
}

type keyedPool struct {
	key  string
	pool *step.Pool
}

// pool returns the pool for a configuration's model, skew and seed. Without
// Pools, it is a new one that keeps nothing.
func (p *Pools) pool(c *Config) (*step.Pool, error) {
	shape, keep := SkewShape(&c.Model), 0
	key := fmt.Sprintf("%#v %#v %d", shape, c.Skew, c.Seed)
	if p == nil {
		p = new(Pools)
	} else {
		keep = int(poolBytes)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, kept := range p.recent {
		if kept.key == key {
			return kept.pool, nil
		}
	}
	popularity, err := skew.New(c.Skew, shape, c.Seed)
	if err != nil {
		return nil, err
	}
	pool := step.NewPool(popularity, shape, c.Seed, keep)
	p.recent = append(p.recent[max(0, len(p.recent)+1-maxPools):], keyedPool{key, pool})
	return pool, nil
}

// A keptSide is what a side's runs have in common, whatever their load, replicas and batch limits.
type keptSide struct {
	key       string
	under     *calibration.Calibration // keeps alive the tables whose addresses are in the key
	placement *skew.Placement
	passes    step.Passes
}

// place gives a side its first placement, and the samples that earlier runs have costed on it.
func (p *Pools) place(d *deployment, s *side, promptShare float64) (err error) {
	if p == nil {
		s.placement, err = s.firstPlacement(d.popularity, promptShare)
		return err
	}
	l, profile := s.Plan.Layout, s.Profile
	l.Replicas, profile.MaxBatchedTokens, profile.MaxRunningRequests = 0, 0, 0
	key := fmt.Sprintf("%#v %#v %#v %#v %#v %#v %d", l, s.GPU, profile, s.Balance, d.Model, d.Skew, d.Seed)
	cal, t := d.calibration(), s.timer.Terms()
	key += fmt.Sprintf(" %p %p %v", cal.Kernels, cal.Collectives, []float64{t.ExpertFloor, t.ExpertMemory, t.ExpertCompute, t.LinkLatency, t.LinkTransfer})
	if d.popularity.Phased() || s.Balance.Counts != "" {
		key += fmt.Sprint(" ", promptShare)
	}
	kept := p.takeSide(key)
	if kept == nil {
		kept = &keptSide{key: key, under: cal}
		if kept.placement, err = s.firstPlacement(d.popularity, promptShare); err != nil {
			return err
		}
	}
	s.placement, s.passes = kept.placement, &kept.passes
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sides = append(slices.Delete(p.sides, 0, max(0, len(p.sides)+1-maxSides)), kept)
	return nil
}

// takeSide removes and returns the side that is kept under a key, if there is one.
func (p *Pools) takeSide(key string) (kept *keptSide) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.sides, func(k *keptSide) bool { return k.key == key }); i >= 0 {
		kept = p.sides[i]
		p.sides = slices.Delete(p.sides, i, i+1)
	}
	return kept
}
