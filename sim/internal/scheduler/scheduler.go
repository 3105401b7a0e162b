// Package scheduler batches the requests of one DP rank as a serving engine does.
//
// There is one [Scheduler]. What differs between engines is a setting of its [engine.Profile].
package scheduler

import (
	"cmp"
	"iter"
	"math"
	"time"

	"moesim/engine"
	"moesim/internal/block"
	"moesim/internal/gating"
)

// Stall is why waiting requests were left out of a step.
type Stall uint8

// The reasons.
const (
	NoStall Stall = iota
	StalledOnKV
	StalledOnSlots
	StalledOnBudget
	Stalls // the number of reasons
)

// A Scheduler forms the batches of one DP rank. Calls to [Scheduler.Schedule]
// and [Scheduler.Complete] alternate.
type Scheduler struct {
	// PrefillOnly makes a request leave once its prompt is computed. It then
	// keeps its blocks until the caller releases them.
	PrefillOnly bool
	// Holding keeps queued requests from interrupting the decoders, until other ranks can start prompts too.
	Holding bool
	// Stall says what has held back the queue, since the caller last cleared it.
	Stall Stall
	// Preemptions counts the times that a request lost its blocks.
	Preemptions int64

	profile *engine.Profile
	memory  *Memory

	waiting  queue
	prompts  []*Request // running requests that have yet to finish their prompts, in order of admission
	decoders decoders
	incoming list // prompts computed elsewhere, waiting for blocks
	inFlight list // those being transferred
	arrived  list // those that can start decoding
	loading  list // parked, while their cached tokens come from lower tiers
	loaded   list // those that can go on with their prompts

	chunks        []chunk  // the prompts in the current step
	decoding      bool     // whether the decoders are in it
	preempting    bool     // whether it took a request's blocks
	held          bool     // whether only Holding kept a request out of it
	lastStall     Stall    // the lack of slots or blocks that last left a queue
	fresh         []ticket // decoders yet to make their first step
	lastToken     time.Duration
	newTokenRatio float64 // see AdmitExpected

	listed     []*Request // see running
	admissions int64      // so far
	lastRank   int        // no running request has a greater [engine.Profile.Rank]
}

type chunk struct {
	r      *Request
	tokens int
}

// NewScheduler returns an idle scheduler. Those of a pipeline's micro-batches
// share one memory.
func NewScheduler(p *engine.Profile, memory *Memory, spans []block.Span, startsBefore func(a, b *Request) bool) *Scheduler {
	s := &Scheduler{profile: p, memory: memory, newTokenRatio: initialNewTokenRatio, lastRank: math.MinInt}
	s.decoders.spans, s.waiting.jumped.before = spans, startsBefore
	if p.Admission != engine.AdmitFull && !memory.Windowed {
		s.decoders.phases = make([]int, memory.BlockTokens)
	}
	return s
}

// Memory returns the scheduler's KV cache.
func (s *Scheduler) Memory() *Memory { return s.memory }

// Running returns the requests that have started and not finished.
func (s *Scheduler) Running() int { return s.decoders.len + len(s.prompts) }

// Add queues a request, which it can see from its Ready time on.
func (s *Scheduler) Add(r *Request) { s.waiting.add(r) }

// CouldStart reports whether the request at the head of the queue is ready by a time, and has a slot and blocks.
func (s *Scheduler) CouldStart(by time.Duration) bool {
	r := s.head()
	return r != nil && r.Ready <= by && s.freeSlot() && s.fits(r, s.memory.find(r).Paid)
}

func (s *Scheduler) head() *Request { return cmp.Or(s.waiting.first(), s.waiting.coming.oldest) }

// NextReady returns when the request at the head of the queue becomes visible.
func (s *Scheduler) NextReady() (time.Duration, bool) {
	r := s.head()
	if r == nil {
		return 0, false
	}
	return r.Ready, true
}

// Schedule forms the step that starts now, from the running requests and
// those that were ready by the cutoff. The batch is empty if nothing can run.
func (s *Scheduler) Schedule(now, cutoff time.Duration, b *block.Batch, out *Outcome) {
	*b = block.Batch{Width: 1 + s.profile.DraftTokens}
	s.chunks, s.decoding, s.held = s.chunks[:0], false, false
	s.startArrived(now, out)
	budget, before := s.profile.MaxBatchedTokens, s.Preemptions
	if s.profile.Order == engine.Mixed {
		s.scheduleDecodes(b)
		budget -= b.Tokens()
	}
	budget = s.continuePrompts(budget, b)
	budget = s.resumeLoaded(budget, b)
	if s.Preemptions == before && !s.waiting.empty() {
		s.admit(now, cutoff, budget, b, out)
		if s.Stall == StalledOnSlots || s.Stall == StalledOnKV || s.waiting.first() == nil {
			s.lastStall = s.Stall
		}
	}
	if s.profile.Order == engine.PrefillFirst && b.Chunks == 0 {
		s.scheduleDecodes(b)
	}
	s.preempting = s.Preemptions > before
}

