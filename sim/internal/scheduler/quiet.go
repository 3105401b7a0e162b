package scheduler

import (
	"math"
	"time"

	"moesim/engine"
	"moesim/internal/block"
)

// Quiet returns how many steps in a row, from the one just scheduled, are sure to differ
// only in their decoders' context: no block runs short, no queued request can start, and
// none finishes before the last of them ends. It does not allow for [Scheduler.NextComing].
func (s *Scheduler) Quiet() int {
	d := &s.decoders
	switch queued := s.waiting.first() != nil || s.incoming.len+s.loaded.len > 0; {
	case len(s.prompts) > 0, s.preempting, s.held, queued && !s.stallLasts():
		return 1
	case d.len == 0:
		return math.MaxInt
	}
	width := 1 + s.profile.DraftTokens
	further := int(d.finishes.NextTime()-d.clock) - 1 // tokens
	if d.phases != nil {
		further = min(further, s.memory.Free()/d.len*s.memory.BlockTokens)
	}
	return 1 + max(further, 0)/width
}

// stallLasts reports whether what holds back the queue does so until a request finishes.
// The room that [engine.AdmitExpected] keeps for running requests shrinks as they go on.
func (s *Scheduler) stallLasts() bool {
	return s.Stall == StalledOnSlots || s.Stall == StalledOnKV && s.profile.Admission != engine.AdmitExpected
}

// NextComing returns when the first request that the scheduler has yet to see is ready.
func (s *Scheduler) NextComing() (time.Duration, bool) {
	if r := s.waiting.coming.oldest; r != nil {
		return r.Ready, true
	}
	return 0, false
}

// LookAhead lengthens the contexts of the batch just scheduled by some tokens each.
func (s *Scheduler) LookAhead(tokens int, b *block.Batch) {
	d := &s.decoders
	b.Context += int64(d.len * tokens)
	for i := range d.spans {
		b.Local[i].Context += d.local[i].growing * int64(tokens)
	}
}

// Coast completes some quiet steps of one length, the first of which began at start, and
// schedules the next. They are fewer than [Scheduler.Quiet] allowed, and each decoder gained the given tokens in all.
func (s *Scheduler) Coast(start, length time.Duration, steps, gained int, out *Outcome) {
	if !s.decoding {
		return
	}
	d := &s.decoders
	s.completeDecodes(start+length, gained, out)
	if steps > 1 {
		out.addGap(length, (steps-1)*d.len)
		s.lastToken = start + time.Duration(steps)*length
	}
	target := d.clock + int64(1+s.profile.DraftTokens)
	s.growDecoders(target, d.growth(target), steps)
}
