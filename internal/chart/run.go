package chart

import (
	"slices"

	"moesim/sim"
)

// The names of the figures of [Run], in its order. [Layer] gives ExpertLoad and LayerTimeline.
const (
	LatencyHistogram  = "latency-histogram"
	LatencyCDF        = "latency-cdf"
	LatencyTail       = "latency-tail"
	RankTime          = "rank-time"
	OverTime          = "over-time"
	Replicas          = "replicas"
	CacheTiers        = "cache-tiers"
	ExpertLoad        = "expert-load"
	ExpertHeatMap     = "expert-heat-map"
	LayerTimeline     = "layer-timeline"
	ImbalanceOverTime = "imbalance-over-time"
	RankLoadsEPLB     = "rank-loads-eplb"
)

// Run returns the figures of a run, without those for which it has no data.
func Run(r *sim.Result) []Figure {
	set := latenciesOf(r)
	figures := []Figure{latencyHistogram(set), latencyCDF(set), latencyTail(set), rankTime(r), overTime(r.Series), replicasOverTime(r)}
	figures = append(figures, tiersOverTime(r))
	if s := r.Skew; s != nil {
		if s.HottestLayer < min(len(s.ExpertLoads), len(s.Layers)) {
			figures = append(figures, expertLoad(s.Layers[s.HottestLayer].Layer, s.ExpertLoads[s.HottestLayer], s.OverloadedAbove))
		}
		figures = append(figures, expertHeatMap(s))
		if s.Typical != nil {
			figures = append(figures, layerTimeline(s.Typical))
		}
		figures = append(figures, imbalanceOverTime(r.Series, s.Rebalances), rankLoads(s.RankLoadsBefore, s.RankLoadsAfter))
	}
	return withData(figures...)
}

// Layer returns the figures of one MoE layer: its experts' loads and its timeline.
func Layer(l *sim.LayerResult) []Figure {
	return withData(expertLoad(l.Layer, l.Loads, l.OverloadedAbove), layerTimeline(l))
}

func withData(figures ...Figure) []Figure {
	return slices.DeleteFunc(figures, func(f Figure) bool { return len(f.sheet.charts) == 0 })
}

// RunNames returns the name of every figure that [Run] can give.
func RunNames() []string {
	return []string{
		LatencyHistogram, LatencyCDF, LatencyTail, RankTime, OverTime, Replicas, CacheTiers,
		ExpertLoad, ExpertHeatMap, LayerTimeline, ImbalanceOverTime, RankLoadsEPLB,
	}
}

// LayerNames returns the name of every figure that [Layer] can give.
func LayerNames() []string { return []string{ExpertLoad, LayerTimeline} }
