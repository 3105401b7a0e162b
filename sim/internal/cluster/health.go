package cluster

import "moesim/sim/internal/scheduler"

// Health is what faults do to a replica.
type Health struct {
	Slowdown     []float64 // for each of its GPUs; nil if none is slow
	LinkSlowdown float64
	Down         []int // the DP ranks that have a GPU down
	// Crashes ends the requests of whatever has just gone down, and Retries sends those again.
	Crashes, Retries bool
}

// SetHealth changes a replica's health from now on.
func (r *Replica) SetHealth(h Health) {
	r.cutStretch(r.cluster.Now)
	r.linkSlowdown = h.LinkSlowdown
	r.Forward.Slow(h.Slowdown)
	if r.group == nil {
		r.down = len(h.Down) > 0
	} else {
		r.group.setLost(h.Down, h.Retries)
	}
	r.role.router.refresh()
	if h.Crashes && r.down {
		r.crash(h.Retries)
	}
	r.launch()
}

// crash fails every request on the replica, and those whose cache has yet to move from it.
func (r *Replica) crash(retry bool) {
	var lost, stranded []*scheduler.Request
	next := r.role.next
	if next != nil {
		stranded = next.callOff(r)
	}
	for i := range r.microBatches {
		b := &r.microBatches[i]
		b.busy, b.ended, b.loaded = false, -1, 0
		b.number++
		clear(b.batches)
		for _, s := range b.schedulers {
			lost = s.Abandon(lost)
		}
	}
	for _, req := range lost {
		r.role.fail(req, retry)
	}
	for _, req := range stranded {
		next.to.fail(req, retry)
	}
}

// crashRank fails the requests of one DP rank of an elastic replica. The others end the step in flight.
func (r *Replica) crashRank(dp int, retry bool) {
	for _, req := range r.microBatches[0].schedulers[dp].Abandon(nil) {
		r.role.fail(req, retry)
	}
}

// fail ends the attempt of a request that no scheduler holds any more.
func (r *Role) fail(req *scheduler.Request, retry bool) {
	c := r.cluster
	c.mover.finish(req)
	c.observer.Interrupted(req, retry)
	if !retry {
		r.leave(req, false)
		return
	}
	r.router.count(req, -1)
	retries, ideal := req.Retries+1, req.Ideal
	req.Reset(req.ID, req.Request)
	req.Retries, req.Ideal = retries, ideal
	c.Submit(req)
}
