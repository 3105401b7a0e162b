// Package cluster runs requests through replicas.
//
// A [Cluster] is a list of roles and one queue of events. A request enters at the
// first role that computes prompts, and moves on if that role does not decode. The
// cluster knows nothing of workloads or of measuring: its [Observer] hears what happens.
package cluster

import (
	"math/rand/v2"
	"slices"
	"time"

	"moesim/sim/internal/event"
	"moesim/sim/internal/scheduler"
	"moesim/sim/internal/step"
	"moesim/units"
)

// Horizon is the simulated time at which a run is given up.
const Horizon = 10 * 365 * 24 * time.Hour

// An Observer hears what a cluster does, at the cluster's present time.
type Observer interface {
	// Stepped follows the start of a step, whose stages take the given times.
	Stepped(r *Replica, work *step.Step, times []units.Micros)
	Emitted(out *scheduler.Outcome)
	// Repeated follows some quiet steps. out is what the steps before each of them emitted.
	Repeated(r *Replica, repeat Repeat, out *scheduler.Outcome)
	// Interrupted follows an outage's ending of a request's attempt. It is then sent again, or it has Left.
	Interrupted(r *scheduler.Request, retried bool)
	// LiveSessions tells a scaler of the workload's sessions.
	LiveSessions() int
	// Left hands back a request that has completed or failed.
	Left(r *scheduler.Request, completed bool, replica, dpRank int)
}

// A Cluster is the state of all replicas.
type Cluster struct {
	Roles []*Role
	Now   time.Duration

	// Running are the requests that have started and not finished, and Blocks the
	// KV blocks that requests hold, of AllBlocks.
	Running, Blocks, AllBlocks int

	observer   Observer
	entry      *Role
	events     event.Queue[time.Duration, clusterEvent]
	mover      mover
	guard      guard
	acceptance *rand.Rand
	replicas   []*Replica // of all roles, in the order of their GPUs

	// Scratch space for one step, and for the rest of a stretch.
	step, repeated   step.Step
	outcome, coasted scheduler.Outcome
}

// A clusterEvent is a call, a replica's wake-up, or the end of one of its steps.
type clusterEvent struct {
	call       func()
	replica    *Replica
	microBatch int32  // -1 for a wake-up
	number     uint32 // of the step; an outage voids those in flight
}

// New starts each role's replicas. Their GPUs are numbered in the order of the roles.
func New(roles []RoleSpec, seed uint64, observer Observer) *Cluster {
	const acceptanceStream = 0x6d7470
	c := &Cluster{observer: observer, acceptance: rand.New(rand.NewPCG(seed, acceptanceStream))}
	for _, spec := range roles {
		c.Roles = append(c.Roles, newRole(c, spec))
	}
	decoder := c.Roles[slices.IndexFunc(c.Roles, func(r *Role) bool { return r.Finishes })]
	c.entry = decoder
	for _, r := range c.Roles {
		if !r.Finishes {
			c.entry, r.next = r, newHandoff(r, decoder)
		}
	}
	return c
}

// At calls a function at a time that has not passed.
func (c *Cluster) At(t time.Duration, call func()) { c.events.Schedule(t, clusterEvent{call: call}) }

// NextTime returns the time of the next event, of which there must be one.
func (c *Cluster) NextTime() time.Duration { return c.events.NextTime() }

// Advance moves the clock to the next event, and handles it.
func (c *Cluster) Advance() {
	e := c.events.Next()
	c.Now = c.events.Now()
	switch r := e.replica; {
	case e.call != nil:
		e.call()
	case e.microBatch < 0:
		if r.wakeAt == c.Now {
			r.wakeAt = 0
		}
		r.launch()
	case r.microBatches[e.microBatch].number == e.number:
		r.endStep(&r.microBatches[e.microBatch])
		r.launch()
	}
}

// Accepts reports whether a request could run on an idle cluster.
func (c *Cluster) Accepts(req *scheduler.Request) bool {
	for _, r := range c.Roles {
		if !r.router.targets[0].scheduler.Accepts(req, !r.Prefills) {
			return false
		}
	}
	return true
}

// Submit sends a request to the rank that the entry's router chooses.
func (c *Cluster) Submit(req *scheduler.Request) {
	role := c.entry
	t := role.router.assign(req)
	if role.Prefills {
		running := float64(c.Running) / float64(role.up)
		req.Ready = t.replica.frontEnds.take(c.Now, req.Input, running, role.Timer.Terms())
		t.scheduler.Add(req)
	} else {
		req.Ready = c.Now
		t.scheduler.Expect(req)
	}
	t.alert(req.Ready)
}

// ReplicaOf returns the replica that has a GPU.
func (c *Cluster) ReplicaOf(gpu int) *Replica {
	after, _ := slices.BinarySearchFunc(c.replicas, gpu+1, func(r *Replica, gpu int) int { return r.FirstGPU - gpu })
	return c.replicas[after-1]
}
