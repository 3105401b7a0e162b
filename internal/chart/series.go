package chart

import (
	"math"
	"slices"

	"moesim/internal/metrics"
	"moesim/sim"
)

// latencyOverTime returns the chart of a mean latency, or none if it has no samples.
func (k *clock) latencyOverTime(heading, label string, ms []float64) []chart {
	if !anyShowable(ms) {
		return nil
	}
	c := chart{heading: heading, y: wideOr(zeroAxis, label, ms), marks: []mark{bridged(guide(ink, nil), k.seconds, ms)}}
	c.keep("", k.seconds, ms)
	return []chart{c}
}

func (k *clock) ttftOverTime(r *sim.Result) []chart {
	if r.Phase() == sim.DecodeOnly {
		return nil
	}
	return k.latencyOverTime("Time to first token", "Mean TTFT (ms)", column(r.Series, func(p metrics.Point) float64 { return orGap(p.TTFT) }))
}

func (k *clock) overTime(r *sim.Result) Figure {
	queued := column(r.Series, func(p metrics.Point) float64 { return p.Queued })
	running := column(r.Series, func(p metrics.Point) float64 { return p.Running })
	kv := column(r.Series, func(p metrics.Point) float64 { return 100 * p.KVUse })
	if slices.Max(slices.Concat(queued, running)) == 0 {
		return Figure{}
	}
	keys := []key{{"Running requests", solid(blue)}, {"Queued requests", solid(vermilion)}}
	queue := chart{heading: "Queue", y: zeroAxis("Requests", slices.Concat(queued, running))}
	queue.plot(keys[0], k.seconds, running)
	queue.plot(keys[1], k.seconds, queued)
	cache := chart{heading: "KV cache", y: zeroAxis("Blocks in use (%)", kv)}
	cache.plot(key{pen: solid(green)}, k.seconds, kv)
	itl := k.latencyOverTime("Inter-token latency", "Mean ITL (ms)", column(r.Series, func(p metrics.Point) float64 { return orGap(p.ITL) }))
	charts := slices.Concat(k.ttftOverTime(r), itl, []chart{queue, cache})
	if label, ok := map[sim.Phase]string{sim.PrefillOnly: "Prompts/s", sim.DecodeOnly: "Output tokens/s"}[r.Phase()]; ok {
		tokens := column(r.Series, func(p metrics.Point) float64 { return p.OutputTokensPerS })
		throughput := chart{heading: "Throughput", y: zeroAxis(label, tokens)}
		throughput.plot(key{pen: guide(ink, nil)}, k.seconds, tokens)
		charts = slices.Insert(charts, len(charts)-2, throughput)
	}
	return k.figure(Figure{
		Name: OverTime, Title: "Latency, queue and KV use over time",
		Caption: "Means over short stretches of the run. Faint lines cross stretches without samples.",
	}, charts, keys...)
}

// beforeDrain returns how many points come before the drain, in which requests
// have stopped arriving and a quarter of those that were running have gone.
func beforeDrain(points []metrics.Point) int {
	const left = 0.75
	last := len(points) - 1
	for last >= 0 && points[last].ArrivalsPerS == 0 {
		last--
	}
	if last < 0 {
		return len(points)
	}
	most := slices.Max(column(points[last:], func(p metrics.Point) float64 { return p.Running }))
	end := len(points)
	for end > last+1 && points[end-1].Running < left*most {
		end--
	}
	return end
}

// imbalanceOverTime leaves out the drain, whose few tokens fall unevenly wherever the experts are.
func (k *clock) imbalanceOverTime(points []metrics.Point) Figure {
	ratios, end := column(points, func(p metrics.Point) float64 { return orGap(p.Imbalance) }), beforeDrain(points)
	caption := "The busiest rank's assignments over the mean, in each layer of each step, averaged over short stretches of the run."
	if end < len(points) {
		caption += " The line stops at the drain, where batches are too small for any placement to balance."
	}
	for i := end; i < len(ratios); i++ {
		ratios[i] = math.NaN()
	}
	// Without expert parallelism every rank has the same load, but for rounding.
	if !slices.ContainsFunc(ratios, func(r float64) bool { return r > 1+1e-6 }) {
		return Figure{}
	}
	line := key{"Imbalance", solid(blue)}
	c := chart{y: linearAxis("Busiest rank's load / mean", append([]float64{1}, ratios...))}
	c.marks = []mark{hline(meanPen, 1), bridged(line.pen, k.seconds, ratios)}
	c.keep(line.label, k.seconds, ratios)
	return k.figure(Figure{Name: ImbalanceOverTime, Title: "Rank imbalance over time", Caption: caption}, []chart{c}, line, key{"Balanced", meanPen})
}
