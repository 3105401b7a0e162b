package cluster

import (
	"moesim/sim/internal/kv"
	"moesim/sim/internal/scheduler"
	"moesim/sim/policy"
)

// A target is somewhere that a request can be sent: one DP rank's scheduler.
type target struct {
	replica    *Replica
	microBatch *microBatch
	dpRank     int
	scheduler  *scheduler.Scheduler

	requests, tokens int64 // unfinished, and their prompts' length
	lastChosen       int64
	reported         policy.Report

	active  kv.Active // with prefill, the sum of its bookings
	prefill int
}

// A router asks a role's policy where each request goes. It is that policy's [policy.Ranks].
type router struct {
	role    *Role
	targets []target
	// tournaments are made for the loads that the policy asks about.
	tournaments []tournament

	choices, routed int64
	routing         *scheduler.Request
	bookings        map[*scheduler.Request]booking
	readsReports    bool // the policy has asked for one
}

// add makes targets of some new replicas, so that neighbours are in different ones.
func (r *router) add(replicas []*Replica) {
	for i := range r.role.Plan.PP {
		for dp := range r.role.Plan.DP {
			for _, replica := range replicas {
				b := &replica.microBatches[i]
				replica.targets, replica.lastChosen = append(replica.targets, int32(len(r.targets))), r.choices
				r.targets = append(r.targets, target{
					replica: replica, microBatch: b, dpRank: dp, scheduler: b.schedulers[dp], lastChosen: r.choices, active: kv.NewActive(),
				})
				r.choices++
			}
		}
	}
	r.refresh()
}

// refresh has the targets ranked again, after a replica has come or gone.
func (r *router) refresh() { r.tournaments = r.tournaments[:0] }

func viewOf(r *scheduler.Request) policy.Request {
	return policy.Request{
		ID: r.ID, Arrival: r.Arrival, Queued: r.Ready, PromptTokens: r.Input, OutputTokens: r.Output,
		Class: r.Class, Session: r.Session, Priority: r.Priority,
	}
}

// assign chooses a target for a request and counts the request there.
func (r *router) assign(req *scheduler.Request) *target {
	chooser, guard := r.role.Router, &r.role.cluster.guard
	r.routing = req
	guard.enter(chooser)
	choice := chooser.Route(viewOf(req), r)
	guard.leave()
	if choice < 0 || choice >= len(r.targets) {
		refuse(chooser, "it sent request %d to rank %d, and the %s role has ranks 0 to %d", req.ID, choice, r.role.Name, len(r.targets)-1)
	}
	t := &r.targets[choice]
	if !t.takesRequests() && (!t.inService() || r.At(r.Least(policy.NoLoad)).Up) {
		refuse(chooser, "it sent request %d to rank %d, which is not up", req.ID, choice)
	}
	req.Target, t.lastChosen, t.replica.lastChosen = int32(choice), r.choices, r.choices
	r.choices++
	r.routed++
	r.count(req, +1)
	r.book(req)
	return t
}

// count adds a request to its target's load, or with -1 takes it off.
func (r *router) count(req *scheduler.Request, sign int64) {
	t := &r.targets[req.Target]
	t.replica.report()
	if sign < 0 {
		r.unbook(req)
		r.tellOfLeaving(req)
	}
	t.requests += sign
	t.replica.requests += sign
	t.tokens += sign * int64(req.Input)
	for i := range r.tournaments {
		r.tournaments[i].update(r.targets, req.Target)
	}
}

func (r *router) tellOfLeaving(req *scheduler.Request) {
	if keeper, ok := r.role.Router.(policy.Bookkeeper); ok {
		guard := &r.role.cluster.guard
		guard.enter(keeper)
		keeper.Left(viewOf(req), int(req.Target))
		guard.leave()
	}
}

func (r *router) Len() int { return len(r.targets) }

func (r *router) At(i int) policy.Rank {
	t := &r.targets[i]
	memory := t.scheduler.Memory()
	return policy.Rank{
		Replica: t.replica.Index, DPRank: t.dpRank, Up: t.takesRequests(), Requests: t.requests, PromptTokens: t.tokens,
		LastChosen: t.lastChosen, KVUse: float64(memory.Used()) / float64(max(memory.Blocks, 1)),
	}
}

func (r *router) Least(load policy.Load) int {
	for i := range r.tournaments {
		if r.tournaments[i].load == load {
			return r.tournaments[i].winner()
		}
	}
	r.tournaments = append(r.tournaments, newTournament(load, r.targets))
	return r.Least(load)
}

// startsBefore asks the role's policy about two waiting requests.
func (r *Role) startsBefore(a, b *scheduler.Request) bool {
	first, second := viewOf(a), viewOf(b)
	r.cluster.guard.enter(r.Order)
	less := r.Order.Less(first, second)
	both := less && r.Order.Less(second, first)
	r.cluster.guard.leave()
	if both {
		refuse(r.Order, "it puts each of requests %d and %d before the other; for equals, Less must be false", a.ID, b.ID)
	}
	return less
}
