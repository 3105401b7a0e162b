package cluster

import (
	"slices"
	"time"

	"moesim/engine"
	"moesim/sim/internal/scheduler"
	"moesim/units"
)

// launch starts a step in each micro-batch that is free and has work.
func (r *Replica) launch() {
	r.cutStretch(r.cluster.Now)
	r.report()
	if r.group != nil {
		r.group.advance()
	}
	for i := range r.microBatches {
		if b := &r.microBatches[i]; !b.busy && !r.down {
			r.startStep(b, i)
		}
	}
	r.updateLevels()
	r.stopIfDrained()
}

// updateLevels brings the replica's part of the cluster's running requests and blocks up to date.
func (r *Replica) updateLevels() {
	running, blocks := 0, 0
	for dp, memory := range r.Memories {
		blocks += memory.Used()
		r.Usage.PeakBlocks = max(r.Usage.PeakBlocks, memory.Used())
		for i := range r.microBatches {
			running += r.microBatches[i].schedulers[dp].Running()
		}
	}
	r.cluster.Running += running - r.running
	r.cluster.Blocks += blocks - r.blocks
	r.running, r.blocks = running, blocks
}

// poll moves the time up to which a micro-batch sees new requests. It reports
// whether the host composed the coming step while the last one ran.
func (r *Replica) poll(b *microBatch, now time.Duration) (composed bool) {
	p, follows := r.role.Profile, b.ended == now
	composed = follows && p.AsyncScheduling
	seen := now
	if composed {
		seen = b.started
	}
	mayWait := follows && b.unpolled > 0
	b.holding = mayWait && b.unpolled < p.DPPrefillWait && !r.allHavePrompts(b, seen)
	if !b.holding && (!mayWait || b.unpolled >= p.AdmitInterval) {
		b.cutoff, b.unpolled = seen, 0
	}
	return composed
}

// prefillsTogether reports whether DP ranks hold new prompts back even after a step that had some.
// Under load, those that came during that step would otherwise keep the prefilling going.
func prefillsTogether(p *engine.Profile) bool {
	return p.DPPrefillWait > 0 || p.AdmitInterval > 0 && p.Traits().AdmitsOnCadence
}

// allHavePrompts reports whether every DP rank could start a new request. None waits for a rank that gets no requests.
func (r *Replica) allHavePrompts(b *microBatch, now time.Duration) bool {
	for dp, s := range b.schedulers {
		if !s.CouldStart(now) && r.serves(dp) {
			return false
		}
	}
	return true
}

func (r *Replica) startStep(b *microBatch, index int) {
	now := r.cluster.Now
	composed := r.poll(b, now)
	tokens, prompts := r.schedule(b)
	if tokens == 0 {
		b.cutoff, b.holding, composed = now, false, false
		tokens, prompts = r.schedule(b)
	}
	if tokens == 0 {
		for _, s := range b.schedulers {
			if ready, ok := s.NextReady(); ok && ready > now {
				r.wake(ready)
			}
		}
		return
	}
	if r.Rebalancer != nil {
		r.Rebalancer.beforeStep()
	}
	b.unpolled++
	steps := 1
	if prompts > 0 && !r.role.prefillsTogether {
		b.unpolled = 0
	}
	if prompts == 0 && r.stageFree[0] <= now {
		steps = r.quietSteps(b, composed)
	}
	if steps > 1 {
		r.lookAhead(b, steps)
	}
	b.left = steps - 1
	b.busy, b.started, b.ended = true, now, r.runStep(b, composed)
	if steps == 1 {
		b.countUsage(&r.Usage, tokens)
	} else {
		b.usage = Usage{}
		b.countUsage(&b.usage, tokens)
		r.Usage.add(&b.usage, 1)
		r.limitStretch(b)
	}
	r.scheduleEnd(b, index)
}

// countUsage adds the step that has just started.
func (b *microBatch) countUsage(usage *Usage, tokens int) {
	usage.Steps++
	usage.Tokens += int64(tokens)
	for dp, s := range b.schedulers {
		usage.Decodes += float64(b.batches[dp].Decodes)
		usage.Context += float64(b.batches[dp].Context)
		usage.Stalled[s.Stall] += b.ended - b.started
		s.Stall = scheduler.NoStall
	}
}

