package scheduler

import "moesim/sim/internal/kv"

// Memory is the KV cache of one DP rank, as its requests use it.
type Memory struct {
	*kv.Cache
	// Parks says whether a request that loads some tokens from lower tiers waits for them outside the batch.
	Parks func(from kv.ByTier) bool

	reuses bool
}

// NewMemory wraps an empty cache. A model with no layer that keeps every token has no prefixes to reuse.
func NewMemory(cache *kv.Cache, prefixCaching bool) *Memory {
	return &Memory{Cache: cache, reuses: prefixCaching && !cache.Windowed}
}

// blocks returns what a request holds with the given tokens in its cache.
func (m *Memory) blocks(r *Request, tokens int) int { return m.BlocksFor(tokens, r.Input+r.Output) }

// resize makes a request hold the given blocks in all.
func (m *Memory) resize(r *Request, blocks int) {
	m.Take(blocks - r.held)
	r.held = blocks
}

// find returns what the tiers have of a request's prompt.
func (m *Memory) find(r *Request) kv.Hit { return m.Lookup(r.Prefix, r.Input) }

// admit gives a request that holds nothing the given blocks, of which those
// for its first tokens are held in common with others.
func (m *Memory) admit(r *Request, blocks, tokens int) {
	if !m.reuses {
		tokens = 0
	}
	m.Admit(&r.claim, r.Prefix, tokens, blocks)
	r.held = blocks
}

// share makes a request's cache reusable from what it has computed up to some tokens.
func (m *Memory) share(r *Request, tokens int) {
	if m.reuses && len(r.Prefix) > 0 {
		m.Compute(&r.claim, kv.Chunk{Prefix: r.Prefix, From: r.computed, To: tokens, Prompt: r.Input, Fork: r.fork, Resumed: r.resumed})
	}
}

// receive makes a prompt reusable that was computed elsewhere.
func (m *Memory) receive(r *Request) {
	if m.reuses {
		m.Share(&r.claim, r.Prefix, r.Input)
	}
}

// finish frees all that a request holds, and leaves its answer in the cache.
func (m *Memory) finish(r *Request) {
	if m.reuses {
		m.Finish(&r.claim, r.Prefix, min(r.computed, r.Input+r.Output-1))
	}
	m.Release(r)
}

// Release frees all that a request holds.
func (m *Memory) Release(r *Request) { m.hold(r).Release() }

// A Hold is the blocks that a prefilled request left behind, until its transfer ends.
type Hold struct {
	memory           *Memory
	claim            kv.Claim
	blocks, computed int
}

func (m *Memory) hold(r *Request) Hold {
	h := Hold{m, r.claim, r.held, r.computed}
	r.claim, r.held = kv.Claim{}, 0
	return h
}

// Detach separates a prefilled request from its blocks, so that another
// scheduler can take it.
func (m *Memory) Detach(r *Request) Hold {
	h := m.hold(r)
	r.computed = 0
	return h
}

// Release frees the blocks.
func (h Hold) Release() { h.memory.Store.Release(h.claim, h.blocks, h.computed) }
