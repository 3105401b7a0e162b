package kv

import (
	"math"

	"moesim/internal/memory"
	"moesim/workload"
)

// maxIdealSpans keeps an [Ideal] within some tens of megabytes in a run of any length.
// It then forgets the oldest, which is far beyond what any real tier would still hold.
const maxIdealSpans = 1 << 18

// unlimited returns a store of single tokens that never needs to evict.
func unlimited() *Store { return NewStore(memory.Space{Blocks: math.MaxInt / 2, BlockTokens: 1}) }

// An Ideal is one cache for a whole deployment, with no limit and no delay.
type Ideal struct{ store *Store }

// NewIdeal returns an empty one.
func NewIdeal() Ideal { return Ideal{unlimited()} }

// Serve returns how much of a request's prompt earlier requests have had, and adds the request.
func (i Ideal) Serve(r *workload.Request) (cached int) {
	if len(r.Prefix) == 0 {
		return 0
	}
	s := i.store
	_, cached = s.root.walk(r.Prefix, r.Input)
	s.put(r.Prefix, r.Input+r.Output, false)
	for s.nodes > maxIdealSpans {
		s.evictOldest(math.MaxInt)
	}
	return cached
}
