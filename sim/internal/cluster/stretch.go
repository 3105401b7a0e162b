package cluster

import (
	"math"
	"time"

	"moesim/sim/internal/step"
	"moesim/units"
)

const (
	// A stretch adds at most one part in stretchShare to its decoders' mean context, or else
	// stretchTokens, so that one step in its middle can stand for all, even if it is cut short.
	stretchShare  = 32
	stretchTokens = 16
)

// A stretch is quiet decode steps in a row, which are timed once and take one event. The
// schedulers and the accounts lag behind it, until it ends or something has it catch up.
type stretch struct {
	left  int   // steps that follow the one in flight
	usage Usage // of each
	times []units.Micros
}

// A Repeat is some further steps of a stretch, which have begun since the observer last heard of it.
type Repeat struct {
	Work   *step.Step // it starts when the first of them does
	Times  []units.Micros
	Steps  int
	Length time.Duration // of each
}

// quietSteps returns how many steps, from the one just scheduled, can be run as a stretch.
func (r *Replica) quietSteps(b *microBatch, composed bool) int {
	role := r.role
	if role.StepByStep || len(r.microBatches) > 1 || r.sharedLinks > 0 || composed != role.Profile.AsyncScheduling {
		return 1
	}
	steps, decodes, context := math.MaxInt, 0, 0
	if r.Rebalancer != nil {
		steps = r.Rebalancer.quietSteps()
	}
	for dp, s := range b.schedulers {
		steps = min(steps, s.Quiet())
		if ready, ok := s.NextComing(); ok && steps > 1 {
			steps = min(steps, b.stepsToSee(role, ready-r.cluster.Now))
		}
		if steps == 1 {
			return 1
		}
		decodes, context = decodes+b.batches[dp].Decodes, context+int(b.batches[dp].Context)
	}
	return min(steps, max(context/decodes/stretchShare, stretchTokens))
}

// stepsToSee returns how many steps may pass before the schedulers could see a request that is ready
// after a wait. Their length is not known yet, so [Replica.cutStretch] has the last word.
func (b *microBatch) stepsToSee(role *Role, wait time.Duration) int {
	if wait > 0 {
		return int(wait/max(b.ended-b.started, 1)) + 2
	}
	return max(role.Profile.AdmitInterval-b.unpolled+1, 1)
}

// lookAhead gives the batches the contexts that they will have in the middle of some steps.
func (r *Replica) lookAhead(b *microBatch, steps int) {
	tokens := int(r.role.Profile.TokensPerStep() * float64(steps-1) / 2)
	for dp, s := range b.schedulers {
		s.LookAhead(tokens, &b.batches[dp])
	}
}

// limitStretch ends a new stretch before whatever is known to come, and its timing does not allow for.
func (r *Replica) limitStretch(b *microBatch) {
	now := r.cluster.Now
	b.left = min(b.left, int(Horizon/(b.ended-b.started))) // so that its end cannot overflow
	b.keepBefore(r.Forward.SameRoutingUntil(now))
	for _, s := range b.schedulers {
		if ready, ok := s.NextComing(); ok && ready > now {
			b.keepBefore(b.seenFrom(r.role, ready))
		}
	}
}

// seenFrom returns the earliest start of a step of a stretch that could take in a request that is ready at
// some time. A step that is composed during the one before sees only what was ready when that began.
func (b *microBatch) seenFrom(role *Role, ready time.Duration) time.Duration {
	if role.Prefills && role.Profile.AsyncScheduling && role.Profile.DPPrefillWait == 0 {
		return ready + b.ended - b.started
	}
	return ready
}

// keepBefore drops the steps of a stretch that would start at or after a time, and reports whether there were any.
func (b *microBatch) keepBefore(t time.Duration) bool {
	if t > b.lastEnd()-(b.ended-b.started) {
		return false
	}
	b.left = int(max(t-b.started-1, 0) / (b.ended - b.started))
	return true
}

// lastEnd returns when the step in flight ends, or the stretch that it is part of.
func (b *microBatch) lastEnd() time.Duration {
	return b.ended + time.Duration(b.left)*(b.ended-b.started)
}

// cutStretch has the replica schedule each step that starts from a given time on, which has not passed.
func (r *Replica) cutStretch(at time.Duration) {
	b := &r.microBatches[0]
	r.catchUp()
	if b.left > 0 && b.keepBefore(at) {
		b.number++
		r.scheduleEnd(b, 0)
	}
}

// CatchUp brings every replica's tokens and accounts up to the present.
func (c *Cluster) CatchUp() {
	for _, r := range c.replicas {
		r.catchUp()
	}
}

// catchUp completes the steps of a stretch that have ended, and charges those that have begun.
func (r *Replica) catchUp() {
	c, b := r.cluster, &r.microBatches[0]
	if b.left == 0 || c.Now < b.ended {
		return
	}
	length, out := b.ended-b.started, &c.coasted
	steps := min(int((c.Now-b.started)/length), b.left)
	out.Reset()
	for dp, s := range b.schedulers {
		if b.batches[dp].Decodes > 0 {
			s.Coast(b.started, length, steps, r.gainedIn(steps), out)
		}
	}
	work := &c.repeated
	work.Start, work.Batches, work.LinkSlowdown = b.ended, r.stepBatches(b), r.stepLinkSlowdown
	r.skipPolls(b, steps)
	b.left -= steps
	b.started += time.Duration(steps) * length
	b.ended = b.started + length
	r.stageFree[0] = b.ended
	r.Steps += int64(steps)
	r.Usage.add(&b.usage, steps)
	r.Forward.Repeat(steps)
	r.updateLevels()
	c.observer.Repeated(r, Repeat{work, b.times, steps, length}, out)
}

// skipPolls counts quiet steps toward the next poll, as [Replica.poll] would. Those polls found nothing new.
func (r *Replica) skipPolls(b *microBatch, steps int) {
	p := r.role.Profile
	period := max(p.AdmitInterval, 1)
	if p.DPPrefillWait > period && !r.allHavePrompts(b, b.started) {
		period = p.DPPrefillWait
	}
	b.unpolled = (min(b.unpolled, period)-1+steps)%period + 1
}

// gainedIn draws the tokens that some steps yield.
func (r *Replica) gainedIn(steps int) (tokens int) {
	if r.role.Profile.DraftTokens == 0 {
		return steps
	}
	for range steps {
		tokens += r.gained()
	}
	return tokens
}

// add adds a step's usage so many times.
func (u *Usage) add(each *Usage, times int) {
	u.Steps += int64(times) * each.Steps
	u.Tokens += int64(times) * each.Tokens
	u.Decodes += float64(times) * each.Decodes
	u.Context += float64(times) * each.Context
	for stall, t := range each.Stalled {
		u.Stalled[stall] += time.Duration(times) * t
	}
}
