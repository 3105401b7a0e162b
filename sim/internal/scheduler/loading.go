package scheduler

import (
	"time"

	"moesim/internal/block"
	"moesim/sim/internal/kv"
)

// A Load is cached tokens that an admitted request needs from the tiers below the GPU.
type Load struct {
	Request *Request
	From    kv.ByTier
	// Parked means that the request waits for [Scheduler.Loaded]. Otherwise it is in the step.
	Parked bool
}

// start takes a request from the queue, and gives it blocks for the tokens that it finds and some
// that it computes. It reports whether the request can join the step, or is parked until a load ends.
func (s *Scheduler) start(r *Request, hit kv.Hit, tokens int, now time.Duration, out *Outcome) (joins bool) {
	cached := hit.From.Sum()
	s.waiting.take(r)
	r.computed, r.resumed, r.fork = cached, cached, hit.Tokens
	if !r.started {
		r.started, r.Started, r.Cached, r.CachedIn = true, now, cached, hit.From
	}
	loads := cached > hit.From[kv.GPU]
	parked := loads && s.memory.Parks(hit.From)
	if loads {
		out.Loads = append(out.Loads, Load{r, hit.From, parked})
	}
	s.memory.Use(r.Prefix, hit)
	if parked { // with room for its whole prompt, so that parked requests cannot block each other for ever
		s.memory.admit(r, s.blocksFor(r, r.known()), hit.Tokens)
		s.loading.pushBack(r)
		return false
	}
	s.memory.admit(r, s.blocksFor(r, cached+tokens), cached+tokens)
	return true
}

// Loaded ends the load of a parked request.
func (s *Scheduler) Loaded(r *Request) {
	s.loading.remove(r)
	s.loaded.pushBack(r)
}

// resumeLoaded starts the requests whose loads have ended, and returns the budget that is left.
func (s *Scheduler) resumeLoaded(budget int, b *block.Batch) int {
	for r := s.loaded.oldest; r != nil; r = s.loaded.oldest {
		if !s.hasBudget(s.fitsBudget(r, r.computed, budget), b) || !s.hasSlot() {
			return 0 // it holds back the queue
		}
		s.loaded.remove(r)
		budget -= s.beginPrompt(r, budget, b)
	}
	return budget
}
