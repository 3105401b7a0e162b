package cluster

import (
	"time"

	"moesim/internal/block"
	"moesim/sim/internal/scheduler"
	"moesim/sim/internal/step"
)

// A Replica is GPUs that step together.
type Replica struct {
	Index    int // across roles
	FirstGPU int
	Forward  *step.Forward
	Memories []*scheduler.Memory // one for each DP rank
	Steps    int64
	Usage    Usage
	Outages  []Outage
	// Rebalancer is nil unless experts move during the run.
	Rebalancer *Rebalancer
	// Regroupings are the changes of its expert group, if that is elastic.
	Regroupings []Regrouping

	cluster *Cluster
	role    *Role
	group   *group // nil unless it is elastic
	lifetime

	microBatches []microBatch
	stageFree    []time.Duration // when each pipeline stage ends its last step
	frontEnds    frontEnds
	ports        []rankPorts   // for each DP rank
	wakeAt       time.Duration // of the earliest wake-up that is pending, or 0

	down             bool
	linkSlowdown     float64 // from faults
	stepLinkSlowdown float64 // the same for transfers within a step
	sharedUntil      time.Duration
	sharedLinks      time.Duration // time in which other traffic takes half of its links, not yet charged

	requests        int64 // sent to it and not finished
	running, blocks int   // as last added to the cluster's levels

	targets    []int32 // its places among the router's
	lastChosen int64
	nextReport time.Duration
}

// Usage is what a replica has done since its accounts were last restarted.
type Usage struct {
	Steps, Tokens    int64
	Decodes, Context float64 // summed over steps
	PeakBlocks       int
	FrontEnd         time.Duration                   // the work of its average front end
	Stalled          [scheduler.Stalls]time.Duration // summed over schedulers
}

// A microBatch is one batch in flight for each DP rank. A pipeline has one for
// each stage, since a request's next token needs its last.
type microBatch struct {
	schedulers []*scheduler.Scheduler
	batches    []block.Batch

	busy           bool
	number         uint32 // of the step in flight; an event with another is void
	started, ended time.Duration
	loaded         time.Duration // when the last KV that a step reads from host memory has come
	cutoff         time.Duration // requests that were ready by then are visible
	unpolled       int           // steps since the cutoff moved
	holding        bool          // whether its ranks are waiting to start prompts together
	stretch
}

// addReplica adds a stopped replica, whose GPUs are numbered after all others.
func (role *Role) addReplica() *Replica {
	c, plan := role.cluster, role.Plan
	r := &Replica{
		Index: len(c.replicas), cluster: c, role: role, linkSlowdown: 1, stepLinkSlowdown: 1,
		microBatches: make([]microBatch, plan.PP), stageFree: make([]time.Duration, plan.PP), ports: make([]rankPorts, plan.DP),
	}
	if r.Index > 0 {
		last := c.replicas[r.Index-1]
		r.FirstGPU = last.FirstGPU + last.role.Plan.ReplicaGPUs()
	}
	r.frontEnds = frontEnds{count: role.Profile.FrontEnds, busy: &r.Usage.FrontEnd}
	r.Forward = step.NewForward(role.Timer, role.Experts, r.Index)
	r.Forward.EvenBatches = role.EvenBatches
	for dp := range plan.DP {
		r.Memories = append(r.Memories, r.newMemory(dp))
	}
	for i := range r.microBatches {
		r.microBatches[i] = r.newMicroBatch(i)
	}
	if role.Rebalancing != nil {
		r.Rebalancer = newRebalancer(r)
	}
	if role.Elasticity != nil {
		r.group = newGroup(r)
	}
	role.Replicas, c.replicas = append(role.Replicas, r), append(c.replicas, r)
	return r
}

func (r *Replica) newMicroBatch(index int) microBatch {
	role := r.role
	b := microBatch{batches: make([]block.Batch, role.Plan.DP), ended: -1}
	profile := *role.Profile // micro-batches divide a DP rank's slots, and each has at least one
	profile.MaxRunningRequests = max((profile.MaxRunningRequests+index)/role.Plan.PP, 1)
	for _, memory := range r.Memories {
		s := scheduler.NewScheduler(&profile, memory, role.Timer.Spans(), role.startsBefore)
		s.PrefillOnly = !role.Finishes
		b.schedulers = append(b.schedulers, s)
	}
	return b
}

// Role returns the job that the replica does.
func (r *Replica) Role() *Role { return r.role }

func (r *Replica) allBlocks() int { return r.Forward.Plan().DP * r.Memories[0].Blocks }

// servingBlocks returns its part of [Cluster.AllBlocks].
func (r *Replica) servingBlocks() int {
	if r.state == serving || r.state == draining {
		return r.allBlocks()
	}
	return 0
}

// Preemptions returns the times that a request has lost its blocks here.
func (r *Replica) Preemptions() (n int64) {
	for i := range r.microBatches {
		for _, s := range r.microBatches[i].schedulers {
			n += s.Preemptions
		}
	}
	return n
}

// LinkSlowdown returns how many times longer faults make its transfers take.
func (r *Replica) LinkSlowdown() float64 { return r.linkSlowdown }

// shareLinks notes a span in which other traffic competes with the replica's collectives.
func (r *Replica) shareLinks(from, to time.Duration) {
	r.sharedLinks += max(0, to-max(from, r.sharedUntil))
	r.sharedUntil = max(r.sharedUntil, to)
}
