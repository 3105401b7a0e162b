package scheduler

import (
	"cmp"
	"math"
	"slices"

	"moesim/engine"
	"moesim/internal/block"
)

func (s *Scheduler) rank(r *Request) int { return s.profile.Rank(r.Priority) }

func (s *Scheduler) countAdmission(r *Request) {
	s.admissions++
	r.admitted, s.lastRank = s.admissions, max(s.lastRank, s.rank(r))
}

func remove(requests []*Request, r *Request) []*Request {
	i := slices.Index(requests, r)
	return slices.Delete(requests, i, i+1)
}

// preemptForBlocks preempts one running request, because the others have run out of blocks.
func (s *Scheduler) preemptForBlocks(b *block.Batch) {
	s.preempt(s.victim(), b)
	s.Stall, s.newTokenRatio = StalledOnKV, initialNewTokenRatio
}

// victim returns the running request of the last priority or, among equals, the newest.
func (s *Scheduler) victim() *Request {
	if s.profile.SchedulingPolicy != engine.ByPriority && s.profile.LongPrefillTokens == 0 { // nothing overtakes
		if n := len(s.prompts); n > 0 {
			return s.prompts[n-1]
		}
		return s.decoders.newest
	}
	return slices.MaxFunc(s.running(), s.yieldOrder)
}

// running lists the running requests, in storage that the next call reuses.
func (s *Scheduler) running() []*Request {
	s.listed = append(s.listed[:0], s.prompts...)
	for r := s.decoders.oldest; r != nil; r = r.newer {
		s.listed = append(s.listed, r)
	}
	return s.listed
}

// yieldOrder puts last the request that is preempted first.
func (s *Scheduler) yieldOrder(a, b *Request) int {
	if s.profile.SchedulingPolicy != engine.ByPriority {
		return cmp.Compare(a.admitted, b.admitted)
	}
	return cmp.Or(cmp.Compare(s.rank(a), s.rank(b)), cmp.Compare(a.Ready, b.Ready), cmp.Compare(a.admitted, b.admitted))
}

// preempt takes all blocks from a running request that has no chunk in the batch.
// It will compute its prompt and its output so far again.
func (s *Scheduler) preempt(r *Request, b *block.Batch) {
	if slices.Contains(s.prompts, r) {
		s.prompts = remove(s.prompts, r)
	} else {
		s.stopDecoding(r)
	}
	if s.decoding {
		s.decoders.describe(b)
		s.decoding = s.decoders.len > 0
	}
	s.memory.Release(r)
	r.computed = 0
	r.Preempted++
	s.Preemptions++
	if s.profile.SchedulingPolicy == engine.ByPriority {
		s.waiting.rejoin(r)
	} else {
		s.waiting.preempted.pushFront(r)
	}
}

// displaceFor preempts decoders for a waiting request that lacks a slot or blocks, as SGLang does. Only
// those yield whose priority is behind its own by more than the margin, and only if their blocks would be enough.
func (s *Scheduler) displaceFor(r *Request, b *block.Batch) {
	safe := s.rank(r) + s.profile.PriorityMargin
	if !s.profile.PriorityPreemption || s.lastRank <= safe {
		return
	}
	stall := s.Stall
	defer func() { s.Stall = stall }() // the admission that follows says what holds the request back
	if s.couldStart(r, 0) {
		return
	}
	running := s.running()
	s.lastRank = math.MinInt
	for _, other := range running {
		s.lastRank = max(s.lastRank, s.rank(other))
	}
	yielding := slices.DeleteFunc(running[len(s.prompts):], func(other *Request) bool { return s.rank(other) <= safe })
	freed := 0
	for _, other := range yielding {
		freed += s.decoderBlocks(other) - other.claim.Blocks(s.memory.Store)
	}
	if !s.couldStart(r, freed) {
		return
	}
	slices.SortFunc(yielding, s.yieldOrder)
	for i := len(yielding) - 1; i >= 0 && !s.couldStart(r, 0); i-- {
		s.preempt(yielding[i], b)
	}
}

// couldStart reports whether a request would have a slot and blocks, once requests that hold some blocks had gone.
func (s *Scheduler) couldStart(r *Request, freed int) bool {
	paid := s.memory.find(r).Paid
	return (freed > 0 || s.hasSlot()) && s.hasRoom(r, paid+freed)
}
