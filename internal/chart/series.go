package chart

import (
	"math"
	"slices"

	"gonum.org/v1/plot/vg"

	"moesim/internal/metrics"
	"moesim/sim"
)

func timeAxis(points []metrics.Point) (axis, []float64) {
	seconds := column(points, func(p metrics.Point) float64 { return p.Seconds })
	a := zeroAxis("Time (s)", seconds)
	if end := seconds[len(seconds)-1] + seconds[0]; end > tiniest {
		a.max = end
	}
	return a, seconds
}

func overTime(points []metrics.Point) Figure {
	if len(points) == 0 {
		return Figure{}
	}
	x, seconds := timeAxis(points)
	queued := column(points, func(p metrics.Point) float64 { return p.Queued })
	running := column(points, func(p metrics.Point) float64 { return p.Running })
	kv := column(points, func(p metrics.Point) float64 { return 100 * p.KVUse })
	if slices.Max(slices.Concat(queued, running)) == 0 {
		return Figure{}
	}
	var charts []chart
	latency := func(heading, label string, of func(metrics.Point) *float64) {
		// A decode-only run starts with first tokens that take no time, which would stretch a log axis.
		if ms := column(column(points, of), func(v *float64) float64 { return math.Round(1e3*orGap(v)) / 1e3 }); anyShowable(ms) {
			charts = append(charts, chart{heading: heading, x: x, y: wideOr(zeroAxis, label, ms), marks: []mark{bridged(guide(ink, nil), seconds, ms)}})
		}
	}
	latency("Time to first token", "Mean TTFT (ms)", func(p metrics.Point) *float64 { return p.TTFT })
	latency("Inter-token latency", "Mean ITL (ms)", func(p metrics.Point) *float64 { return p.ITL })
	charts = append(charts,
		chart{
			heading: "Queue", x: x, y: zeroAxis("Requests", slices.Concat(queued, running)),
			marks: []mark{curve(solid(blue), seconds, running), curve(solid(vermilion), seconds, queued)},
		},
		chart{heading: "KV cache", x: x, y: zeroAxis("Blocks in use (%)", kv), marks: []mark{curve(solid(green), seconds, kv)}},
	)
	return Figure{
		Name: OverTime, Title: "Latency, queue and KV use over time",
		Caption: "Means over short stretches of the run. Faint lines cross stretches without samples.",
		sheet:   grid(charts, key{"Running requests", solid(blue)}, key{"Queued requests", solid(vermilion)}),
	}
}

func imbalanceOverTime(points []metrics.Point, rebalances []sim.Rebalance) Figure {
	ratios := column(points, func(p metrics.Point) float64 { return orGap(p.Imbalance) })
	// Without expert parallelism every rank has the same load, but for rounding.
	if !slices.ContainsFunc(ratios, func(r float64) bool { return r > 1+1e-6 }) {
		return Figure{}
	}
	x, seconds := timeAxis(points)
	c := chart{x: x, y: linearAxis("Busiest rank's load / mean", append([]float64{1}, ratios...))}
	keys := []key{{"Imbalance", solid(blue)}, {"Balanced", meanPen}}
	if len(rebalances) > 0 {
		rebalance := guide(orange, nil)
		rebalance.width = min(rebalance.width, max(0.2, 60/vg.Length(len(rebalances))))
		done := column(rebalances, func(r sim.Rebalance) float64 { return r.DoneS })
		c.marks = append(c.marks, vline(rebalance, slices.DeleteFunc(done, func(s float64) bool { return s > x.max })...))
		keys = append(keys, key{"New placement takes effect", guide(orange, nil)})
	}
	c.marks = append(c.marks, hline(meanPen, 1), bridged(solid(blue), seconds, ratios))
	return Figure{
		Name: ImbalanceOverTime, Title: "Rank imbalance over time", sheet: single(c, keys...),
		Caption: "The busiest rank's assignments over the mean, in each layer of each step, averaged over short stretches of the run.",
	}
}
