package sim

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"moesim/input"
	"moesim/internal/calibration"
	"moesim/internal/gating"
	"moesim/sim/internal/step"
	"moesim/skew"
	"moesim/units"
	"moesim/workload"
)

// A [Pools] usually keeps this many pools, each of at most this size.
const (
	usualPools = 6
	poolBytes  = 32 * units.MiB
	// It also keeps the costed samples of this many sides, and this many placements.
	maxSides, maxPlacements = 256, 64
)

// Pools lets the runs of a sweep share routed samples and generated sessions, which
// makes them faster and leaves their results as they are. The zero value is
// ready, and is safe for concurrent use.
type Pools struct {
	// Keep is how many models, skews or seeds it keeps samples for, at up to 32 MiB each. 0 is six.
	Keep int

	mu     sync.Mutex
	recent []keyedPool // oldest first
	sides  []*keptSide // least recently used first

	placements map[string]*skew.Placement // many layouts and GPUs have the same
	capacities sync.Map                   // of keptCapacity
	sessions   workload.Drawn
}

type keyedPool struct {
	key  string
	pool *step.Pool
}

func poolKey(c *Config) string { return fmt.Sprintf("%#v %#v %d", c.skewShape(), c.Skew, c.Seed) }

// pool returns the pool for a configuration's model, skew and seed. Without
// Pools, it is a new one, which keeps samples only if later epochs can use them.
func (p *Pools) pool(c *Config) (*step.Pool, error) {
	if c.Recordings.Lacks(c.Skew) {
		return nil, input.Unread("skew.file")
	}
	shape, key, keep := c.skewShape(), poolKey(c), 0
	if p != nil || c.Skew.Drift > 0 {
		keep = int(poolBytes)
	}
	if p == nil {
		p = new(Pools)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, kept := range p.recent {
		if kept.key == key {
			return kept.pool, nil
		}
	}
	popularity, err := gating.New(c.Skew, c.Recordings, shape, c.Seed)
	if err != nil {
		return nil, err
	}
	pool := step.NewPool(popularity, shape, c.Seed, keep)
	p.recent = append(p.recent[max(0, len(p.recent)+1-cmp.Or(p.Keep, usualPools)):], keyedPool{key, pool})
	return pool, nil
}

// A keptSide is what the runs of sides with the same experts, kernels and all-to-all have in common.
type keptSide struct {
	key    string
	under  Config // keeps alive whatever has its address in the key
	passes step.Passes
}

// place gives a side its first placement, and the samples that earlier runs have costed on it.
func (p *Pools) place(d *deployment, s *side, promptShare float64) (err error) {
	if p == nil || d.Policies.Balancer != nil {
		s.placement, err = d.firstPlacement(s, promptShare)
		return err
	}
	if !d.popularity.Phased() && s.Balance.Counts == "" {
		promptShare = 0 // it makes no difference
	}
	groups, nodes := s.Balance.hierarchy(s.Plan)
	key := fmt.Sprintf("%s %#v %v %v", poolKey(d.Config), d.startingBalance(s), promptShare, []int{s.Plan.Slots, s.Plan.EP, groups, nodes})
	s.placement, err = p.placement(key, func() (*skew.Placement, error) { return d.firstPlacement(s, promptShare) })
	if err != nil {
		return err
	}
	key += s.timer.PassKey()
	kept := p.takeSide(key)
	if kept == nil {
		kept = &keptSide{key: key, under: *d.Config}
	}
	s.passes = &kept.passes
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sides = append(slices.Delete(p.sides, 0, max(0, len(p.sides)+1-maxSides)), kept)
	return nil
}

// placement returns a side's first placement, which is worked out once for all sides that are alike.
func (p *Pools) placement(key string, place func() (*skew.Placement, error)) (_ *skew.Placement, err error) {
	p.mu.Lock()
	placement := p.placements[key]
	p.mu.Unlock()
	if placement != nil {
		return placement, nil
	}
	placement, err = place()
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.placements == nil || len(p.placements) == maxPlacements {
		p.placements = map[string]*skew.Placement{}
	}
	p.placements[key] = placement
	return placement, nil
}

// A keptCapacity is the result of a probe, which runs at other rates can use.
type keptCapacity struct {
	under        *calibration.Calibration // keeps alive the address that is in the key
	requestsPerS float64
}

func (p *Pools) capacity(c Config, probe func() (float64, error)) (float64, error) {
	if p == nil || c.Policies.custom() {
		return probe()
	}
	keyed := c
	keyed.Prefill, keyed.Calibration, keyed.Pools = nil, nil, nil
	key := fmt.Sprintf("%#v %#v %p", keyed, c.Prefill, c.Calibration)
	if kept, ok := p.capacities.Load(key); ok {
		return kept.(keptCapacity).requestsPerS, nil
	}
	found, err := probe()
	if err == nil {
		p.capacities.Store(key, keptCapacity{c.Calibration, found})
	}
	return found, err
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
