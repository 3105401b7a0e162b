package sim

import (
	"slices"
	"time"

	"moesim/internal/gating"
	"moesim/sim/metrics"
	"moesim/skew"
	"moesim/units"
)

// A rebalancer runs periodic EPLB on one replica. It sees only the counts of
// steps that are past, so its placement is stale by the time it acts.
type rebalancer struct {
	next       int64       // the step at which the next rebalance is due
	nextWindow int64       // the step at which the next window opens
	openings   [][][]int64 // the experts' totals when each open window opened

	moving    *skew.Placement // being copied in the background
	doneAt    time.Duration
	free      bool  // moves take no time
	doneAfter int64 // the step before which it cannot take effect

	placed int // placements that have taken effect
	log    []Rebalance
}

func newRebalancer(b *Balance, free bool) *rebalancer {
	first := max(b.interval()/4, 1)
	return &rebalancer{next: first, nextWindow: first - b.window(), free: free}
}

// rebalance does what is due before a replica's next step.
func (r *replica) rebalance(now time.Duration) {
	b, settings := r.rebalancer, &r.side.Balance
	if b.moving != nil && now >= b.doneAt && r.steps >= b.doneAfter {
		r.forward.Place(b.moving)
		b.placed++
		b.moving, b.log[len(b.log)-1].DoneS = nil, now.Seconds()
	}
	for ; b.nextWindow <= r.steps; b.nextWindow += settings.interval() {
		r.forward.Settle()
		b.openings = append(b.openings, metrics.CloneGrid(r.forward.Seen))
	}
	if r.steps < b.next {
		return
	}
	opening := b.openings[0]
	b.next, b.openings = b.next+settings.interval(), b.openings[1:]
	if b.moving == nil {
		r.startMove(now, r.side.balanced(r.loadsSince(opening)))
	}
}

func (r *replica) loadsSince(opening [][]int64) [][]float64 {
	r.forward.Settle()
	loads := metrics.Grid[float64](len(opening), len(opening[0]))
	for layer, seen := range r.forward.Seen {
		for expert, n := range seen {
			loads[layer][expert] = float64(n - opening[layer][expert])
		}
	}
	return loads
}

// startMove charges a change of placement. A blocking move stalls every rank.
// One in the background takes half of the links, and a step for each layer.
func (r *replica) startMove(now time.Duration, to *skew.Placement) {
	b := r.rebalancer
	transfer, moved := r.side.moveTime(r.forward.Placement(), to)
	transfer *= units.Micros(r.linkSlowdown)
	if b.free {
		transfer = 0
	}
	done := now + 2*transfer.Duration()
	if r.side.Balance.Blocking {
		r.forward.Stall(transfer)
		r.forward.Place(to)
		b.placed++
		done = max(now, slices.Max(r.stageFree)) + transfer.Duration()
		for stage := range r.stageFree {
			r.stageFree[stage] = done
		}
	} else {
		b.moving, b.doneAt, b.doneAfter = to, done, r.steps+int64(len(to.Slots))
		r.shareLinks(now, done)
	}
	b.log = append(b.log, Rebalance{StartS: now.Seconds(), DoneS: done.Seconds(), MovedGiB: moved.GiB()})
}

// moveTime returns how long the weights take to move, and their size. Layers
// move one after another, each as fast as its busiest rank can send or receive.
func (s *side) moveTime(from, to *skew.Placement) (total units.Micros, moved units.Bytes) {
	plan, fabric, size := s.Plan, s.timer.Fabric(), s.Plan.ExpertBytes()
	latency := fabric.Send(plan.ExpertGroup, 0)
	copyTime := func(source, target int) units.Micros {
		low, high := min(source, target)*plan.Slices(), max(source, target)*plan.Slices()
		return fabric.Bandwidth(plan.GPU.Group(low, 2, high-low)).Transfer(size)
	}
	sending, receiving := make([]units.Micros, plan.EP), make([]units.Micros, plan.EP)
	for layer := range from.Slots {
		clear(sending)
		clear(receiving)
		gating.Moves(from, to, layer, func(expert, target int) {
			source, quickest := -1, units.Micros(0)
			for _, slot := range from.Copies(layer, expert) {
				holder := int(slot) / plan.ExpertsPerRank()
				if t := copyTime(holder, target); source < 0 || sending[holder]+t < sending[source]+quickest {
					source, quickest = holder, t
				}
			}
			sending[source] += quickest
			receiving[target] += quickest
			moved += size * units.Bytes(plan.Slices())
		})
		total += latency + max(slices.Max(sending), slices.Max(receiving))
	}
	return total, moved
}
