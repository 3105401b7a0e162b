package sim

import (
	"slices"
	"time"

	"moesim/sim/engine"
	"moesim/sim/metrics"
	"moesim/sim/step"
	"moesim/units"
)

// A replica is GPUs that step together.
type replica struct {
	side     *side
	index    int // across sides
	firstGPU int

	forward    *step.Forward
	memories   []*engine.Memory // one for each DP rank
	lanes      []lane
	stageFree  []time.Duration // when each pipeline stage ends its last step
	steps      int64
	rebalancer *rebalancer // nil without periodic EPLB

	frontFree time.Duration   // when its front end has taken in all requests so far
	lastReady time.Duration   // when the last of them reaches a scheduler
	portFree  []time.Duration // when each DP rank ends its last KV transfer
	wakeAt    time.Duration   // of the earliest wake-up that is pending, or 0

	down         int     // faults that keep it down
	linkSlowdown float64 // from faults
	sharedUntil  time.Duration
	sharedLinks  time.Duration // time in which other traffic takes half of its links, not yet charged

	running, blocks int // as last added to the simulation's levels
	peakBlocks      int
	tokens          int64
	stalled         [engine.Stalls]time.Duration // summed over schedulers
}

// A lane is one batch in flight for each DP rank. A pipeline has a lane for
// each stage, since a request's next token needs its last.
type lane struct {
	schedulers []*engine.Scheduler
	batches    []engine.Batch

	busy           bool
	number         uint32 // of the step in flight; an event with another is void
	started, ended time.Duration
	cutoff         time.Duration // requests that were ready by then are visible
	unpolled       int           // decode steps since the cutoff moved
}

func (s *side) start(d *deployment, firstReplica, firstGPU int) {
	var experts *step.Experts
	if s.placement != nil {
		experts = s.newExperts(d, d.Fidelity == Exact)
	}
	plan, space, span := s.Plan, s.Budget.Space(&s.Profile), engine.SpanOf(&d.Model)
	for i := range plan.Replicas {
		r := &replica{
			side: s, index: firstReplica + i, firstGPU: firstGPU + i*plan.ReplicaGPUs(), linkSlowdown: 1,
			lanes: make([]lane, plan.PP), stageFree: make([]time.Duration, plan.PP), portFree: make([]time.Duration, plan.DP),
		}
		r.forward = step.NewForward(s.timer, experts, r.index)
		for range plan.DP {
			r.memories = append(r.memories, engine.NewMemory(space, s.Profile.PrefixCaching))
		}
		for l := range r.lanes {
			r.lanes[l] = lane{batches: make([]engine.Batch, plan.DP), ended: -1}
			profile := s.Profile // the lanes divide a DP rank's slots, and each has at least one
			profile.MaxRunningRequests = max((profile.MaxRunningRequests+l)/plan.PP, 1)
			for _, memory := range r.memories {
				scheduler := engine.NewScheduler(&profile, memory, span)
				scheduler.PrefillOnly = s == d.prefill
				r.lanes[l].schedulers = append(r.lanes[l].schedulers, scheduler)
			}
		}
		if s.Balance.EPLB == PeriodicEPLB {
			r.rebalancer = newRebalancer(&s.Balance)
		}
		s.replicas = append(s.replicas, r)
	}
	s.router = newRouter(s.Profile.RequestRouter, s.replicas)
}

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
		for _, scheduler := range l.schedulers {
			if ready, ok := scheduler.NextReady(); ok && ready > s.now {
				s.wake(r, ready)
			}
		}
		return
	}
	if l.unpolled++; prompts > 0 {
		l.unpolled = 0
	}
	r.tokens += int64(tokens)
	end := s.runStep(r, l, composed)
	for _, scheduler := range l.schedulers {
		r.stalled[scheduler.Stall] += end - s.now
		scheduler.Stall = engine.NoStall
	}
	l.busy, l.started, l.ended = true, s.now, end
	s.events.Schedule(end, happening{kind: stepEnds, replica: r, index: int32(index), number: l.number})
}

// schedule forms a lane's batches, and returns their tokens and prompt chunks.
func (s *simulation) schedule(r *replica, l *lane) (tokens, prompts int) {
	s.outcome.Reset()
	for dp, scheduler := range l.schedulers {
		if r.side.role == Decode {
			s.pull(r, dp, scheduler)
		}
		b := &l.batches[dp]
		scheduler.Schedule(s.now, l.cutoff, b, &s.outcome)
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
	*work = step.Step{Start: s.now, Batches: l.batches, Runs: work.Runs[:0], LinkSlowdown: r.linkSlowdown, Composed: composed}
	if r.sharedLinks > 0 {
		length := max(l.ended-l.started, time.Millisecond) // the last step's stands in for this one's
		shared := min(r.sharedLinks, length)
		r.sharedLinks -= shared
		work.LinkSlowdown *= 1 + float64(shared)/float64(length)
	}
	if r.forward.Exact() {
		for _, scheduler := range l.schedulers {
			work.Runs = slices.AppendSeq(work.Runs, scheduler.Runs())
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

// timedStep lays out the step just booked. Overlap and pooling make a step a
// little shorter or longer than its layers in a row, so a longer row is shrunk to fit.
func (r *replica) timedStep(work *step.Step, times []units.Micros) TimedStep {
	timed := TimedStep{Number: r.steps}
	for i := range work.Batches {
		timed.Tokens += work.Batches[i].Tokens()
	}
	ranks, lengths := r.side.Plan.Ranks(), slices.Clone(times)
	r.forward.Timeline(work, func(span step.Span) {
		timed.Spans = append(timed.Spans, span)
		lengths[span.GPU/ranks] = max(lengths[span.GPU/ranks], span.Start+span.Length)
	})
	for i := range timed.Spans {
		span := &timed.Spans[i]
		stage := span.GPU / ranks
		scale := times[stage] / lengths[stage]
		span.Start, span.Length = units.ToMicros(r.stageFree[stage])-times[stage]+span.Start*scale, span.Length*scale
	}
	return timed
}

// endStep takes the tokens of a lane's step and passes on the requests that are done.
func (s *simulation) endStep(r *replica, l *lane) {
	l.busy = false
	out := &s.outcome
	out.Reset()
	for _, scheduler := range l.schedulers {
		scheduler.Complete(s.now, s.gained(&r.side.Profile), out)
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
	for accepted < p.DraftTokens && s.acceptance.Float64() < p.Acceptance[min(accepted, len(p.Acceptance)-1)] {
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

// shareLinks notes a span in which other traffic competes with the replica's collectives.
func (r *replica) shareLinks(from, to time.Duration) {
	r.sharedLinks += max(0, to-max(from, r.sharedUntil))
	r.sharedUntil = max(r.sharedUntil, to)
}
