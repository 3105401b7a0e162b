package scheduler

import (
	"time"

	"moesim/internal/block"
	"moesim/sim/internal/kv"
	"moesim/workload"
)

// A Request is a request inside an engine.
type Request struct {
	workload.Request
	ID int64

	Ready      time.Duration // when the scheduler can first see it
	Started    time.Duration // when it was first scheduled
	FirstToken time.Duration
	Cached     int       // prompt tokens that the prefix cache served
	CachedIn   kv.ByTier // the same, by tier
	Resident   int       // prompt tokens that a decode side had already, and did not pull
	Preempted  int       // times that it lost its blocks

	// The caller's notes. The scheduler does not read these.
	Target  int32
	Retries int32
	Ideal   int // prompt tokens that an unlimited cache would serve

	// ticket changes whenever the request stops decoding, which voids the
	// entries that it left in the decoders' queues.
	ticket    uint32
	started   bool
	admitted  int64         // its place among its scheduler's admissions
	generated int           // tokens emitted, as of when it last began or stopped decoding
	computed  int           // tokens in its KV cache, likewise
	offset    int64         // while decoding, computed is the decoders' clock plus this
	lastToken time.Duration // when it last emitted, until its first decode step

	spanStart [block.MaxSpans]int64 // the clock at which each span was empty, while it grows
	spanFull  [block.MaxSpans]bool

	held          int      // blocks, shared ones included
	claim         kv.Claim // those of them that it holds in common
	fork, resumed int      // see [kv.Chunk]

	older, newer *Request // neighbours in the one list that holds it
}

// Reset prepares a new or finished request to carry w.
func (r *Request) Reset(id int64, w workload.Request) {
	*r = Request{Request: w, ID: id, ticket: r.ticket + 1}
}

// Generated returns the tokens that a request outside any scheduler had emitted.
func (r *Request) Generated() int { return r.generated }

// known returns the tokens that must be computed before the next can be sampled.
func (r *Request) known() int { return r.Input + r.generated }

// A list holds requests in order, and removes any of them in constant time.
type list struct {
	oldest, newest *Request
	len            int
}

func (l *list) insert(r, older, newer *Request) {
	r.older, r.newer = older, newer
	*l.after(older), *l.before(newer) = r, r
	l.len++
}

func (l *list) pushBack(r *Request)  { l.insert(r, l.newest, nil) }
func (l *list) pushFront(r *Request) { l.insert(r, nil, l.oldest) }

func (l *list) remove(r *Request) {
	*l.after(r.older), *l.before(r.newer) = r.newer, r.older
	r.older, r.newer = nil, nil
	l.len--
}

// after returns the link to whatever follows r, or to the first if r is nil.
func (l *list) after(r *Request) **Request {
	if r == nil {
		return &l.oldest
	}
	return &r.newer
}

// before returns the link to whatever precedes r, or to the last if r is nil.
func (l *list) before(r *Request) **Request {
	if r == nil {
		return &l.newest
	}
	return &r.older
}
