package chart

// RunNames returns the name of every figure that [Run] can give.
func RunNames() []string {
	return []string{
		LatencyHistogram, LatencyCDF, LatencyTail, RankTime, OverTime, ExpertLoad, ExpertHeatMap, LayerTimeline, ImbalanceOverTime, RankLoadsEPLB,
	}
}

// LayerNames returns the name of every figure that [Layer] can give.
func LayerNames() []string { return []string{ExpertLoad, LayerTimeline} }
