package scheduler

import (
	"time"

	"moesim/engine"
	"moesim/internal/block"
	"moesim/sim/internal/kv"
)

// SGLang expects running requests to use only a share of their remaining output, its
// new_token_ratio, which decays while nothing is preempted. The values are its defaults
// (srt/environ.py and managers/schedule_policy.py).
const (
	initialNewTokenRatio = 0.7
	minNewTokenRatio     = 0.14 * initialNewTokenRatio
	newTokenRatioDecay   = (initialNewTokenRatio - minNewTokenRatio) / 600
	clipMaxNewTokens     = 4096 // the most output that it reckons with for one request
)

// Accepts reports whether a request could run with the rank to itself. If
// computed is set, its prompt arrives from elsewhere.
func (s *Scheduler) Accepts(r *Request, computed bool) bool {
	if !computed && !s.profile.ChunkedPrefill && r.Input > s.profile.MaxBatchedTokens {
		return false
	}
	return s.memory.blocks(r, s.finalTokens(r)) <= s.memory.Blocks
}

// finalTokens returns the most that a request will hold here.
func (s *Scheduler) finalTokens(r *Request) int {
	if s.PrefillOnly {
		return r.Input + s.profile.DraftTokens
	}
	return r.Input + r.Output - 1 + s.profile.DraftTokens
}

// blocksFor returns what a request must hold to compute its first tokens, with room for drafts.
func (s *Scheduler) blocksFor(r *Request, tokens int) int {
	if s.profile.Admission == engine.AdmitFull {
		return s.memory.blocks(r, s.finalTokens(r))
	}
	return s.memory.blocks(r, tokens+s.profile.DraftTokens)
}

// fits applies the admission rule. Of the request's blocks, paid are
// already held by others.
func (s *Scheduler) fits(r *Request, paid int) bool {
	need := s.blocksFor(r, r.known())
	if s.profile.Admission == engine.AdmitExpected && s.memory.Used() > 0 && !s.PrefillOnly && !s.memory.Windowed {
		running := min(s.decoders.remaining(), int64(s.decoders.len)*clipMaxNewTokens)
		starting := (1 + len(s.prompts) + s.inFlight.len + s.arrived.len) * min(r.Output-r.generated, clipMaxNewTokens)
		need += (int(s.newTokenRatio*float64(running)) + starting) / s.memory.BlockTokens
	}
	return need-paid <= s.memory.Free()
}

// hasRoom is fits, and notes a stall.
func (s *Scheduler) hasRoom(r *Request, paid int) bool {
	if !s.fits(r, paid) {
		s.Stall = StalledOnKV
		return false
	}
	return true
}

// hasBudget passes on whether the token budget has room, and notes a stall if
// it has none while the step is still small.
func (s *Scheduler) hasBudget(room bool, b *block.Batch) bool {
	if !room && b.Tokens() < fullBatchTokens {
		s.Stall = StalledOnBudget
	}
	return room
}

func (s *Scheduler) freeSlot() bool {
	return s.Running()+s.inFlight.len+s.arrived.len < s.profile.MaxRunningRequests
}

// hasSlot is freeSlot, and notes a stall.
func (s *Scheduler) hasSlot() bool {
	if !s.freeSlot() {
		s.Stall = StalledOnSlots
		return false
	}
	return true
}

// fullBatchTokens is about where a step's arithmetic outlasts reading a MoE model's
// weights. A queue behind a larger budget waits for the GPU, and not for the budget.
const fullBatchTokens = 2048

// admit starts waiting requests in order. One that cannot start holds back the rest.
func (s *Scheduler) admit(now, cutoff time.Duration, budget int, b *block.Batch, out *Outcome) {
	s.waiting.see(cutoff)
	for r := s.waiting.first(); r != nil; r = s.waiting.first() {
		if !s.hasBudget(budget > 0, b) {
			return
		}
		before := s.Preemptions
		s.displaceFor(r, b)
		if s.Preemptions > before { // they have joined the queue
			continue
		}
		if !s.hasSlot() {
			return
		}
		hit := s.memory.find(r)
		cached := hit.From.Sum()
		if !s.hasBudget(s.fitsBudget(r, cached, budget), b) || !s.hasRoom(r, hit.Paid) {
			return
		}
		if s.Holding && s.decoders.len > 0 {
			s.held, s.Stall = true, s.lastStall // which made the queue
			return
		}
		joins := s.start(r, hit, s.chunkTokens(r.known()-cached, budget), now, out)
		if joins {
			budget -= s.beginPrompt(r, budget, b)
		}
	}
}

// fitsBudget reports whether a request that has some tokens cached can start within a token budget.
func (s *Scheduler) fitsBudget(r *Request, cached, budget int) bool {
	mayChunk := s.profile.ChunkedPrefill || r.Preempted > 0
	return r.known()-cached <= budget || mayChunk && budget > 0
}

// beginPrompt adds the first chunk of a request that has blocks for it, and returns its tokens.
func (s *Scheduler) beginPrompt(r *Request, budget int, b *block.Batch) int {
	tokens := s.chunkTokens(r.known()-r.computed, budget)
	s.countAdmission(r)
	s.prompts = append(s.prompts, r)
	s.addChunk(r, tokens, b)
	return tokens
}

// Expect queues a request whose prompt was computed elsewhere.
func (s *Scheduler) Expect(r *Request) { s.incoming.pushBack(r) }

// Reserve gives blocks to the next expected request and returns it, so that
// its transfer can start. It returns nil if none can have them yet.
func (s *Scheduler) Reserve() *Request {
	r := s.incoming.oldest
	if r == nil || !s.waiting.empty() || len(s.prompts) > 0 || !s.hasSlot() {
		return nil
	}
	hit := s.memory.find(r)
	if !s.hasRoom(r, hit.Paid) {
		return nil
	}
	r.Resident = hit.Tokens
	s.incoming.remove(r)
	s.inFlight.pushBack(r)
	s.memory.admit(r, s.blocksFor(r, r.Input), hit.Tokens)
	return r
}

// Arrive ends the transfer of a reserved request.
func (s *Scheduler) Arrive(r *Request) {
	s.inFlight.remove(r)
	s.arrived.pushBack(r)
}

// Withdraw removes an expected request whose cache will never come.
func (s *Scheduler) Withdraw(r *Request) {
	if r.held == 0 {
		s.incoming.remove(r)
		return
	}
	s.inFlight.remove(r)
	s.memory.Release(r)
}

// startArrived moves transferred requests to the decoders. The first token
// either came with the cache, or comes from computing the last prompt token again.
func (s *Scheduler) startArrived(now time.Duration, out *Outcome) {
	for r := s.arrived.oldest; r != nil; r = s.arrived.oldest {
		s.arrived.remove(r)
		if !r.started {
			r.started, r.Started = true, now
		}
		s.memory.receive(r)
		if r.claim != (kv.Claim{}) { // what it now shares may let the queue move
			s.Stall = NoStall
		}
		r.computed = r.Input - 1
		if s.profile.FirstToken == "prefill" && r.Output > 1 {
			r.computed++
			s.emit(r, now, out)
		}
		s.countAdmission(r)
		s.startDecoding(r)
	}
}
