package cluster

import (
	"time"

	"moesim/sim/internal/scheduler"
	"moesim/topology"
	"moesim/units"
)

// A handoff passes prefilled requests from one role to the one that decodes them.
type handoff struct {
	from, to  *Role
	bandwidth units.Bandwidth // of one GPU
	network   bool            // caches cross the NICs, and not scale-up links
}

func newHandoff(from, to *Role) *handoff {
	all := to.Plan.GPU.Group(0, from.Plan.GPUs()+to.Plan.GPUs(), 1)
	if from.Plan.GPU.Name != to.Plan.GPU.Name {
		all = topology.Group{GPUs: all.GPUs, Domains: max(all.Domains, 2), Racks: all.Racks}
	}
	bandwidth := min(to.Timer.Fabric().Bandwidth(all), from.Timer.Fabric().Bandwidth(all))
	return &handoff{from, to, bandwidth / units.Bandwidth(to.Timer.Terms().KVTransfer), all.Domains > 1}
}

// begin queues a prefilled request at a decode rank. Its blocks stay where they are until that pulls them.
func (h *handoff) begin(req *scheduler.Request) {
	source := h.from.router.targets[req.Target]
	h.from.router.count(req, -1)
	c, hold, tokens := h.from.cluster, source.scheduler.Memory().Detach(req), req.Input
	replica, dpRank := source.replica, source.dpRank
	c.mover.expect(req, &move{
		from: replica,
		route: func(to *Replica, toRank int) ([]leg, time.Duration) {
			// Each decode GPU receives all that it lacks, which for latent
			// attention is a whole copy. The prefill GPUs share the sending.
			receiving := h.bandwidth.Transfer(h.to.missingBytes(tokens, req.Resident))
			sending := receiving * units.Micros(h.to.Plan.TP*h.to.Plan.PP) / units.Micros(h.from.Plan.TP*h.from.Plan.PP)
			return []leg{h.leg(to, toRank, receiving), h.leg(replica, dpRank, sending)}, h.to.Timer.Terms().Handoff.Duration()
		},
		release: func() {
			hold.Release()
			replica.wake(c.Now)
		},
	})
	target := h.to.router.assign(req)
	target.scheduler.Expect(req)
	target.alert(c.Now)
}

func (h *handoff) leg(r *Replica, dpRank int, healthy units.Micros) leg {
	l := leg{port: &r.ports[dpRank].network, time: healthy * units.Micros(r.linkSlowdown)}
	if h.network == (r.role.Plan.ExpertGroup.Domains > 1) {
		l.competes = r
	}
	return l
}

// callOff withdraws from the decode side the requests whose caches were on a replica, and returns them.
func (h *handoff) callOff(lost *Replica) []*scheduler.Request {
	c := lost.cluster
	stranded := c.mover.waitingAt(lost)
	for _, req := range stranded {
		c.mover.finish(req)
		target := &h.to.router.targets[req.Target]
		target.scheduler.Withdraw(req)
		target.replica.wake(c.Now)
	}
	return stranded
}