// scheduleDecodes finds blocks for every decoder's next tokens, preempting
// requests until the rest fit.
func (s *Scheduler) scheduleDecodes(b *block.Batch) {
	d := &s.decoders
	for target := d.clock + int64(b.Width); d.len > 0; {
		if growth := d.growth(target); growth <= s.memory.Free() {
			s.growDecoders(target, growth, 1)
			d.describe(b)
			s.decoding = true
			return
		}
		s.preemptForBlocks(b)
	}
}

// growDecoders takes the blocks with which some steps bring every decoder to the given clock.
func (s *Scheduler) growDecoders(target int64, blocks, steps int) {
	s.memory.Take(blocks)
	s.decoders.allocated = target
	for ; steps > 0 && s.newTokenRatio > minNewTokenRatio; steps-- {
		s.newTokenRatio = max(s.newTokenRatio-newTokenRatioDecay, minNewTokenRatio)
	}
}

// continuePrompts gives each prompt that is under way its next chunk, and returns the budget that is left.
func (s *Scheduler) continuePrompts(budget int, b *block.Batch) int {
	for !s.growPrompts(budget) {
		s.preemptForBlocks(b)
	}
	for _, r := range s.prompts {
		if tokens := s.chunkTokens(r.known()-r.computed, budget); tokens > 0 {
			s.addChunk(r, tokens, b)
			budget -= tokens
		}
	}
	return budget
}

// growPrompts takes the blocks for the next chunks, and reports whether there were enough.
func (s *Scheduler) growPrompts(budget int) bool {
	for _, r := range s.prompts {
		tokens := s.chunkTokens(r.known()-r.computed, budget)
		if tokens <= 0 {
			break
		}
		blocks := s.blocksFor(r, r.computed+tokens)
		if blocks-r.held > s.memory.Free() {
			return false
		}
		s.memory.resize(r, blocks)
		budget -= tokens
	}
	return true
}

// chunkTokens returns how many of a prompt's remaining tokens one step computes.
func (s *Scheduler) chunkTokens(remaining, budget int) int {
	return min(remaining, budget, cmp.Or(s.profile.LongPrefillTokens, budget))
}

func (s *Scheduler) addChunk(r *Request, tokens int, b *block.Batch) {
	b.AddChunk(s.decoders.spans, r.computed, tokens)
	s.chunks = append(s.chunks, chunk{r, tokens})
	s.memory.share(r, r.computed+tokens)
}

func (s *Scheduler) startDecoding(r *Request) {
	d := &s.decoders
	if d.len == 0 {
		d.allocated = d.clock
	}
	d.add(r)
	s.memory.resize(r, s.decoderBlocks(r))
	s.fresh = append(s.fresh, ticket{r, r.ticket})
}

func (s *Scheduler) stopDecoding(r *Request) {
	r.held = s.decoderBlocks(r)
	before := r.computed
	s.decoders.take(r)
	if r.computed > before {
		r.lastToken = s.lastToken
	}
}

// decoderBlocks returns what a decoder holds, which its held field lags behind.
func (s *Scheduler) decoderBlocks(r *Request) int {
	if s.decoders.phases == nil {
		return r.held
	}
	return s.memory.blocks(r, int(s.decoders.allocated+r.offset))
}

// Runs lists the tokens of the current step, request by request.
func (s *Scheduler) Runs() iter.Seq[gating.Run] {
	return func(yield func(gating.Run) bool) {
		for r := s.decoders.oldest; r != nil && s.decoding; r = r.newer {
			if !yield(gating.Run{Request: r.ID, Position: int(s.decoders.clock + r.offset), Tokens: 1 + s.profile.DraftTokens}) {
				return
			}
		}
		for _, c := range s.chunks {
			if !yield(gating.Run{Request: c.r.ID, Position: c.r.computed, Tokens: c.tokens, Prefill: true}) {
				return
			}
		}
	}
}

// Abandon removes every request, as a crash does, and appends them to lost.
func (s *Scheduler) Abandon(lost []*Request) []*Request {
	first := len(lost)
	lost, s.prompts = append(lost, s.prompts...), s.prompts[:0]
	s.chunks, s.decoding, s.fresh = s.chunks[:0], false, s.fresh[:0]
	for r := s.decoders.newest; r != nil; r = s.decoders.newest {
		s.stopDecoding(r)
		lost = append(lost, r)
	}
	for _, l := range []*list{&s.arrived, &s.inFlight, &s.incoming, &s.loaded, &s.loading} {
		for r := l.oldest; r != nil; r = l.oldest {
			l.remove(r)
			lost = append(lost, r)
		}
	}
	s.waiting.see(math.MaxInt64)
	for r := s.waiting.first(); r != nil; r = s.waiting.first() {
		s.waiting.take(r)
		lost = append(lost, r)
	}
	for _, r := range lost[first:] {
		s.memory.Release(r)
	}
	s.memory.Forget()
	return lost
}
