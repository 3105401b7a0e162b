package cluster

import (
	"slices"
	"time"

	"moesim/sim/internal/scheduler"
)

// Health is what faults do to a replica.
type Health struct {
	Slowdown     []float64 // for each of its GPUs; nil if none is slow
	LinkSlowdown float64
	// FetchSlowdown is that of a DWDP rank's fetches, which also cross its peers' links. It is 0 for other replicas.
	FetchSlowdown float64
	Down          []int // the DP ranks that have a GPU down
	// Crashes ends the requests of whatever has just gone down, and Retries sends those again.
	Crashes, Retries bool
}

// SetHealth changes a replica's health from now on.
func (r *Replica) SetHealth(h Health) {
	r.cutStretch(r.cluster.Now)
	r.linkSlowdown, r.stepLinkSlowdown = h.LinkSlowdown, max(h.LinkSlowdown, h.FetchSlowdown)
	r.Forward.Slow(h.Slowdown)
	if r.group == nil {
		r.down = len(h.Down) > 0
	} else {
		r.group.setLost(h.Down, h.Retries)
	}
	r.noteOutage(h.Down)
	r.role.router.refresh()
	if h.Crashes && r.down {
		r.crash(h.Retries)
	}
	r.launch()
}

// An Outage is a span in which some of a replica's GPUs were down.
type Outage struct {
	From, Until time.Duration // Until is the [Horizon] while it lasts
	GPUs        []int         // counted from the replica's first
}

// noteOutage records which GPUs are down from now on: all, or in an elastic group those of some DP ranks.
func (r *Replica) noteOutage(dpRanks []int) {
	var gpus []int
	for gpu := range r.role.Plan.ReplicaGPUs() {
		if r.down || slices.Contains(dpRanks, r.role.Plan.Seat(gpu).DP) {
			gpus = append(gpus, gpu)
		}
	}
	if n := len(r.Outages); n > 0 && r.Outages[n-1].Until == Horizon {
		if slices.Equal(gpus, r.Outages[n-1].GPUs) {
			return
		}
		r.Outages[n-1].Until = r.cluster.Now
	}
	if gpus != nil {
		r.Outages = append(r.Outages, Outage{r.cluster.Now, Horizon, gpus})
	}
}

// Downtime returns how long one of the replica's GPUs has been down since some time.
func (r *Replica) Downtime(gpu int, since time.Duration) (down time.Duration) {
	for _, o := range r.Outages {
		if slices.Contains(o.GPUs, gpu) {
			down += max(min(o.Until, r.cluster.Now)-max(o.From, since), 0)
		}
	}
	return down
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
