package sim

import (
	"slices"
	"time"

	"moesim/engine"
	"moesim/sim/internal/scheduler"
	"moesim/sim/metrics"
	"moesim/units"
)

// launch starts a step in each of a replica's lanes that is free and has work.
func (s *simulation) launch(r *replica) {
	for i := range r.lanes {
		if l := &r.lanes[i]; !l.busy && r.down == 0 {
			s.launchLane(r, l, i)
		}
	}
	running, blocks := 0, 0
	for dp, memory := range r.memories {
		blocks += memory.Used()
		r.peakBlocks = max(r.peakBlocks, memory.Used())
		for i := range r.lanes {
			running += r.lanes[i].schedulers[dp].Running()
		}
	}
	s.running += running - r.running
	s.blocks += blocks - r.blocks
	r.running, r.blocks = running, blocks
}

func (s *simulation) launchLane(r *replica, l *lane, index int) {
	profile, follows := &r.side.Profile, l.ended == s.now
	composed := follows && profile.AsyncScheduling
	switch {
	case follows && l.unpolled > 0 && l.unpolled < profile.AdmitInterval:
	case follows && l.unpolled > 0 && l.unpolled < profile.DPPrefillWait && !l.allHavePrompts(s.now):
	case composed: // this step was composed as the last one began
		l.cutoff, l.unpolled = l.started, 0
	default:
		l.cutoff, l.unpolled = s.now, 0
	}
	tokens, prompts := s.schedule(r, l)
	if tokens == 0 {
		l.cutoff, composed = s.now, false
		tokens, prompts = s.schedule(r, l)
	}
	if tokens == 0 {
		for _, sched := range l.schedulers {
			if ready, ok := sched.NextReady(); ok && ready > s.now {
				s.wake(r, ready)
			}
		}
		return
	}
	if l.unpolled++; prompts > 0 {
		l.unpolled = 0
	}
	r.windowSteps++
	r.tokens += int64(tokens)
	s.stepped += int64(stepEffort + len(l.batches))
	end := s.runStep(r, l, composed)
	for dp, sched := range l.schedulers {
		r.decodes += float64(l.batches[dp].Decodes)
		r.context += float64(l.batches[dp].Context)
		r.stalled[sched.Stall] += end - s.now
		sched.Stall = scheduler.NoStall
	}
	l.busy, l.started, l.ended = true, s.now, end
	s.events.Schedule(end, happening{kind: stepEnds, replica: r, index: int32(index), number: l.number})
}

// schedule forms a lane's batches, and returns their tokens and prompt chunks.
func (s *simulation) schedule(r *replica, l *lane) (tokens, prompts int) {
	s.outcome.Reset()
	for dp, sched := range l.schedulers {
		if r.side.role == Decode {
			s.pull(r, dp, sched)
		}
		b := &l.batches[dp]
		sched.Schedule(s.now, l.cutoff, b, &s.outcome)
		tokens, prompts = tokens+b.Tokens(), prompts+b.Chunks
	}
	s.meter.emitted(s.now, &s.outcome)
	return tokens, prompts
}

// runStep times a lane's batches and books each stage in turn. It returns when the last ends.
func (s *simulation) runStep(r *replica, l *lane, composed bool) time.Duration {
	if r.rebalancer != nil {
		r.rebalance(s.now)
	}
	r.steps++
	work := &s.step
	work.Start, work.Batches, work.Runs, work.LinkSlowdown, work.Composed = s.now, l.batches, work.Runs[:0], r.linkSlowdown, composed
	if r.sharedLinks > 0 {
		length := max(l.ended-l.started, time.Millisecond) // the last step's stands in for this one's
		shared := min(r.sharedLinks, length)
		r.sharedLinks -= shared
		work.LinkSlowdown *= 1 + float64(shared)/float64(length)
	}
	if r.forward.Exact() {
		s.stepped += exactEffort
		for _, sched := range l.schedulers {
			work.Runs = slices.AppendSeq(work.Runs, sched.Runs())
		}
	}
	times, end := r.forward.Run(work), s.now
	for stage, t := range times {
		end = max(end, r.stageFree[stage]) + min(t, units.ToMicros(horizon)).Duration()
		end = min(end, 2*horizon)
		r.stageFree[stage] = end
	}
	if r.side == s.serve && s.popularity != nil {
		s.meter.series.Sample(metrics.Imbalance, s.now, r.forward.Imbalance, 1)
	}
	if r.index == 0 && slices.Contains(s.TimelineSteps, r.steps) {
		s.timeline = append(s.timeline, r.timedStep(work, times))
	}
	return end
}

// endStep takes the tokens of a lane's step and passes on the requests that are done.
func (s *simulation) endStep(r *replica, l *lane) {
	l.busy = false
	out := &s.outcome
	out.Reset()
	for _, sched := range l.schedulers {
		sched.Complete(s.now, s.gained(&r.side.Profile), out)
	}
	s.meter.emitted(s.now, out)
	for _, req := range out.Finished {
		s.leave(r.side, req, Completed)
	}
	for _, req := range out.Prefilled {
		s.handOff(req)
	}
}

// gained draws the tokens that a step yields: one, and the drafts that are
// accepted. A batch shares one draw, which leaves each request's own
// distribution as it is and keeps the step's cost apart from its size.
func (s *simulation) gained(p *engine.Profile) int {
	accepted := 0
	for accepted < p.DraftTokens && s.acceptance.Float64() < p.DraftChance(accepted) {
		accepted++
	}
	return 1 + accepted
}

// wake makes sure that a replica looks for work at the given time.
func (s *simulation) wake(r *replica, at time.Duration) {
	if r.wakeAt == 0 || at < r.wakeAt {
		r.wakeAt = at
		s.events.Schedule(at, happening{kind: replicaWakes, replica: r})
	}
}

// allHavePrompts reports whether every DP rank has a new request ready.
func (l *lane) allHavePrompts(now time.Duration) bool {
	for _, sched := range l.schedulers {
		if ready, ok := sched.NextReady(); !ok || ready > now {
			return false
		}
	}
	return true
}
