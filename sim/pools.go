package sim

import (
	"fmt"
	"sync"

	"moesim/sim/step"
	"moesim/skew"
	"moesim/units"
)

// A [Pools] keeps this many pools, each of at most this size.
const (
	maxPools  = 6
	poolBytes = 48 * units.MiB
)

// Pools lets the runs of a sweep share routed samples and recordings, which
// makes them faster and leaves their results as they are. The zero value is
// ready, and is safe for concurrent use.
type Pools struct {
	mu     sync.Mutex
	recent []keyedPool // oldest first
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