func (r *Replica) scheduleEnd(b *microBatch, index int) {
	r.cluster.events.Schedule(b.lastEnd(), clusterEvent{replica: r, microBatch: int32(index), number: b.number})
}

// schedule forms each DP rank's batch, and returns their tokens and prompt chunks.
func (r *Replica) schedule(b *microBatch) (tokens, prompts int) {
	c := r.cluster
	c.outcome.Reset()
	for dp, s := range b.schedulers {
		if !r.role.Prefills {
			r.pull(dp, s)
		}
		batch := &b.batches[dp]
		s.Holding = b.holding
		s.Schedule(c.Now, b.cutoff, batch, &c.outcome)
		for _, l := range c.outcome.Loads {
			r.load(b, dp, l)
		}
		c.outcome.Loads = c.outcome.Loads[:0]
		tokens, prompts = tokens+batch.Tokens(), prompts+batch.Chunks
	}
	if c.outcome.Tokens > 0 {
		c.observer.Emitted(&c.outcome)
	}
	return tokens, prompts
}

// runStep times a micro-batch and books each stage in turn. It returns when the last ends.
func (r *Replica) runStep(b *microBatch, composed bool) time.Duration {
	c := r.cluster
	r.Steps++
	work := &c.step
	work.Start, work.Batches, work.Runs, work.LinkSlowdown, work.Composed = c.Now, r.stepBatches(b), work.Runs[:0], r.stepLinkSlowdown, composed
	work.Repeats = b.left
	if r.sharedLinks > 0 {
		length := max(b.ended-b.started, time.Millisecond) // the last step's stands in for this one's
		shared := min(r.sharedLinks, length)
		r.sharedLinks -= shared
		work.LinkSlowdown *= 1 + float64(shared)/float64(length)
	}
	if r.Forward.Exact() {
		for _, s := range b.schedulers {
			work.Runs = slices.AppendSeq(work.Runs, s.Runs())
		}
	}
	times, end := r.Forward.Run(work), c.Now
	for stage, t := range times {
		end = max(end, r.stageFree[stage]) + min(t, units.ToMicros(Horizon)).Duration()
		end = min(max(end, b.loaded), 2*Horizon)
		r.stageFree[stage] = end
	}
	b.times = times
	c.observer.Stepped(r, work, times)
	return end
}

// StageEnd returns when a pipeline stage ends the last step that it was given.
func (r *Replica) StageEnd(stage int) time.Duration { return r.stageFree[stage] }

// endStep takes the tokens of a step and passes on the requests that are done.
func (r *Replica) endStep(b *microBatch) {
	c, out := r.cluster, &r.cluster.outcome
	r.catchUp()
	r.report()
	b.busy = false
	out.Reset()
	for _, s := range b.schedulers {
		s.Complete(c.Now, r.gained(), out)
	}
	if out.Tokens > 0 {
		c.observer.Emitted(out)
	}
	for _, req := range out.Prompted {
		r.role.router.prompted(req)
	}
	for _, req := range out.Finished {
		r.role.leave(req, true)
	}
	for _, req := range out.Prefilled {
		r.role.next.begin(req)
	}
}

// leave ends a request that the role's router had assigned.
func (r *Role) leave(req *scheduler.Request, completed bool) {
	r.router.count(req, -1)
	t := &r.router.targets[req.Target]
	r.cluster.observer.Left(req, completed, t.replica.Index, t.dpRank)
}

// gained draws the tokens that a step yields: one, and the drafts that are
// accepted. A batch shares one draw, which leaves each request's own
// distribution as it is and keeps the step's cost apart from its size.
func (r *Replica) gained() int {
	p, accepted := r.role.Profile, 0
	for accepted < p.DraftTokens && r.cluster.acceptance.Float64() < p.DraftChance(accepted) {
		accepted++
	}
	return 1 + accepted
}

// alert makes sure that a rank looks for work when a request that it has been given is ready.
func (t *target) alert(at time.Duration) {
	if t.microBatch.busy {
		t.replica.cutStretch(t.microBatch.seenFrom(t.replica.role, at))
	} else {
		t.replica.wake(max(at, 1))
	}
}

// wake makes sure that the replica looks for work at the given time.
func (r *Replica) wake(at time.Duration) {
	if r.wakeAt == 0 || at < r.wakeAt {
		r.wakeAt = at
		r.cluster.events.Schedule(at, clusterEvent{replica: r, microBatch: -1})
	}
}
