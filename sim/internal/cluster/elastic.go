package cluster

import (
	"slices"
	"time"

	"moesim/internal/block"
	"moesim/sim/internal/step"
	"moesim/sim/policy"
	"moesim/skew"
	"moesim/units"
)

// Elasticity lets a replica's expert group be any set of its DP ranks. Each keeps its number of slots.
type Elasticity struct {
	// Timer returns the costs of a group of some DP ranks, or nil if they are too few for every expert.
	Timer       func(dp int) *step.Timer
	NewBalancer func() policy.Balancer
	Shares      func(now time.Duration) [][]float64 // what the balancer is told
	DP          int                                 // the ranks that a replica is asked to have
	Pause       time.Duration                       // of all ranks, when the members change
	Blocking    bool                                // they also stall while weights move
	Free        bool                                // neither takes any time
}

// A Regrouping is one change of an expert group, from its cause until all experts are in place.
type Regrouping struct {
	Start, Done   time.Duration // Done is 0 if another change or the end of the run came first
	From, To      int           // DP ranks
	Moved, Loaded units.Bytes   // from other GPUs, and from host memory
	Missing       int           // experts, over all layers, that no GPU held meanwhile
}

// A group is the DP ranks of an elastic replica that step together.
type group struct {
	replica *Replica
	members []int  // in order
	lost    []bool // for each DP rank

	target  []int           // the members that it is changing to; nil if it is settled
	moving  bool            // the weights are on their way
	cut     bool            // it has lost a rank, and not yet placed the experts again
	changes int             // a move ends only if this is still what it was
	whole   *skew.Placement // see [Replica.Placement]

	pausedUntil time.Duration

	released, resized time.Duration // see [Replica.Released]; it is up to date at the second
	spare             int           // DP ranks that are not paid for
	batches           []block.Batch
}

// newGroup starts a replica with the DP ranks that its role asks for.
func newGroup(r *Replica) *group {
	g := &group{replica: r, lost: make([]bool, r.role.Plan.DP)}
	for dp := range g.lost {
		g.members = append(g.members, dp)
	}
	if wanted := g.wanted(); len(wanted) < len(g.members) {
		g.adopt(wanted, g.placeOn(wanted))
	}
	return g
}

// wanted returns the DP ranks that should be members.
func (g *group) wanted() (ranks []int) {
	for dp, lost := range g.lost[:g.replica.role.Elasticity.DP] {
		if !lost {
			ranks = append(ranks, dp)
		}
	}
	return ranks
}

// serves reports whether a DP rank is in its replica's expert group, and is to stay there.
func (r *Replica) serves(dp int) bool {
	g := r.group
	return g == nil || slices.Contains(g.members, dp) && (g.target == nil || slices.Contains(g.target, dp))
}

// Resize asks each of an elastic role's replicas for a number of DP ranks.
func (r *Role) Resize(dp int) {
	r.Elasticity.DP = dp
	for _, replica := range r.Replicas {
		replica.cutStretch(r.cluster.Now)
		replica.group.retarget(len(replica.group.members))
		replica.launch()
	}
	r.router.refresh()
}

// setLost notes which DP ranks are down, and cuts them out of the group. If
// the rest cannot hold every expert, the whole replica is down.
func (g *group) setLost(lost []int, retry bool) {
	r, before := g.replica, len(g.members)
	clear(g.lost)
	for _, dp := range lost {
		g.lost[dp] = true
	}
	survivors := slices.DeleteFunc(slices.Clone(g.members), func(dp int) bool { return g.lost[dp] })
	r.down = r.role.Elasticity.Timer(len(survivors)) == nil
	if r.down {
		g.moving = false
		g.changes++
		return
	}
	gone := slices.DeleteFunc(slices.Clone(g.members), func(dp int) bool { return !g.lost[dp] })
	if len(gone) > 0 {
		g.adopt(survivors, g.keptBy(survivors))
		g.pause(r.role.Elasticity.Pause)
		g.target, g.cut = nil, true
	}
	g.retarget(before)
	r.role.router.refresh()
	for _, dp := range gone {
		r.crashRank(dp, retry)
	}
}

