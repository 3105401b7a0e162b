package cluster

import (
	"time"

	"moesim/engine"
	"moesim/internal/layout"
	"moesim/internal/memory"
	"moesim/sim/internal/kv"
	"moesim/sim/internal/step"
	"moesim/sim/policy"
	"moesim/units"
)

// A RoleSpec describes identical replicas that do one job.
type RoleSpec struct {
	Name string
	// Prefills means that it computes prompts, and Finishes that requests end here.
	Prefills, Finishes bool

	Plan    *layout.Plan
	Profile *engine.Profile
	Budget  *memory.Budget
	Caching Caching
	Timer   *step.Timer
	Experts *step.Experts // nil for a dense model
	// EvenBatches is [step.Forward.EvenBatches].
	EvenBatches bool
	// StepByStep times each quiet step on its own.
	StepByStep bool

	Router      policy.Router
	Order       policy.QueueOrder
	Rebalancing *Rebalancing // nil unless experts move during the run
	Elasticity  *Elasticity  // nil unless its expert groups can change
}

// A Role is the replicas of a [RoleSpec], and the router before them.
type Role struct {
	RoleSpec
	// Replicas are all that have ever started. One that has stopped may start again.
	Replicas []*Replica
	// Loaded is the KV that has come from lower tiers, to one GPU of each DP rank.
	Loaded  units.Bytes
	History []Census // from time 0, at each change

	cluster *Cluster
	router  *router
	pool    *kv.Store // the tier that its replicas share, if any
	next    *handoff  // nil if requests end here
	up      int       // replicas that are serving

	prefillsTogether bool
}

func newRole(c *Cluster, spec RoleSpec) *Role {
	r := &Role{RoleSpec: spec, cluster: c, prefillsTogether: prefillsTogether(spec.Profile)}
	r.router = &router{role: r}
	for range spec.Plan.Replicas {
		r.addReplica().setState(serving)
	}
	r.router.add(r.Replicas)
	return r
}

// Queues returns how many places a request can be sent to.
func (r *Role) Queues() int { return len(r.router.targets) }

// Unfinished returns the requests that its router has sent to a rank, and that are still there.
func (r *Role) Unfinished() (n int64) {
	for i := range r.router.targets {
		n += r.router.targets[i].requests
	}
	return n
}

// state returns what a scaler may know.
func (r *Role) state() policy.Role {
	state := policy.Role{Name: r.Name, Up: r.up, Arrived: r.router.routed}
	var blocks, all int
	for _, replica := range r.Replicas {
		state.Running += int64(replica.running)
		switch replica.state {
		case starting:
			state.Starting++
		case serving:
			blocks, all = blocks+replica.blocks, all+replica.allBlocks()
		}
	}
	state.Waiting, state.KVUse = r.Unfinished()-state.Running, float64(blocks)/float64(max(all, 1))
	return state
}

// Scale lets a scaler decide the number of replicas, which take some time to start. If
// primed, those that it asks for at time 0 have started before the run.
func (c *Cluster) Scale(scaler policy.Scaler, startup time.Duration, primed bool) {
	var tick func()
	tick = func() {
		states := make([]policy.Role, len(c.Roles))
		for i, r := range c.Roles {
			states[i] = r.state()
			states[i].Sessions = c.observer.LiveSessions()
		}
		c.guard.enter(scaler)
		wanted, next := scaler.Tick(c.Now, states)
		c.guard.leave()
		switch {
		case len(wanted) != len(c.Roles):
			refuse(scaler, "it gave %d numbers of replicas for %d roles", len(wanted), len(c.Roles))
		case next != 0 && next <= c.Now:
			refuse(scaler, "at %v it asked to be called next at %v", c.Now, next)
		}
		for i, r := range c.Roles {
			if most := layout.MaxGPUs / r.Plan.ReplicaGPUs(); wanted[i] < 1 || wanted[i] > most {
				refuse(scaler, "it asked for %d %s replicas, outside 1 to %d", wanted[i], r.Name, most)
			}
			if primed && c.Now == 0 {
				r.resize(wanted[i], 0)
			} else {
				r.resize(wanted[i], startup)
			}
		}
		if next != 0 {
			c.At(min(next, 2*Horizon), tick)
		}
	}
	c.At(0, tick)
}
