package cluster

import (
	"time"

	"moesim/sim/policy"
)

// reportInterval is how often vLLM's coordinator publishes the ranks' counts (v1/engine/coordinator.py).
const reportInterval = 100 * time.Millisecond

// report takes the counts of a replica's ranks, if a report has fallen due since they last changed.
// It must come before anything that changes them.
func (r *Replica) report() {
	now, router := r.cluster.Now, r.role.router
	if !router.readsReports || now < r.nextReport {
		return
	}
	at := now - now%reportInterval
	r.nextReport = at + reportInterval
	for _, i := range r.targets {
		t := &router.targets[i]
		running := t.scheduler.Running()
		t.reported = policy.Report{At: at, Waiting: int(t.requests) - running, Running: running, KVUse: router.At(int(i)).KVUse}
	}
}

func (r *router) Reported(i int) policy.Report {
	r.readsReports = true
	r.targets[i].replica.report()
	return r.targets[i].reported
}
