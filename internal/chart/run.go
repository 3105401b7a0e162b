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
	LatencyByClass    = "latency-by-class"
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
	set := LatenciesOf(r)
	figures := []Figure{latencyHistogram(set), latencyCDF(set), latencyTail(set), latencyByClass(r), rankTime(r)}
	var imbalance Figure
	if len(r.Series) > 0 {
		k := clockOf(r)
		figures, imbalance = append(figures, k.overTime(r), k.replicasOverTime(r), k.tiersOverTime(r)), k.imbalanceOverTime(r.Series)
	}
	if s := r.Skew; s != nil {
		figures = append(figures, hottestLayer(s), expertHeatMap(s))
		if s.Typical != nil {
			figures = append(figures, layerTimeline(s.Typical))
		}
		figures = append(figures, imbalance, rankLoads(s.RankLoadsBefore, s.RankLoadsAfter))
	}
	return About(subjectOf(r), withData(figures...)...)
}

func subjectOf(r *sim.Result) string {
	if r.Model == "" {
		return r.Layout
	}
	return r.Model + " as " + r.Layout
}

// Layer returns the figures of one MoE layer: its experts' loads and its timeline.
func Layer(l *sim.LayerResult) []Figure {
	return withData(expertLoad(l.Layer, l.Loads, l.OverloadedAbove, nil), layerTimeline(l))
}

func withData(figures ...Figure) []Figure {
	return slices.DeleteFunc(figures, func(f Figure) bool { return len(f.sheet.charts) == 0 })
}

// RunNames returns the name of every figure that [Run] can give.
func RunNames() []string {
	return []string{
		LatencyHistogram, LatencyCDF, LatencyTail, LatencyByClass, RankTime, OverTime, Replicas, CacheTiers,
		ExpertLoad, ExpertHeatMap, LayerTimeline, ImbalanceOverTime, RankLoadsEPLB,
	}
}

// LayerNames returns the name of every figure that [Layer] can give.
func LayerNames() []string { return []string{ExpertLoad, LayerTimeline} }
