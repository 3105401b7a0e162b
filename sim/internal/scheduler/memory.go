package scheduler

import (
	"slices"

	"moesim/internal/memory"
	"moesim/workload"
)

// Memory is the KV cache of one DP rank: blocks that requests hold, and
// prompt segments that they share. A segment that nobody holds counts as free,
// and stays reusable until its space is needed, least recently used first.
type Memory struct {
	memory.Space
	used     int
	segments map[workload.Span]*segment // nil without prefix caching
	idle     segment                    // the head of a ring, oldest first
	idleSize int
}

type segment struct {
	hash       workload.Span
	blocks     int
	holders    int
	prev, next *segment
}

// NewMemory returns an empty cache.
func NewMemory(space memory.Space, prefixCaching bool) *Memory {
	m := &Memory{Space: space}
	m.idle.prev, m.idle.next = &m.idle, &m.idle
	if prefixCaching && !space.Windowed {
		m.segments = map[workload.Span]*segment{}
	}
	return m
}

// blocks returns what a request holds with the given tokens in its cache.
func (m *Memory) blocks(r *Request, tokens int) int { return m.BlocksFor(tokens, r.Input+r.Output) }

// Used returns the blocks that requests hold.
func (m *Memory) Used() int { return m.used }

func (m *Memory) free() int { return m.Blocks - m.used }

// take accounts for n more blocks, which must be free.
func (m *Memory) take(n int) {
	m.used += n
	m.evictTo(m.free())
}

func (m *Memory) evictTo(idleBlocks int) {
	for m.idleSize > idleBlocks {
		oldest := m.idle.next
		m.unlink(oldest)
		delete(m.segments, oldest.hash)
	}
}

func (m *Memory) unlink(s *segment) {
	s.prev.next, s.next.prev = s.next, s.prev
	m.idleSize -= s.blocks
}

// resize makes a request hold the given blocks in all.
func (m *Memory) resize(r *Request, blocks int) {
	m.take(blocks - r.held)
	r.held = blocks
}

// whole returns the hashes of the segments that lie wholly within a prompt's first tokens.
func whole(r *workload.Request, tokens int) workload.Prefix {
	n := len(r.Prefix)
	for n > 0 && r.Prefix[n-1].End > min(tokens, r.Input) {
		n--
	}
	return r.Prefix[:n]
}

// Match returns how many of a prompt's leading tokens need not be computed.
func (m *Memory) Match(r *workload.Request) int {
	found, _ := m.find(r)
	return m.reusable(r, found)
}

// find returns how many of a prompt's leading tokens the cache holds, and how
// many of their blocks running requests have already paid for.
func (m *Memory) find(r *workload.Request) (tokens, paidBlocks int) {
	for _, hash := range whole(r, r.Input) {
		s := m.segments[hash]
		if s == nil {
			break
		}
		tokens = hash.End
		if s.holders > 0 {
			paidBlocks += s.blocks
		}
	}
	return tokens, paidBlocks
}

// reusable cuts the tokens found down to whole blocks. The last token is
// always computed, since its output is needed.
func (m *Memory) reusable(r *workload.Request, found int) int {
	return min(found, r.Input-1) / m.BlockTokens * m.BlockTokens
}

// share makes a request hold the segments within its first tokens in common
// with others. Blocks that it held alone become the segment's.
func (m *Memory) share(r *Request, tokens int) {
	if m.segments == nil {
		return
	}
	hashes := whole(&r.Request, tokens)
	for ; r.sharedSegments < len(hashes); r.sharedSegments++ {
		hash := hashes[r.sharedSegments]
		s := m.segments[hash]
		switch {
		case s == nil:
			s = &segment{hash: hash, blocks: hash.End/m.BlockTokens - r.sharedBlocks}
			m.segments[hash] = s
		case s.holders == 0:
			m.unlink(s)
		default:
			m.used -= s.blocks
		}
		s.holders++
		r.sharedBlocks += s.blocks
	}
}

// admit gives a request that holds nothing the given blocks, of which those
// for its first cached tokens come from the cache.
func (m *Memory) admit(r *Request, blocks, cached int) {
	m.used += blocks
	r.held = blocks
	m.share(r, cached)
	m.evictTo(m.free())
}

// Release frees all that a request holds.
func (m *Memory) Release(r *Request) {
	m.release(r.held-r.sharedBlocks, r.Prefix[:r.sharedSegments])
	r.held, r.sharedSegments, r.sharedBlocks = 0, 0, 0
}

// release frees a holder's own blocks and its share of some segments. The last
// segment goes idle first, so that a prefix outlives what follows it.
func (m *Memory) release(own int, shared workload.Prefix) {
	m.used -= own
	for _, hash := range slices.Backward(shared) {
		s := m.segments[hash]
		s.holders--
		if s.holders == 0 {
			s.prev, s.next = m.idle.prev, &m.idle
			s.prev.next, s.next.prev = s, s
			m.idleSize += s.blocks
			m.used -= s.blocks
		}
	}
}

// Forget drops the segments that nobody holds, as a restart does.
func (m *Memory) Forget() { m.evictTo(0) }
