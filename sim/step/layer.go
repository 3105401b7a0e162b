package step

import (
	"cmp"
	"slices"

	"moesim/skew"
	"moesim/topology/collective"
	"moesim/topology/kernel"
	"moesim/units"
)

// An expertLayer works out one MoE layer for each EP rank, from the counts of
// its logical experts. It is scratch space, overwritten by each call.
type expertLayer struct {
	*Timer
	capacityFactor float64

	slotRows []int64
	kept     []int64
	reach    reach

	ranks   []rankWork
	sent    collective.Traffic // by the average rank
	dropped int64
}

// rankWork is one EP rank's part of a layer. Times that do not depend on the
// routing are left out.
type rankWork struct {
	rows                       int64
	hit                        int
	paddedRows                 float64
	dispatch, experts, combine units.Micros
}

func newExpertLayer(t *Timer, capacityFactor float64) *expertLayer {
	return &expertLayer{
		Timer: t, capacityFactor: capacityFactor,
		slotRows: make([]int64, t.plan.Slots), kept: make([]int64, t.model.Experts),
		reach: newReach(t.plan), ranks: make([]rankWork, t.plan.EP),
	}
}

// capacity returns the assignments that one expert accepts from a batch.
func (e *expertLayer) capacity(tokens int64) int64 {
	if e.capacityFactor == 0 {
		return tokens
	}
	return skew.Capacity(e.capacityFactor, int(tokens), e.model.TopK, e.model.Experts)
}

// load puts a batch's assignments on the ranks and times their experts.
func (e *expertLayer) load(placement *skew.Placement, layer int, tokens int64, counts []int64) {
	if e.dropped = 0; e.capacityFactor > 0 {
		capacity := e.capacity(tokens)
		for expert, n := range counts {
			e.kept[expert] = min(n, capacity)
			e.dropped += n - e.kept[expert]
		}
		counts = e.kept
	}
	placement.Spread(layer, counts, e.slotRows)
	for rank := range e.ranks {
		var rows, tiles, hit int64
		for _, n := range e.slotRows[placement.First[rank]:placement.First[rank+1]] {
			rows += n
			tiles += int64(uint64(n+kernel.Tile-1) / kernel.Tile)
			hit += min(n, 1)
		}
		w := rankWork{rows: rows, hit: int(hit), paddedRows: float64(tiles * kernel.Tile)}
		w.experts = e.expertKernel.Time(w.hit, float64(rows), w.paddedRows)
		e.ranks[rank] = w
	}
}

// send times the all-to-all of the batch last loaded, with its tokens spread
// evenly over the senders. A rank takes as long as the busier of its two
// directions, so a hot rank is slow to receive and slow to reply. Unless
// counted is set, the reach is the one that the rows imply.
func (e *expertLayer) send(m mode, placement *skew.Placement, tokens int64, counted bool) {
	if !e.allToAll() {
		return
	}
	x := &e.exchanges[m]
	if !x.perExpert() {
		if !counted {
			e.reach.expect(e.slotRows, placement.First, tokens)
		}
		if e.model.GroupsPerToken > 0 && e.model.ExpertGroups > 1 {
			e.reach.limitToGroups(e.model.ExpertGroups, e.model.GroupsPerToken, tokens)
		}
	}
	e.sent = collective.Traffic{}
	for rank := range e.ranks {
		in := x.inbound(&e.reach, rank, e.ranks[rank].rows)
		e.sent.Copies += in.Copies / float64(len(e.ranks))
		e.sent.Remote += in.Remote / float64(len(e.ranks))
	}
	for rank := range e.ranks {
		w := &e.ranks[rank]
		in := x.inbound(&e.reach, rank, w.rows)
		busier := collective.Traffic{Copies: max(in.Copies, e.sent.Copies), Remote: max(in.Remote, e.sent.Remote)}
		w.dispatch, w.combine = x.Dispatch(busier), x.Combine(busier)
	}
}

// A Layer is one MoE layer under given loads, from the gate's output to the
// end of the combine.
type Layer struct {
	Tokens int
	Time   units.Micros
	Ranks  []LayerRank // one for each GPU of the expert group
}

// LayerRank is one GPU's part of a [Layer].
type LayerRank struct {
	Assignments                int64
	Dispatch, Experts, Combine units.Micros
	ComputeBound               bool // FLOPs, and not reading weights, limit its experts
}

// Layer times one MoE layer of a placement, with the batch spread evenly over
// the DP ranks. counts has the assignments of each logical expert.
func (t *Timer) Layer(placement *skew.Placement, layer int, counts []int64, capacityFactor float64) Layer {
	var assignments int64
	for _, n := range counts {
		assignments += n
	}
	tokens := max(units.CeilDiv(int(assignments), t.model.TopK), 1)
	each := t.routedTokens(units.CeilDiv(tokens, t.plan.DP))
	m := decodeMode
	if each > t.profile.LowLatencyTokens {
		m = prefillMode
	}
	e := newExpertLayer(t, capacityFactor)
	e.load(placement, layer, int64(tokens), counts)
	e.send(m, placement, int64(tokens), false)
	l := e.describe(tokens, nil)
	_, after := t.tpCollectives(units.CeilDiv(tokens, t.plan.DP))
	for i := range l.Ranks {
		l.Ranks[i].Combine += after
	}
	l.Time += after
	return l
}

// describe returns the layer last loaded, for each GPU. slowdown, if given, is by GPU.
func (e *expertLayer) describe(handed int, slowdown []float64) Layer {
	out, back := e.gather(handed)
	l := Layer{Tokens: handed, Ranks: make([]LayerRank, e.plan.Ranks())}
	var slowest LayerRank
	for gpu := range l.Ranks {
		w := &e.ranks[e.plan.Seat(gpu).EP]
		r := LayerRank{w.rows, w.dispatch + out, w.experts, w.combine + back, e.expertKernel.ComputeBound(w.hit, w.paddedRows)}
		if slowdown != nil {
			r.Experts *= units.Micros(slowdown[gpu])
		}
		r.Experts += e.expertKernel.Overhead(handed)
		slowest.Dispatch, slowest.Experts, slowest.Combine = max(slowest.Dispatch, r.Dispatch), max(slowest.Experts, r.Experts), max(slowest.Combine, r.Combine)
		l.Ranks[gpu] = r
	}
	l.Time = slowest.Dispatch + slowest.Experts + slowest.Combine
	return l
}

// Straggler returns the first of the GPUs whose experts finish last.
func (l *Layer) Straggler() int {
	slowest := slices.MaxFunc(l.Ranks, func(a, b LayerRank) int { return cmp.Compare(a.Experts, b.Experts) })
	return slices.Index(l.Ranks, slowest)
}
