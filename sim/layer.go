package sim

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"moesim/input"
	"moesim/internal/gating"
	"moesim/sim/internal/step"
	"moesim/skew"
)

// DefaultTokens is the batch that [Place] and [Layer] describe unless told otherwise.
const DefaultTokens = 256

// maxLayerAssignments keeps one layer's counts exact in a float64.
const maxLayerAssignments = 1 << 40

// Layer times one MoE layer rank by rank. With explicit loads in whole
// assignments and tokens 0, it uses those loads exactly. Otherwise it routes
// a batch of that many tokens through the most uneven layer.
func Layer(c Config, tokens int) (*LayerResult, error) {
	if c.Model.Experts == 0 {
		return nil, input.Problemf("model", "%s is dense and has no MoE layer", c.Model.Name).Try("use run or place")
	}
	d, err := deploy(&c)
	if err != nil {
		return nil, err
	}
	var total float64
	for _, load := range c.Skew.Loads {
		total += load
	}
	fractional := slices.ContainsFunc(c.Skew.Loads, func(load float64) bool { return load != math.Trunc(load) })
	if tokens > 0 || total == 0 || fractional {
		total = float64(cmp.Or(tokens, DefaultTokens)) * float64(c.Model.TopK)
	}
	if total > maxLayerAssignments {
		return nil, input.Problemf("skew.loads", "%g assignments are above the limit of %d", total, maxLayerAssignments).Try("scale the loads down")
	}
	shares := d.popularity.Shares(0, 0)
	imbalance := make([]float64, len(shares))
	for layer := range shares {
		imbalance[layer] = gating.MaxOverMean(shares[layer])
		if d.serving().Plan.EP > 1 {
			imbalance[layer] = gating.MaxOverMean(rankLoads(d.serving().placement, layer, apportion(shares[layer], 1<<24)))
		}
	}
	layer := sortedBy(imbalance)[0]
	r := d.layer(d.serving().placement, layer, shares[layer], int64(total), step.Slowdown{})
	r.Notes = d.fileNotes()
	return r, nil
}

// usualSlowdown returns the faults that slowed a MoE layer of the first replica for most of the run.
func (s *simulation) usualSlowdown(layer int) step.Slowdown {
	slow := step.Slowdown{GPUs: slices.Repeat([]float64{1}, s.serving().Plan.ExpertRanks())}
	for _, f := range s.Faults {
		lasted := min(s.now()-f.At.Std(), cmp.Or(f.For.Std(), s.now()))
		if lasted <= s.now()/2 || f.Rank >= s.serving().Plan.ReplicaGPUs() {
			continue
		}
		slow.Links = max(slow.Links, f.LinkSlowdown)
		if gpu := f.Rank - s.serving().gpuOf(layer, 0); gpu >= 0 && gpu < len(slow.GPUs) {
			slow.GPUs[gpu] = max(slow.GPUs[gpu], f.Slowdown)
		}
	}
	return slow
}

// layer times one layer with the given shares of some assignments.
func (d *deployment) layer(placement *skew.Placement, layer int, shares []float64, assignments int64, slow step.Slowdown) *LayerResult {
	m, side := &d.Model, d.serving()
	counts := apportion(shares, assignments)
	if d.Skew.Loads == nil {
		gating.NewDrawer(shares, m.TopK).Draw(rand.New(rand.NewPCG(d.Seed, uint64(layer))), assignments/int64(m.TopK), counts)
	}
	timed := side.timer.Layer(placement, layer, counts, side.Balance.CapacityFactor, slow)

	even := slices.Repeat([]float64{1 / float64(m.Experts)}, m.Experts)
	if side.Plan.Slots > m.Experts {
		placement = skew.Balance(slices.Repeat([][]float64{even}, layer+1), side.Plan.Slots, side.Plan.EP, 1, 1)
	}
	balanced := side.timer.Layer(placement, layer, evenCounts(m.Experts, assignments), 0, slow)

	first := side.gpuOf(layer, 0)
	r := &LayerResult{
		Layer: m.MoELayers()[layer], Tokens: timed.Tokens, Loads: counts,
		MeanLoad: float64(assignments) / float64(m.Experts), MaxOverMean: gating.MaxOverMean(counts),
		StragglerRank: first + timed.Straggler, OverloadedAbove: d.overloadedAbove(), OverloadedExperts: []int{},
		BalancingUS: float64(timed.Balancing), FetchUS: float64(timed.Fetch),
		LayerUS: float64(timed.Time), BalancedLayerUS: float64(balanced.Time), Regime: HBM, GPUs: d.GPUs(),
	}
	if timed.Ranks[timed.Straggler].ComputeBound {
		r.Regime = Compute
	}
	for expert, n := range counts {
		if float64(n) > r.OverloadedAbove*r.MeanLoad {
			r.OverloadedExperts = append(r.OverloadedExperts, expert)
		}
	}
	for rank, w := range timed.Ranks {
		r.Ranks = append(r.Ranks, layerRank(first+rank, w, &timed))
	}
	return r
}

func layerRank(rank int, w step.LayerRank, l *step.Layer) LayerRank {
	idle := max(0, l.Time-w.Dispatch-w.Experts-w.Combine)
	if idle < 1e-9*l.Time { // rounding
		idle = 0
	}
	return LayerRank{rank, w.Assignments, float64(w.Dispatch), float64(w.Experts), float64(w.Combine), float64(idle)}
}

func (d *deployment) overloadedAbove() float64 {
	return cmp.Or(d.Skew.Overloaded, gating.DefaultOverloaded)
}

// apportion divides a total by shares, giving what is left over to the largest remainders.
func apportion(shares []float64, total int64) []int64 {
	counts, remainders := make([]int64, len(shares)), make([]float64, len(shares))
	left := total
	for i, share := range shares {
		whole, fraction := math.Modf(share * float64(total))
		counts[i], remainders[i] = int64(whole), fraction
		left -= counts[i]
	}
	for _, i := range sortedBy(remainders)[:max(0, min(left, int64(len(shares))))] {
		counts[i]++
	}
	return counts
}

// evenCounts divides a total evenly, and spreads what is left over across the ids.
func evenCounts(experts int, total int64) []int64 {
	counts, n := make([]int64, experts), int64(experts)
	for i := range n {
		counts[i] = total*(i+1)/n - total*i/n
	}
	return counts
}

// rankLoads returns what each EP rank gets of one layer's counts.
func rankLoads(p *skew.Placement, layer int, counts []int64) []int64 {
	return p.RankRows(layer, counts, make([]int64, len(p.Slots[layer])), make([]int64, p.Ranks))
}

// sortedBy returns the indices of values, largest first, with ties in order.
func sortedBy[T cmp.Ordered](values []T) []int {
	order := make([]int, len(values))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(values[b], values[a]) })
	return order
}
