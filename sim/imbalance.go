package sim

import (
	"cmp"
	"slices"

	"moesim/internal/gating"
	"moesim/internal/layout"
	"moesim/internal/metrics"
	"moesim/sim/internal/cluster"
	"moesim/sim/internal/step"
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

func routingOf(role *cluster.Role) routing {
	sum := routing{Loads: role.Experts.Loads}
	sum.Waits = make([]units.Micros, len(sum.Experts))
	for _, r := range role.Replicas {
		t := &r.Forward.Routing
		sum.Steps, sum.Tokens = sum.Steps+t.Steps, sum.Tokens+t.Tokens
		sum.Imbalance, sum.Dropped = sum.Imbalance+t.Imbalance, sum.Dropped+t.Dropped
		for layer, wait := range t.Waits {
			sum.Waits[layer] += wait
		}
	}
	return sum
}

// skewResult describes the routing so far. Skew takes the given share of the time of steps.
func (s *simulation) skewResult(stepShare float64) *SkewResult {
	served := routingOf(s.cluster.Roles[0])
	loads, tokens, dropped := metrics.CloneGrid(served.Experts), served.Tokens, served.Dropped
	for _, role := range s.cluster.Roles[1:] {
		other := routingOf(role)
		tokens, dropped = tokens+other.Tokens, dropped+other.Dropped
		for layer := range loads {
			metrics.AddCounts(loads[layer], other.Experts[layer])
		}
	}
	r := &SkewResult{
		StepRankMaxOverMean: ratio(served.Imbalance, served.Steps),
		DroppedFraction:     ratio(dropped, float64(tokens)*float64(s.Model.TopK*len(loads))),
		OverloadedAbove:     s.overloadedAbove(), OverloadedExperts: []OverloadedExpert{}, Layers: []LayerSkew{},
		Placement: s.first().Placement(),
	}
	if tokens > 0 {
		r.ExpertLoads, r.ExpertMaxOverMean = loads, meanMaxOverMean(loads)
		s.addOverloaded(r, float64(tokens)*float64(s.Model.TopK)/float64(s.Model.Experts))
	}
	if served.Tokens > 0 {
		r.RankMaxOverMean = meanMaxOverMean(served.Ranks)
		s.addLayers(r, &served)
		s.addCosts(r, &served, stepShare)
	}
	slices.SortFunc(r.OverloadedExperts, costliestFirst)
	if served.Tokens > 0 {
		s.addHottest(r, &served)
	}
	return r
}

func costliestFirst(a, b OverloadedExpert) int {
	switch {
	case a.Cost != b.Cost:
		return cmp.Compare(b.Cost, a.Cost)
	case a.LoadOverMean != b.LoadOverMean:
		return cmp.Compare(b.LoadOverMean, a.LoadOverMean)
	}
	return cmp.Or(a.Layer-b.Layer, a.Expert-b.Expert)
}

func meanMaxOverMean(layers [][]int64) *float64 {
	var sum float64
	for _, loads := range layers {
		sum += gating.MaxOverMean(loads)
	}
	return ratio(sum, len(layers))
}

// gpuOf returns the first GPU of an EP rank that serves a MoE layer.
func (s *side) gpuOf(layer, rank int) int {
	stage := slices.IndexFunc(s.Plan.Stages, func(st layout.Stage) bool { return layer < st.FirstMoE+st.MoE })
	return s.Plan.ExpertGPU(stage, rank)
}

func (s *simulation) addOverloaded(r *SkewResult, mean float64) {
	for layer, index := range s.Model.MoELayers() {
		for expert, n := range r.ExpertLoads[layer] {
			if over := float64(n) / mean; over > r.OverloadedAbove {
				gpu := s.serving().gpuOf(layer, rankOfSlot(r.Placement, r.Placement.Copies(layer, expert)[0]))
				r.OverloadedExperts = append(r.OverloadedExperts, OverloadedExpert{Layer: index, Expert: expert, Rank: gpu, LoadOverMean: over})
			}
		}
	}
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
			Layer: index, RankMaxOverMean: gating.MaxOverMean(ranks),
			WaitShare: float64(served.Waits[layer]) / max(allWaits, 1e-9), BusiestRank: s.serving().gpuOf(layer, busiest),
		}
		for len(l.HotExperts) < hotExperts && len(held) > 0 {
			hottest := slices.MaxFunc(held, func(a, b int32) int { return cmp.Compare(loads[a], loads[b]) })
			l.HotExperts = append(l.HotExperts, int(hottest))
			held = slices.DeleteFunc(held, func(expert int32) bool { return expert == hottest })
		}
		r.Layers = append(r.Layers, l)
	}
}

// addCosts finds what each overloaded expert costs. A layer waits for its
// busiest rank, so an expert costs as much as that rank's lead would shrink if it had the mean load.
func (s *simulation) addCosts(r *SkewResult, served *routing, stepShare float64) {
	indices, plan := s.Model.MoELayers(), s.serving().Plan
	for i := range r.OverloadedExperts {
		e := &r.OverloadedExperts[i]
		layer, _ := slices.BinarySearch(indices, e.Layer)
		ranks := overSum(served.Ranks[layer], plan.EP)
		busiest, copies := slices.Max(ranks), r.Placement.Copies(layer, e.Expert)
		if busiest <= 1 {
			continue
		}
		excess := (e.LoadOverMean - 1) * float64(plan.EP) / float64(s.Model.Experts)
		for _, slot := range copies {
			ranks[rankOfSlot(r.Placement, slot)] -= excess / float64(len(copies))
		}
		e.Cost = stepShare * r.Layers[layer].WaitShare * (busiest - max(slices.Max(ranks), 1)) / (busiest - 1)
	}
}

func rankOfSlot(p *skew.Placement, slot int32) int {
	after, _ := slices.BinarySearch(p.First, int(slot)+1)
	return after - 1
}

// addHottest describes the layer of the costliest expert or, if none is overloaded, the one that skew costs most in.
func (s *simulation) addHottest(r *SkewResult, served *routing) {
	cost := make([]float64, len(r.Layers))
	for layer := range cost {
		cost[layer] = r.Layers[layer].WaitShare
		if s.serving().Plan.EP == 1 {
			cost[layer] = gating.MaxOverMean(served.Experts[layer])
		}
	}
	layer := sortedBy(cost)[0]
	if len(r.OverloadedExperts) > 0 {
		layer, _ = slices.BinarySearch(s.Model.MoELayers(), r.OverloadedExperts[0].Layer)
	}
	loads, topK := served.Experts[layer], int64(s.Model.TopK)
	r.HottestLayer = layer
	r.Typical = s.layer(r.Placement, layer, overSum(loads, 1), max(served.Tokens/served.Steps, 1)*topK, s.usualSlowdown(layer))
	if plan := s.serving().Plan; s.serving().Balance.on() {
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
