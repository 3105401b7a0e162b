package sim

import (
	"time"

	"moesim/internal/block"
	"moesim/sim/internal/scheduler"
	"moesim/sim/internal/step"
	"moesim/sim/metrics"
)

// A replica is GPUs that step together.
type replica struct {
	side     *side
	index    int // across sides
	firstGPU int

	forward    *step.Forward
	memories   []*scheduler.Memory // one for each DP rank
	lanes      []lane
	stageFree  []time.Duration // when each pipeline stage ends its last step
	steps      int64
	rebalancer *rebalancer // nil without periodic EPLB

	frontEnds frontEnds
	portFree  []time.Duration // when each DP rank ends its last KV transfer
	wakeAt    time.Duration   // of the earliest wake-up that is pending, or 0

	down         int     // faults that keep it down
	linkSlowdown float64 // from faults
	sharedUntil  time.Duration
	sharedLinks  time.Duration // time in which other traffic takes half of its links, not yet charged

	running, blocks int // as last added to the simulation's levels
	usage
}

// usage is what a replica has done within the measuring window.
type usage struct {
	windowSteps, tokens int64
	decodes, context    float64 // summed over steps
	peakBlocks          int
	stalled             [scheduler.Stalls]time.Duration // summed over schedulers
}

// A lane is one batch in flight for each DP rank. A pipeline has a lane for
// each stage, since a request's next token needs its last.
type lane struct {
	schedulers []*scheduler.Scheduler
	batches    []block.Batch

	busy           bool
	number         uint32 // of the step in flight; an event with another is void
	started, ended time.Duration
	cutoff         time.Duration // requests that were ready by then are visible
	unpolled       int           // decode steps since the cutoff moved
}

func (s *side) start(d *deployment, firstReplica, firstGPU int) {
	if s.placement != nil {
		s.experts = s.newExperts(d, d.Fidelity == Exact)
	}
	plan, space, spans := s.Plan, s.Budget.Space(&s.Profile), s.timer.Spans()
	for i := range plan.Replicas {
		r := &replica{
			side: s, index: firstReplica + i, firstGPU: firstGPU + i*plan.ReplicaGPUs(), linkSlowdown: 1,
			lanes: make([]lane, plan.PP), stageFree: make([]time.Duration, plan.PP), portFree: make([]time.Duration, plan.DP),
		}
		r.forward, r.frontEnds.count = step.NewForward(s.timer, s.experts, r.index), s.Profile.FrontEnds
		r.forward.EvenBatches = d.evenBatches
		for range plan.DP {
			r.memories = append(r.memories, scheduler.NewMemory(space, s.Profile.PrefixCaching))
		}
		for l := range r.lanes {
			r.lanes[l] = lane{batches: make([]block.Batch, plan.DP), ended: -1}
			profile := s.Profile // the lanes divide a DP rank's slots, and each has at least one
			profile.MaxRunningRequests = max((profile.MaxRunningRequests+l)/plan.PP, 1)
			for _, memory := range r.memories {
				sched := scheduler.NewScheduler(&profile, memory, spans)
				sched.PrefillOnly = s == d.prefill
				r.lanes[l].schedulers = append(r.lanes[l].schedulers, sched)
			}
		}
		if s.Balance.EPLB == PeriodicEPLB {
			r.rebalancer = newRebalancer(&s.Balance, d.freeRebalancing)
			r.forward.Seen = metrics.Grid[int64](len(s.placement.Slots), d.Model.Experts)
		}
		s.replicas = append(s.replicas, r)
	}
	s.router = newRouter(s.Profile.RequestRouter, s.replicas)
}

// shareLinks notes a span in which other traffic competes with the replica's collectives.
func (r *replica) shareLinks(from, to time.Duration) {
	r.sharedLinks += max(0, to-max(from, r.sharedUntil))
	r.sharedUntil = max(r.sharedUntil, to)
}
