// Package kv keeps track of KV caches: which prefixes each tier of memory holds, and what it evicts.
//
// A [Store] is one tier, and a [Cache] is the tiers that one DP rank can reach. They behave as a
// table of hashed blocks would, but keep spans of tokens, so that a long context costs no more than a short one.
package kv

import (
	"slices"

	"moesim/internal/memory"
	"moesim/workload"
)

// A Store is a fixed number of blocks. Requests hold some, alone or in common. What
// nobody holds counts as free, and stays reusable until its space is needed. Eviction
// takes the least recently used first, and the end of a prefix before its start.
type Store struct {
	memory.Space
	// Added and Evicted count the reusable blocks that have come and gone.
	Added, Evicted int64

	used, idleBlocks int
	nodes            int
	root             node
	idle             node // the head of a ring, oldest first

	// onEvict, if set, hears of a prefix's first tokens before the last of them, or the state after them, is evicted.
	onEvict func(p workload.Prefix, tokens int, state bool)
	journal *journal // nil unless a router watches the store
}

// NewStore returns an empty store.
func NewStore(space memory.Space) *Store {
	s := &Store{Space: space}
	s.idle.older, s.idle.newer = &s.idle, &s.idle
	return s
}

// Used returns the blocks that requests hold.
func (s *Store) Used() int { return s.used }

// Free returns the blocks that no request holds.
func (s *Store) Free() int { return s.Blocks - s.used }

// Filled returns the blocks that are held or not yet evicted.
func (s *Store) Filled() int { return s.used + s.idleBlocks }

// Take gives a request some more blocks of its own, which must be free.
func (s *Store) Take(blocks int) {
	s.used += blocks
	if s.idleBlocks > s.Free() {
		s.evictTo(s.Free())
	}
}

// whole cuts a prefix's first tokens down to the whole blocks that it names.
func (s *Store) whole(p workload.Prefix, tokens int) int {
	if len(p) == 0 {
		return 0
	}
	return min(tokens, p[len(p)-1].End) / s.BlockTokens * s.BlockTokens
}

// A Match is what a store has of a prefix, in whole blocks.
type Match struct {
	Tokens int
	// Resume is how many of them need not be computed. A recurrent model can go on only from a saved state.
	Resume int
	// Paid is how many of their blocks requests already hold.
	Paid int
}

// Find looks for a prefix's first tokens.
func (s *Store) Find(p workload.Prefix, tokens int) Match {
	last, at := s.root.walk(p, tokens)
	if at < s.BlockTokens {
		return Match{}
	}
	m := Match{Tokens: at / s.BlockTokens * s.BlockTokens}
	held := last
	for held != &s.root && held.holders == 0 {
		held = held.parent
	}
	m.Paid, m.Resume = min(held.end, at)/s.BlockTokens, m.Tokens
	if s.Recurrent {
		for last != &s.root && (last.state == nil || last.end > at) {
			last = last.parent
		}
		m.Resume = last.end
	}
	return m
}

// A Claim is the leading blocks that one request holds in common with others. The zero value has none.
type Claim struct{ last *node }

func (c Claim) tokens() int {
	if c.last == nil {
		return 0
	}
	return c.last.end
}

// Blocks returns how many blocks it has.
func (c Claim) Blocks(s *Store) int { return c.tokens() / s.BlockTokens }

// Admit gives a request that holds nothing some blocks, and shares those of its first tokens.
// Sharing comes first, so that what it finds is not evicted to make room for it.
func (s *Store) Admit(c *Claim, p workload.Prefix, tokens, blocks int) {
	s.used += blocks
	s.Share(c, p, tokens)
	s.Take(0)
}

// Share extends a claim over a prefix's first tokens, whose blocks the request has held alone.
// They become reusable, or are freed if another request holds the same.
func (s *Store) Share(c *Claim, p workload.Prefix, tokens int) {
	at, tokens := c.tokens(), s.whole(p, tokens)
	if tokens <= at {
		return
	}
	n, known := c.last, tokens
	if n == nil {
		n = &s.root
	}
	i, _ := slices.BinarySearchFunc(p, at+1, func(span workload.Span, end int) int { return span.End - end })
	for ; at < tokens; at = n.end {
		for p[i].End <= at {
			i++
		}
		id, end := p[i].ID, min(p[i].End, tokens)
		if next := n.child(id); next != nil {
			n = s.hold(s.cut(next, end))
		} else {
			n, known = s.grow(n, p, id, end), min(known, at)
		}
	}
	c.last = n
	s.journal.note(p, known, tokens, true)
}

