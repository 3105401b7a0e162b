package chart

import (
	"fmt"
	"math"
	"slices"

	"moesim/sim"
)

// The names of the figures of [Compare], in its order.
const (
	LatencyThroughput = "latency-throughput"
	LoadSweep         = "load-sweep"
	CDFLowLoad        = "latency-cdf-low-load" // with a single load, the only one of the two
	CDFHighLoad       = "latency-cdf-high-load"
)

// A Candidate is one deployment under a series of loads.
type Candidate struct {
	Label   string
	Loads   []float64
	Results []*sim.Result // one for each load; nil where it failed
}

// A measure is one figure of a result.
type measure struct {
	label string
	of    func(*sim.Result) *float64
}

var (
	meanTPOT = measure{"Mean TPOT (ms)", func(r *sim.Result) *float64 { return LatenciesOf(r).TPOT.Mean }}
	meanTTFT = measure{"Mean TTFT (ms)", func(r *sim.Result) *float64 { return LatenciesOf(r).TTFT.Mean }}
	p99TPOT  = measure{"p99 TPOT (ms)", func(r *sim.Result) *float64 { return LatenciesOf(r).TPOT.P99 }}
	p99TTFT  = measure{"p99 TTFT (ms)", func(r *sim.Result) *float64 { return LatenciesOf(r).TTFT.P99 }}
)

// at returns the result under a load, or nil.
func (c Candidate) at(load float64) *sim.Result {
	if i := slices.Index(c.Loads, load); i >= 0 && i < len(c.Results) {
		return c.Results[i]
	}
	return nil
}

// line returns a measure by rising load.
func (c Candidate) line(m measure) Line {
	loads := slices.Sorted(slices.Values(c.Loads))
	return Line{Label: c.Label, X: loads, Y: column(loads, func(load float64) float64 {
		if r := c.at(load); r != nil {
			return orGap(m.of(r))
		}
		return math.NaN()
	})}
}

// Compare returns the figures of a comparison, without those for which it has
// no data. loadLabel names the load and its unit, such as "Concurrency".
func Compare(loadLabel string, candidates []Candidate) []Figure {
	var loads []float64
	for _, c := range candidates {
		loads = append(loads, slices.DeleteFunc(slices.Clone(c.Loads), func(load float64) bool { return c.at(load) == nil })...)
	}
	if len(loads) == 0 {
		return nil
	}
	lowest, highest := slices.Min(loads), slices.Max(loads)
	figures := []Figure{latencyThroughput(loadLabel, candidates)}
	low := distributionsAt(CDFLowLoad, loadLabel, lowest, candidates)
	if lowest == highest {
		return withData(append(figures, low)...)
	}
	return withData(append(figures, loadSweep(loadLabel, candidates), low, distributionsAt(CDFHighLoad, loadLabel, highest, candidates))...)
}

// throughputOf is of output tokens, unless the candidates only prefill.
func throughputOf(candidates []Candidate) measure {
	for _, c := range candidates {
		if slices.ContainsFunc(c.Results, func(r *sim.Result) bool { return r != nil && r.Phase() != sim.PrefillOnly }) {
			return measure{"Output tokens/s per GPU", func(r *sim.Result) *float64 { return r.OutputTokensPerSPerGPU }}
		}
	}
	return measure{"Input tokens/s per GPU", func(r *sim.Result) *float64 { return r.Sides[0].InputTokensPerSPerGPU }}
}

func candidateLabels(candidates []Candidate) []string {
	return column(candidates, func(c Candidate) string { return c.Label })
}

func latencyThroughput(loadLabel string, candidates []Candidate) Figure {
	var charts []chart
	throughput := throughputOf(candidates)
	for _, m := range []measure{meanTPOT, meanTTFT, p99TPOT, p99TTFT} {
		var c chart
		var series []labelled
		var xs, ys []float64
		for i, candidate := range candidates {
			x, y := candidate.line(throughput), candidate.line(m)
			loads := column(x.X, func(load float64) string { return number(load, 5) })
			series = append(series, labelled{pen: seriesPen(i), xs: x.Y, ys: y.Y, labels: loads})
			c.marks = append(c.marks, curve(seriesPen(i), x.Y, y.Y))
			c.series = append(c.series, Series{Name: candidate.Label, X: x.Y, Y: y.Y, Labels: loads})
			xs, ys = append(xs, x.Y...), append(ys, y.Y...)
		}
		if anyShowable(xs) && anyShowable(ys) {
			c.x, c.y = wideOr(zeroAxis, throughput.label, xs), wideOr(zeroAxis, m.label, ys)
			c.x.max, c.y.max = c.x.value(1+margin), c.y.value(1+margin) // for the last label
			c.marks = append(c.marks, pointLabels(series...))
			charts = append(charts, c)
		}
	}
	s := grid(charts, seriesKeys(candidateLabels(candidates))...)
	s.legend = append(s.legend, areaKey("Point labels: "+loadLabel, paper))
	return Figure{
		Name: LatencyThroughput, Title: "Latency against throughput", sheet: s,
		Caption: "Each point is one load, and is labelled with it. Lower and further right is better.",
	}
}

func loadSweep(loadLabel string, candidates []Candidate) Figure {
	f := Sweep(LoadSweep, loadLabel, column([]measure{throughputOf(candidates), p99TTFT, meanTPOT, p99TPOT}, func(m measure) Panel {
		return Panel{m.label, column(candidates, func(c Candidate) Line { return c.line(m) })}
	}))
	f.Title, f.Caption = "Throughput and latency against load", "Where two lines cross, the better candidate changes."
	return f
}

func distributionsAt(name, loadLabel string, load float64, candidates []Candidate) Figure {
	f := Distributions(name, candidateLabels(candidates), column(candidates, func(c Candidate) Latencies {
		if r := c.at(load); r != nil {
			return LatenciesOf(r)
		}
		return Latencies{}
	}))
	f.Title = fmt.Sprintf("%s (%s: %s)", f.Title, loadLabel, digits(load, 6))
	return f
}
