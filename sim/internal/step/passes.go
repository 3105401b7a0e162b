package step

import (
	"fmt"
	"sync"
)

// Passes keeps the samples of one pool as one layout has costed them, for runs
// that differ only in their load. The zero value is ready, and is safe for concurrent use.
type Passes struct{ known sync.Map }

type passKey struct {
	sampleKey
	mode   mode
	stride int
}

// get returns a pass for the caller to number, making it if need be. Its slices are shared.
func (p *Passes) get(key passKey, build func() *pass) *pass {
	known, ok := p.known.Load(key)
	if !ok {
		known, _ = p.known.LoadOrStore(key, build())
	}
	return new(*known.(*pass))
}

// PassKey is the same for layouts whose passes are, given the same pool, placement and balancing.
// It is made of resolved kernels, so it follows every setting and term that acts on them, and no other.
func (t *Timer) PassKey() string {
	key := fmt.Append(nil, t.expertKernel, t.device.FusedShared, t.plan.EP, t.plan.Slots, " ", t.dispatch(), t.profile.Waterfill)
	for _, s := range t.plan.Stages {
		key = fmt.Append(key, " ", s.MoE)
	}
	for i := 0; i < len(t.exchanges) && t.allToAll(); i++ {
		x := &t.exchanges[i]
		key = fmt.Append(key, " ", x.Identity(), " ", x.remote, t.plan.AttentionRanks())
	}
	return string(key)
}
