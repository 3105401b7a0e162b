package sim

import (
	"cmp"
	"slices"

	"moesim/sim/layout"
	"moesim/sim/metrics"
	"moesim/sim/step"
	"moesim/skew"
	"moesim/units"
)

// hotExperts is how many of a busy rank's experts a layer's summary names.
const hotExperts = 3

// routing is where the tokens of all a side's replicas have gone.
type routing struct {
	step.RoutingTally
	step.Loads
}

func (s *side) routing() routing {
	sum := routing{Loads: s.experts.Loads}
	sum.Waits = make([]units.Micros, len(sum.Experts))
	for _, r := range s.replicas {
		t := &r.forward.Routing
		sum.Steps, sum.Tokens = sum.Steps+t.Steps, sum.Tokens+t.Tokens
		sum.Imbalance, sum.Dropped = sum.Imbalance+t.Imbalance, sum.Dropped+t.Dropped
		for layer, wait := range t.Waits {
			sum.Waits[layer] += wait
		}
	}
	return sum
}

func (s *simulation) skewResult() *SkewResult {
	served, first := s.serve.routing(), s.serve.replicas[0]
	loads, tokens, dropped := served.Experts, served.Tokens, served.Dropped
	if s.prefill != nil {
		prefilled := s.prefill.routing()
		loads, tokens, dropped = prefilled.Experts, tokens+prefilled.Tokens, dropped+prefilled.Dropped
		for layer := range loads {
			metrics.AddCounts(loads[layer], served.Experts[layer])
		}
	}
	r := &SkewResult{
		StepRankMaxOverMean: ratio(served.Imbalance, served.Steps),
		DroppedFraction:     ratio(dropped, float64(tokens)*float64(s.Model.TopK*len(loads))),
		OverloadedAbove:     s.overloadedAbove(), OverloadedExperts: []OverloadedExpert{}, Layers: []LayerSkew{},
		Placement: first.forward.Placement(),
	}
	if first.rebalancer != nil {
		r.Rebalances = first.rebalancer.log
	}
	if tokens > 0 {
		r.ExpertLoads, r.ExpertMaxOverMean = loads, meanMaxOverMean(loads)
		s.addOverloaded(r, float64(tokens)*float64(s.Model.TopK)/float64(s.Model.Experts))
	}
	if served.Tokens > 0 {
		r.RankMaxOverMean = meanMaxOverMean(served.Ranks)
		s.addLayers(r, &served)
		s.addHottest(r, &served)
	}
	return r
}

func meanMaxOverMean(layers [][]int64) *float64 {
	var sum float64
	for _, loads := range layers {
		sum += skew.MaxOverMean(loads)
	}
	return ratio(sum, len(layers))
}

// gpuOf returns the first GPU of an EP rank that serves a MoE layer.
func (s *side) gpuOf(layer, rank int) int {
	stage := slices.IndexFunc(s.Plan.Stages, func(st layout.Stage) bool { return layer < st.FirstMoE+st.MoE })
	return stage*s.Plan.Ranks() + rank*s.Plan.Slices()
}

func (s *simulation) addOverloaded(r *SkewResult, mean float64) {
	for layer, index := range s.Model.MoELayers() {
		for expert, n := range r.ExpertLoads[layer] {
			if over := float64(n) / mean; over > r.OverloadedAbove {
				rank, _ := slices.BinarySearch(r.Placement.First, int(r.Placement.Copies(layer, expert)[0])+1)
				r.OverloadedExperts = append(r.OverloadedExperts, OverloadedExpert{index, expert, s.serve.gpuOf(layer, rank-1), over})
			}
		}
	}
	slices.SortStableFunc(r.OverloadedExperts, func(a, b OverloadedExpert) int { return cmp.Compare(b.LoadOverMean, a.LoadOverMean) })
}

func (s *simulation) addLayers(r *SkewResult, served *routing) {
	var allWaits float64
	for _, wait := range served.Waits {
		allWaits += float64(wait)
	}
	for layer, index := range s.Model.MoELayers() {
		ranks, loads := served.Ranks[layer], served.Experts[layer]
		busiest := slices.Index(ranks, slices.Max(ranks))
		held := slices.Clone(r.Placement.Slots[layer][r.Placement.First[busiest]:r.Placement.First[busiest+1]])
		l := LayerSkew{
			Layer: index, RankMaxOverMean: skew.MaxOverMean(ranks),
			WaitShare: float64(served.Waits[layer]) / max(allWaits, 1e-9), BusiestRank: s.serve.gpuOf(layer, busiest),
		}
		for len(l.HotExperts) < hotExperts && len(held) > 0 {
			hottest := slices.MaxFunc(held, func(a, b int32) int { return cmp.Compare(loads[a], loads[b]) })
			l.HotExperts = append(l.HotExperts, int(hottest))
			held = slices.DeleteFunc(held, func(expert int32) bool { return expert == hottest })
		}
		r.Layers = append(r.Layers, l)
	}
}

// addHottest describes the layer that skew costs most in.
func (s *simulation) addHottest(r *SkewResult, served *routing) {
	cost := make([]float64, len(r.Layers))
	for layer := range cost {
		if cost[layer] = r.Layers[layer].WaitShare; s.serve.Plan.EP == 1 {
			cost[layer] = skew.MaxOverMean(served.Experts[layer])
		}
	}
	layer := sortedBy(cost)[0]
	loads, topK := served.Experts[layer], int64(s.Model.TopK)
	r.HottestLayer = layer
	r.Typical = s.layer(r.Placement, layer, overSum(loads, 1), max(served.Tokens/served.Steps, 1)*topK, s.usualSlowdown(layer))
	if plan := s.serve.Plan; s.serve.Balance.on() {
		plain := skew.Linear(layer+1, s.Model.Experts, plan.EP, max(plan.EP-s.Model.Experts, 0))
		r.RankLoadsBefore = overSum(rankLoads(plain, layer, loads), plan.EP)
		r.RankLoadsAfter = overSum(rankLoads(r.Placement, layer, loads), plan.EP)
	}
}

// overSum scales counts so that they sum to total.
func overSum(counts []int64, total int) []float64 {
	var sum float64
	for _, n := range counts {
		sum += float64(n)
	}
	scaled := make([]float64, len(counts))
	for i, n := range counts {
		scaled[i] = float64(n) / sum * float64(total)
	}
	return scaled
}
