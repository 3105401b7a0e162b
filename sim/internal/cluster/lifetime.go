package cluster

import (
	"slices"
	"time"
)

// A state is a stage in a replica's life. It is paid for in all but the first.
type state uint8

const (
	stopped state = iota
	starting
	serving
	draining // it finishes its requests, and takes no more
)

// A Census counts a role's replicas from a time on.
type Census struct {
	At                          time.Duration
	Starting, Serving, Draining int
}

type lifetime struct {
	state   state
	changed time.Duration // when it entered that state
	paid    time.Duration // until then
}

// Lifetime returns how long a replica has been paid for so far.
func (r *Replica) Lifetime() time.Duration {
	if r.state == stopped {
		return r.paid
	}
	return r.paid + r.cluster.Now - r.changed
}

func (r *Replica) setState(to state) {
	census := Census{}
	if n := len(r.role.History); n > 0 {
		census = r.role.History[n-1]
		if census.At == r.cluster.Now {
			r.role.History = r.role.History[:n-1]
		}
	}
	count := func(sign int) {
		switch r.state {
		case starting:
			census.Starting += sign
		case serving:
			census.Serving += sign
			r.role.up += sign
		case draining:
			census.Draining += sign
		}
		r.cluster.AllBlocks += sign * r.servingBlocks()
	}
	count(-1)
	r.lifetime = lifetime{state: to, changed: r.cluster.Now, paid: r.Lifetime()}
	count(+1)
	census.At = r.cluster.Now
	r.role.History = append(r.role.History, census)
}

// inService reports whether a rank has its experts and is to keep them, even if its replica is down for now.
func (t *target) inService() bool { return t.replica.state == serving && t.replica.serves(t.dpRank) }

// takesRequests reports whether a router may choose a rank.
func (t *target) takesRequests() bool { return t.inService() && !t.replica.down }

// resize starts or drains replicas, until the given number are serving or starting.
// It takes back what it did last before it does anything new.
func (r *Role) resize(wanted int, startup time.Duration) {
	in := func(s state) []*Replica {
		return slices.DeleteFunc(slices.Clone(r.Replicas), func(replica *Replica) bool { return replica.state != s })
	}
	live := slices.Concat(in(serving), in(starting))
	for _, replica := range live[min(wanted, len(live)):] {
		replica.setState(draining)
		replica.stopIfDrained()
	}
	spare, known := slices.Concat(in(draining), in(stopped)), len(r.Replicas)
	for i := range wanted - len(live) {
		if i == len(spare) {
			spare = append(spare, r.addReplica())
		}
		spare[i].start(startup)
	}
	r.router.add(r.Replicas[known:])
}

func (r *Replica) start(startup time.Duration) {
	if r.state == draining {
		r.setState(serving)
		return
	}
	r.setState(starting)
	began := r.changed
	r.cluster.At(began+startup, func() {
		if r.state == starting && r.changed == began {
			r.setState(serving)
			r.role.router.refresh()
		}
	})
}

// stopIfDrained stops a draining replica once it holds no request, and none is still to pull its cache.
func (r *Replica) stopIfDrained() {
	if r.state != draining || r.requests > 0 || r.blocks > 0 {
		return
	}
	r.setState(stopped)
	for _, memory := range r.Memories {
		memory.Forget()
	}
}
