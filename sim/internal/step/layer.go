package step

import (
	"cmp"
	"slices"

	"moesim/internal/collective"
	"moesim/internal/gating"
	"moesim/internal/kernel"
	"moesim/skew"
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
	dispatcher

	ranks   []rankWork
	sent    collective.Traffic // by the average rank
	dropped int64
	tokens  float64 // of the batch last sent
}

// rankWork is one EP rank's part of a layer. Times that do not depend on the
// routing are left out.
type rankWork struct {
	rows                       int64
	shared                     int64   // rows of a fused shared expert, beside the routed ones
	received                   float64 // those of them that came from other ranks
	hit                        int
	paddedRows                 float64
	dispatch, experts, combine units.Micros
}

func newExpertLayer(t *Timer, capacityFactor float64) *expertLayer {
	e := &expertLayer{
		Timer: t, capacityFactor: capacityFactor,
		slotRows: make([]int64, t.plan.Slots), kept: make([]int64, t.model.Experts),
		reach: newReach(t.plan), ranks: make([]rankWork, t.plan.EP),
	}
	e.chooseDispatch()
	return e
}

// capacity returns the assignments that one expert accepts from a batch.
func (e *expertLayer) capacity(tokens int64) int64 {
	if e.capacityFactor == 0 {
		return tokens
	}
	return gating.Capacity(e.capacityFactor, int(tokens), e.model.TopK, e.model.Experts)
}

