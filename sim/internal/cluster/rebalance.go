package cluster

import (
	"slices"
	"time"

	"moesim/internal/gating"
	"moesim/internal/metrics"
	"moesim/sim/policy"
	"moesim/skew"
	"moesim/units"
)

// Rebalancing says how often experts move, and who decides where.
type Rebalancing struct {
	NewBalancer      func() policy.Balancer // called for each replica
	First            int64                  // the step of the first rebalance
	Interval, Window int64                  // in steps
	Blocking         bool                   // all ranks stall while weights move
	Free             bool                   // moves take no time
}

// A Move is one change of placement.
type Move struct {
	Start, Done time.Duration
	Bytes       units.Bytes
}

// A Rebalancer moves one replica's experts. It sees only the counts of
// steps that are past, so its placement is stale by the time it acts.
type Rebalancer struct {
	Moves  []Move
	Placed int // moves that have taken effect

	replica    *Replica
	balancer   policy.Balancer
	next       int64       // the step at which the next rebalance is due
	nextWindow int64       // the step at which the next window opens
	openings   [][][]int64 // the experts' totals when each open window opened

	moving    *skew.Placement // being copied in the background
	doneAfter int64           // the step before which it cannot take effect
}

func newRebalancer(r *Replica) *Rebalancer {
	settings := r.role.Rebalancing
	r.Forward.Seen = metrics.Grid[int64](len(r.Forward.Placement().Slots), r.role.Plan.Model.Experts)
	return &Rebalancer{replica: r, balancer: settings.NewBalancer(), next: settings.First, nextWindow: settings.First - settings.Window}
}

// beforeStep does what is due before the replica's next step.
func (b *Rebalancer) beforeStep() {
	r := b.replica
	now, settings := r.cluster.Now, r.role.Rebalancing
	if last := len(b.Moves) - 1; b.moving != nil && now >= b.Moves[last].Done && r.Steps >= b.doneAfter {
		b.place(b.moving)
		b.moving, b.Moves[last].Done = nil, now
	}
	for ; b.nextWindow <= r.Steps; b.nextWindow += settings.Interval {
		r.Forward.Settle()
		b.openings = append(b.openings, metrics.CloneGrid(r.Forward.Seen))
	}
	if r.Steps < b.next {
		return
	}
	opening := b.openings[0]
	b.next, b.openings = b.next+settings.Interval, b.openings[1:]
	if b.moving == nil && (r.group == nil || r.group.target == nil) {
		loads := policy.Loads{Now: now, Counts: b.countsSince(opening)}
		b.startMove(r.cluster.guard.place(b.balancer, loads, r.Forward.Placement()))
	}
}

// quietSteps returns how many steps, from the one that is starting, need no further [Rebalancer.beforeStep].
func (b *Rebalancer) quietSteps() int {
	due := min(b.next, b.nextWindow)
	if b.moving != nil {
		due = min(due, b.doneAfter)
	}
	return max(int(due-b.replica.Steps), 1)
}

func (b *Rebalancer) place(p *skew.Placement) {
	b.replica.Forward.Place(p)
	b.Placed++
}

func (b *Rebalancer) countsSince(opening [][]int64) [][]float64 {
	forward := b.replica.Forward
	forward.Settle()
	counts := metrics.Grid[float64](len(opening), len(opening[0]))
	for layer, seen := range forward.Seen {
		for expert, n := range seen {
			counts[layer][expert] = float64(n - opening[layer][expert])
		}
	}
	return counts
}

// startMove charges a change of placement. A blocking move stalls every rank.
// One in the background takes half of the links, and a step for each layer.
func (b *Rebalancer) startMove(to *skew.Placement) {
	r := b.replica
	now, settings := r.cluster.Now, r.role.Rebalancing
	transfer, moved, _ := r.role.moveTime(r.seated(r.Forward.Placement()), r.seated(to))
	transfer *= units.Micros(r.linkSlowdown)
	if settings.Free {
		transfer = 0
	}
	done := now + 2*transfer.Duration()
	if settings.Blocking {
		r.Forward.Stall(transfer)
		b.place(to)
		done = max(now, slices.Max(r.stageFree)) + transfer.Duration()
		for stage := range r.stageFree {
			r.stageFree[stage] = done
		}
	} else {
		b.moving, b.doneAfter = to, r.Steps+int64(len(to.Slots))
		r.shareLinks(now, done)
	}
	b.Moves = append(b.Moves, Move{now, done, moved})
}

// A seating is a placement, and the replica's number for the first GPU of each of its ranks.
type seating struct {
	*skew.Placement
	gpus []int
}

// seated returns a placement over the GPUs that now hold the replica's experts.
func (r *Replica) seated(p *skew.Placement) seating {
	if r.group != nil {
		return seating{p, r.group.gpus(r.group.members)}
	}
	s := seating{Placement: p}
	for rank := range p.Ranks {
		s.gpus = append(s.gpus, r.role.Plan.ExpertGPU(0, rank))
	}
	return s
}

// moveTime returns how long the weights take to move, and the size of those that come from GPUs and, as none
// holds them, from host memory. Layers move one after another, each as fast as its busiest rank can send or receive.
func (r *Role) moveTime(from, to seating) (total units.Micros, moved, loaded units.Bytes) {
	plan, fabric, size := r.Plan, r.Timer.Fabric(), r.Plan.ExpertBytes()
	latency := fabric.Send(plan.ExpertGroup, 0)
	copyTime := func(source, target int) units.Micros {
		low, high := min(from.gpus[source], to.gpus[target]), max(from.gpus[source], to.gpus[target])
		return fabric.Bandwidth(plan.GPU.Group(low, 2, high-low)).Transfer(size)
	}
	formerly := make([]int, to.Ranks)
	for rank, gpu := range to.gpus {
		formerly[rank] = slices.Index(from.gpus, gpu)
	}
	sending, receiving := make([]units.Micros, from.Ranks), make([]units.Micros, to.Ranks)
	for layer := range from.Slots {
		clear(sending)
		clear(receiving)
		gating.Moves(from.Placement, to.Placement, layer, formerly, func(expert, target int) {
			source, quickest := -1, units.Micros(0)
			for _, slot := range from.Copies(layer, expert) {
				holder := int(slot) / plan.ExpertsPerRank()
				if t := copyTime(holder, target); source < 0 || sending[holder]+t < sending[source]+quickest {
					source, quickest = holder, t
				}
			}
			if source < 0 {
				receiving[target] += plan.GPU.HostBandwidth.Transfer(size)
				loaded += size
				return
			}
			sending[source] += quickest
			receiving[target] += quickest
			moved += size * units.Bytes(plan.Slices())
		})
		total += latency + max(slices.Max(sending), slices.Max(receiving))
	}
	return total, moved, loaded
}