// retarget begins a change, unless the group is or is becoming what it should be. It had some DP ranks before.
func (g *group) retarget(before int) {
	r, wanted := g.replica, g.wanted()
	stays := func(dp int) bool { return slices.Contains(g.members, dp) }
	if r.role.Elasticity.Timer(len(wanted)) == nil || !slices.ContainsFunc(wanted, stays) { // it cannot shrink so far while ranks are down
		wanted = g.members
	}
	if g.cut { // missing experts cannot wait for ranks to drain
		wanted = slices.Compact(slices.Sorted(slices.Values(slices.Concat(wanted, g.members))))
	}
	settled := before == len(g.members) && slices.Equal(wanted, g.members) && g.target == nil
	if settled || slices.Equal(wanted, g.target) {
		return
	}
	g.target, g.moving = wanted, false
	g.changes++
	r.Regroupings = append(r.Regroupings, Regrouping{Start: r.cluster.Now, From: before, To: len(wanted)})
	g.account()
}

// advance moves the weights for a change, once the ranks that leave have finished their requests.
func (g *group) advance() {
	r := g.replica
	if g.target == nil || g.moving || r.down {
		return
	}
	for i := range r.role.router.targets {
		if t := &r.role.router.targets[i]; t.replica == r && t.requests > 0 && !slices.Contains(g.target, t.dpRank) {
			return
		}
	}
	settings, now := r.role.Elasticity, r.cluster.Now
	to, record := g.placeOn(g.target), len(r.Regroupings)-1
	transfer := g.moveTime(to, &r.Regroupings[record])
	if settings.Blocking {
		g.pause(transfer)
		g.finish(to, &r.Regroupings[record])
		return
	}
	begin := max(now, g.pausedUntil)
	done := begin + 2*transfer // in the background it has half of the links
	r.shareLinks(begin, done)
	g.moving = true
	change := g.changes
	r.cluster.At(done, func() {
		if g.moving && g.changes == change {
			r.cutStretch(done)
			g.finish(to, &r.Regroupings[record])
			r.launch()
		}
	})
}

// finish puts a change into effect.
func (g *group) finish(to *skew.Placement, record *Regrouping) {
	r, target := g.replica, g.target
	changesMembers := !slices.Equal(target, g.members)
	g.target, g.moving, g.cut = nil, false, false
	g.adopt(target, to)
	if changesMembers {
		g.pause(r.role.Elasticity.Pause)
	}
	record.Done = max(r.cluster.Now, g.pausedUntil)
	g.retarget(len(target))
	r.role.router.refresh()
}

// adopt has the steps to come run on some DP ranks.
func (g *group) adopt(members []int, placement *skew.Placement) {
	r := g.replica
	if len(g.members) == len(g.lost) {
		g.whole = r.Forward.Placement()
	}
	for _, dp := range g.members {
		if !slices.Contains(members, dp) {
			r.Memories[dp].Forget()
		}
	}
	r.cluster.AllBlocks -= r.servingBlocks()
	g.members = members
	r.Forward.Regroup(r.role.Elasticity.Timer(len(members)), placement, g.gpus(members))
	r.cluster.AllBlocks += r.servingBlocks()
	if r.Rebalancer != nil {
		r.Rebalancer.moving = nil
	}
	g.account()
}

// pause stalls every rank after the step in flight.
func (g *group) pause(length time.Duration) {
	r := g.replica
	if r.role.Elasticity.Free {
		length = 0
	}
	r.Forward.Stall(units.ToMicros(length))
	g.pausedUntil = max(r.cluster.Now, r.stageFree[0]) + length
	r.stageFree[0] = g.pausedUntil
}

// account notes how many DP ranks are not paid for from now on. One that is down still is.
func (g *group) account() {
	r := g.replica
	g.released, g.resized = g.releasedBy(r.Lifetime()), r.Lifetime()
	g.spare = len(g.lost) - max(r.role.Elasticity.DP, g.members[len(g.members)-1]+1)
}

func (g *group) releasedBy(lifetime time.Duration) time.Duration {
	return g.released + (lifetime-g.resized)/time.Duration(len(g.lost))*time.Duration(g.spare)
}

// Released returns how much of [Replica.Lifetime] was not paid for, because its group had been resized.
func (r *Replica) Released() time.Duration {
	if r.group == nil {
		return 0
	}
	return r.group.releasedBy(r.Lifetime())
}

// Placement returns where the experts are or, while ranks are absent, where they last were over all ranks.
func (r *Replica) Placement() *skew.Placement {
	if p := r.Forward.Placement(); p.Ranks == r.role.Plan.EP {
		return p
	}
	return r.group.whole
}

// stepBatches returns the batches of the DP ranks that step.
func (r *Replica) stepBatches(b *microBatch) []block.Batch {
	g := r.group
	if g == nil {
		return b.batches
	}
	g.batches = g.batches[:0]
	for _, dp := range g.members {
		g.batches = append(g.batches, b.batches[dp])
	}
	return g.batches
}