// load puts a batch's assignments on the ranks and times their experts.
func (e *expertLayer) load(placement *skew.Placement, layer int, tokens int64, counts []int64) {
	e.dropped = 0
	if e.capacityFactor > 0 {
		capacity := e.capacity(tokens)
		for expert, n := range counts {
			e.kept[expert] = min(n, capacity)
			e.dropped += n - e.kept[expert]
		}
		counts = e.kept
	}
	for _, expert := range placement.Missing(layer) {
		e.dropped += counts[expert]
	}
	e.spread(placement, layer, counts)
	for rank := range e.ranks {
		var rows, tiles, hit int64
		for _, n := range e.slotRows[placement.First[rank]:placement.First[rank+1]] {
			rows += n
			tiles += int64(uint64(n+kernel.Tile-1) / kernel.Tile)
			hit += min(n, 1)
		}
		e.ranks[rank] = rankWork{rows: rows, hit: int(hit), paddedRows: float64(tiles * kernel.Tile)}
	}
	if e.device.FusedShared {
		e.placeShared(tokens)
	}
	for rank := range e.ranks {
		w := &e.ranks[rank]
		if w.shared > 0 {
			w.hit++
			w.paddedRows += float64(units.CeilDiv(w.shared, kernel.Tile) * kernel.Tile)
		}
		w.experts = e.expertKernel.Time(w.hit, float64(w.rows+w.shared), w.paddedRows)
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
	e.sent, e.tokens = collective.Traffic{}, float64(tokens)
	senders := float64(e.plan.AttentionRanks())
	for rank := range e.ranks {
		in := e.inbound(x, rank)
		e.sent.Copies += in.Copies / senders
		e.sent.Remote += in.Remote / senders
	}
	dispatch, combine := x.Dispatch(e.sent), x.Combine(e.sent)
	for rank := range e.ranks {
		w := &e.ranks[rank]
		w.dispatch, w.combine = dispatch, combine
		if in := e.inbound(x, rank); in.Copies > e.sent.Copies || in.Remote > e.sent.Remote {
			busier := collective.Traffic{Copies: max(in.Copies, e.sent.Copies), Remote: max(in.Remote, e.sent.Remote)}
			w.dispatch, w.combine = x.Dispatch(busier), x.Combine(busier)
		}
	}
	if x.Fused {
		e.fuseTransfers(x)
	}
}

// fuseTransfers leaves of each rank's transfers what outlasts the slowest experts, when one kernel does both.
func (e *expertLayer) fuseTransfers(x *exchange) {
	var slowest units.Micros
	for _, w := range e.ranks {
		slowest = max(slowest, w.experts)
	}
	floor := x.Latency()
	for rank := range e.ranks {
		w := &e.ranks[rank]
		links := w.dispatch + w.combine
		left := max(links-slowest, floor) / links
		w.dispatch, w.combine = left*w.dispatch, left*w.combine
	}
}

// A Layer is one MoE layer under given loads, from the gate's output to the
// end of the combine.
type Layer struct {
	Tokens int
	Time   units.Micros
	// Balancing is the start of every rank's Dispatch, in which they work out where tokens go.
	Balancing units.Micros
	// Fetch is how long a DWDP rank takes to get the layer's experts, while it computes the layer before.
	Fetch units.Micros
	Ranks []LayerRank // one for each GPU that holds experts
	// Straggler is the GPU whose experts take longest. It never waits.
	Straggler int
}

// LayerRank is one GPU's part of a [Layer].
type LayerRank struct {
	Assignments                int64
	Dispatch, Experts, Combine units.Micros
	ComputeBound               bool // FLOPs, and not reading weights, limit its experts
}

// Slowdown is how many times longer a faulty expert group takes. The zero value is a sound one.
type Slowdown struct {
	GPUs  []float64 // to compute, for each GPU that holds experts
	Links float64
}

// Layer times one MoE layer of a placement, with the batch spread evenly over
// the DP ranks. counts has the assignments of each logical expert.
func (t *Timer) Layer(placement *skew.Placement, layer int, counts []int64, capacityFactor float64, slow Slowdown) Layer {
	var assignments int64
	for _, n := range counts {
		assignments += n
	}
	tokens := max(units.CeilDiv(int(assignments), t.model.TopK), 1)
	each := t.device.RoutedTokens(units.CeilDiv(tokens, t.plan.DP))
	m := decodeMode
	if each > t.profile.LowLatencyTokens {
		m = prefillMode
	}
	e := newExpertLayer(t, capacityFactor)
	e.load(placement, layer, int64(tokens), counts)
	e.send(m, placement, int64(tokens), false)
	l := e.describe(tokens, slow.GPUs)
	_, after := t.device.AroundExperts(units.CeilDiv(tokens, t.plan.DP))
	links := units.Micros(max(slow.Links, 1))
	l.Balancing, l.Fetch = l.Balancing*links, t.fetchTime()*links
	for i := range l.Ranks {
		r := &l.Ranks[i]
		r.Dispatch, r.Combine = r.Dispatch*links, (r.Combine+after)*links
	}
	last := l.Ranks[l.Straggler]
	l.Time = last.Dispatch + last.Experts + last.Combine
	return l
}

// describe returns the layer last loaded, for each GPU. slowdown, if given, is by GPU.
func (e *expertLayer) describe(handed int, slowdown []float64) Layer {
	out, back := e.gather(handed)
	l := Layer{Tokens: handed, Ranks: make([]LayerRank, e.plan.ExpertRanks())}
	l.Balancing = e.counting + e.solving
	var slowest LayerRank
	for gpu := range l.Ranks {
		w := &e.ranks[gpu/e.plan.Slices()]
		r := LayerRank{w.rows, l.Balancing + w.dispatch + out, w.experts, w.combine + back, e.expertKernel.ComputeBound(w.hit, w.paddedRows)}
		if slowdown != nil {
			r.Experts *= units.Micros(slowdown[gpu])
		}
		r.Experts += e.expertKernel.Overhead(handed)
		slowest.Dispatch, slowest.Combine = max(slowest.Dispatch, r.Dispatch), max(slowest.Combine, r.Combine)
		slowest.Experts = max(slowest.Experts, r.Experts)
		l.Ranks[gpu] = r
	}
	l.Time = slowest.Dispatch + slowest.Experts + slowest.Combine
	l.findStraggler(slowest)
	return l
}

// findStraggler names the GPU with the slowest experts and, among equals, the
// slowest links. Dispatch and combine each end with their slowest GPU, which
// may be another: one with more rows in fewer tiles, say. That delay holds up
// the straggler too, so it counts as communication and not as waiting for it.
func (l *Layer) findStraggler(slowest LayerRank) {
	last := slices.MaxFunc(l.Ranks, func(a, b LayerRank) int {
		return cmp.Or(cmp.Compare(a.Experts, b.Experts), cmp.Compare(a.Dispatch+a.Combine, b.Dispatch+b.Combine))
	})
	l.Straggler = slices.Index(l.Ranks, last)
	for i := range l.Ranks {
		r := &l.Ranks[i]
		r.Dispatch = slowest.Dispatch - max(0, last.Dispatch-r.Dispatch)
		r.Combine = slowest.Combine - max(0, last.Combine-r.Combine)
	}
}
