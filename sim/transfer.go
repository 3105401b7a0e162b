package sim

import (
	"cmp"
	"slices"
	"time"

	"moesim/sim/internal/scheduler"
	"moesim/topology"
	"moesim/units"
)

// transfers move KV caches from the prefill side to the decode side. The
// decode side pulls: it reserves blocks first, and both sides hold the cache
// until it has moved.
type transfers struct {
	bandwidth units.Bandwidth // of one GPU
	network   bool            // they cross the NICs, and not scale-up links
	pending   map[*scheduler.Request]transfer
	count     uint32
}

// A transfer is a prefilled request's cache, from the hand-off until it has moved.
type transfer struct {
	hold   scheduler.Hold
	from   *target
	number uint32
}

func newTransfers(d *deployment) transfers {
	t := transfers{pending: map[*scheduler.Request]transfer{}}
	all := d.Serve.GPU.Group(0, d.GPUs(), 1)
	if d.Prefill.GPU.Name != d.Serve.GPU.Name {
		all = topology.Group{GPUs: all.GPUs, Domains: max(all.Domains, 2), Racks: all.Racks}
	}
	t.network = all.Domains > 1
	t.bandwidth = min(d.serve.timer.Fabric().Bandwidth(all), d.prefill.timer.Fabric().Bandwidth(all))
	t.bandwidth /= units.Bandwidth(d.serve.timer.Terms().KVTransfer)
	return t
}

// handOff sends a prefilled request to the decode side's queue.
func (s *simulation) handOff(req *scheduler.Request) {
	from := &s.prefill.router.targets[req.Target]
	s.prefill.router.count(req, -1)
	s.transfers.count++
	s.transfers.pending[req] = transfer{from.scheduler.Memory().Detach(req), from, s.transfers.count}
	to := s.serve.router.assign(req)
	if to.scheduler.Expect(req); !to.lane.busy {
		s.wake(to.replica, s.now)
	}
}

// pull starts the transfer of each request that a decode rank now has room for.
func (s *simulation) pull(r *replica, dpRank int, sched *scheduler.Scheduler) {
	for req := sched.Reserve(); req != nil; req = sched.Reserve() {
		if s.prefill == nil { // a decode-only run
			sched.Arrive(req)
			continue
		}
		t := s.transfers.pending[req]
		// Each decode GPU receives all that it will hold, which for latent
		// attention is a whole copy. The prefill GPUs share the sending.
		receiving := s.transfers.bandwidth.Transfer(s.serve.Budget.RequestBytes(req.Input))
		sending := receiving * units.Micros(s.serve.Plan.TP*s.serve.Plan.PP) / units.Micros(s.prefill.Plan.TP*s.prefill.Plan.PP)
		start := max(s.now, r.portFree[dpRank], t.from.replica.portFree[t.from.dpRank])
		done := max(s.usePort(r, dpRank, start, receiving), s.usePort(t.from.replica, t.from.dpRank, start, sending))
		s.events.Schedule(done+s.serve.timer.Terms().Handoff.Duration(), happening{kind: transferEnds, request: req, number: t.number})
	}
}

// usePort books a DP rank's link for a transfer, and returns when that ends.
// If the replica's collectives use the same kind of link, they share it.
func (s *simulation) usePort(r *replica, dpRank int, start time.Duration, length units.Micros) time.Duration {
	end := start + (length * units.Micros(r.linkSlowdown)).Duration()
	r.portFree[dpRank] = end
	if s.transfers.network == (r.side.Plan.ExpertGroup.Domains > 1) {
		r.shareLinks(start, end)
	}
	return end
}

func (s *simulation) endTransfer(e *happening) {
	if s.transfers.pending[e.request].number != e.number {
		return
	}
	s.releaseSource(e.request)
	to := &s.serve.router.targets[e.request.Target]
	to.scheduler.Arrive(e.request)
	s.launch(to.replica)
}

// releaseSource frees the blocks that a request still holds on the prefill side, if any.
func (s *simulation) releaseSource(req *scheduler.Request) {
	if t, ok := s.transfers.pending[req]; ok {
		delete(s.transfers.pending, req)
		t.hold.Release()
		s.wake(t.from.replica, s.now)
	}
}

// strand calls off the transfers from a replica that has gone down, and returns their requests.
func (s *simulation) strand(from *replica) []*scheduler.Request {
	var stranded []*scheduler.Request
	for req, t := range s.transfers.pending {
		if t.from.replica == from {
			stranded = append(stranded, req)
		}
	}
	slices.SortFunc(stranded, func(a, b *scheduler.Request) int { return cmp.Compare(a.ID, b.ID) })
	for _, req := range stranded {
		s.releaseSource(req)
		to := &s.serve.router.targets[req.Target]
		to.scheduler.Withdraw(req)
		s.wake(to.replica, s.now)
	}
	return stranded
}