func (s *Store) hold(n *node) *node {
	if n.holders == 0 {
		n.unlink()
		s.idleBlocks -= n.blocks
	} else {
		s.used -= n.blocks
	}
	n.holders++
	return n
}

// grow adds tokens after a node that the caller holds, and returns the node that has them.
func (s *Store) grow(n *node, p workload.Prefix, id uint64, end int) *node {
	blocks := end/s.BlockTokens - n.end/s.BlockTokens
	s.Added += int64(blocks)
	if n.holders == 1 && n.id == id && n.state == nil && n.children() == 0 {
		n.end, n.blocks, n.prefix = end, n.blocks+blocks, p
		return n
	}
	child := &node{id: id, start: n.end, end: end, blocks: blocks, holders: 1, prefix: p}
	n.adopt(child)
	s.nodes++
	return child
}

// cut returns the part of a node up to a position. The rest keeps its identity, for the claims that end with it.
func (s *Store) cut(n *node, at int) *node {
	if at >= n.end {
		return n
	}
	head := &node{id: n.id, start: n.start, end: at, holders: n.holders, prefix: n.prefix}
	head.blocks = at/s.BlockTokens - n.start/s.BlockTokens
	n.parent.adopt(head)
	head.adopt(n)
	n.start, n.blocks = at, n.blocks-head.blocks
	if n.holders == 0 {
		head.follow(n)
	}
	s.nodes++
	return head
}

// Release frees a request's blocks, which include its claim's. Those of its computed
// tokens that nobody can ask for again still wait their turn to be evicted, as in the engines.
func (s *Store) Release(c Claim, blocks, computed int) {
	shared := c.Blocks(s)
	s.used -= blocks - shared
	s.fill(min(computed/s.BlockTokens, blocks) - shared)
	for n := c.last; n != nil && n != &s.root; n = n.parent {
		n.holders--
		if n.holders > 0 {
			continue
		}
		s.absorb(n)
		s.used -= n.blocks
		s.rest(n)
	}
}

// absorb joins to a node those above it that would rest beside it, which keeps a growing context to one node.
func (s *Store) absorb(n *node) {
	for up := n.parent; up.holders == 1 && up.id == n.id && up.state == nil && up.children() == 1; up = n.parent {
		n.start, n.blocks = up.start, n.blocks+up.blocks
		up.parent.adopt(n)
		s.nodes--
	}
}

// rest makes an entry the most recently used of those that can be evicted.
func (s *Store) rest(n *node) {
	n.follow(s.idle.older)
	n.handedOn = false
	s.idleBlocks += n.blocks
}

// fill adds blocks that are of no use. With nothing older to push out, they are as good as empty.
func (s *Store) fill(blocks int) {
	switch newest := s.idle.older; {
	case blocks <= 0 || s.idleBlocks == 0:
	case newest.parent == nil:
		newest.blocks += blocks
		s.idleBlocks += blocks
	default:
		s.rest(&node{blocks: blocks})
	}
}

// saveState keeps a hybrid model's states and windows after some whole blocks, which the caller holds.
func (s *Store) saveState(p workload.Prefix, tokens int) {
	n, _ := s.root.walk(p, tokens)
	n = s.cut(n, tokens)
	if n.state == nil {
		n.state = &node{parent: n, blocks: s.Saved(tokens)}
		s.Added += int64(n.state.blocks)
	} else {
		n.state.unlink()
		s.idleBlocks -= n.state.blocks
	}
	s.rest(n.state)
	s.Take(0)
}

// put makes a prefix's first tokens the most recently used, as far as they fit, with the state after them if
// that is asked for. It returns the blocks that the store did not have.
func (s *Store) put(p workload.Prefix, tokens int, state bool) (added int) {
	before, fitting := s.Added, s.whole(p, min(tokens, s.Blocks*s.BlockTokens))
	var c Claim
	s.Admit(&c, p, fitting, fitting/s.BlockTokens)
	if state && fitting == tokens && tokens > 0 {
		s.saveState(p, tokens)
	}
	s.Release(c, fitting/s.BlockTokens, 0)
	return int(s.Added - before)
}
