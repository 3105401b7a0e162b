package chart

import (
	"fmt"
	"slices"

	"moesim/internal/metrics"
	"moesim/sim"
)

// Latencies are the distributions of one run, simulated or measured.
type Latencies struct{ TTFT, TPOT, ITL, E2E metrics.Distribution }

// LatenciesOf returns those of a run's latencies that mean something. A run of
// one phase has no end-to-end time, and one that only decodes has no TTFT.
func LatenciesOf(r *sim.Result) Latencies {
	return Latencies{r.TTFT, r.TPOT, r.ITL, r.E2E}.in(r.Phase())
}

func (l Latencies) in(phase sim.Phase) Latencies {
	switch phase {
	case sim.PrefillOnly:
		return Latencies{TTFT: l.TTFT}
	case sim.DecodeOnly:
		return Latencies{TPOT: l.TPOT, ITL: l.ITL}
	}
	return l
}

// A latency is one of the four that a run measures.
type latency struct {
	name, meaning string
	samples       string // what it is measured on
	of            func(Latencies) metrics.Distribution
}

var latencies = []latency{
	{"TTFT", "Time to first token", "requests", func(l Latencies) metrics.Distribution { return l.TTFT }},
	{"TPOT", "Time per output token", "requests", func(l Latencies) metrics.Distribution { return l.TPOT }},
	{"ITL", "Inter-token latency", "tokens", func(l Latencies) metrics.Distribution { return l.ITL }},
	{"E2E", "End-to-end latency", "requests", func(l Latencies) metrics.Distribution { return l.E2E }},
}

var p50Pen, p99Pen = guide(ink, dotted), guide(vermilion, dashed)

// chart returns an empty chart whose x axis spans the distributions.
func (l latency) chart(distributions ...metrics.Distribution) chart {
	var ends []float64
	for _, d := range distributions {
		if len(d.Bins) > 0 {
			ends = append(ends, d.Bins[0].MS, d.Bins[len(d.Bins)-1].MS)
		}
	}
	return chart{heading: l.name, x: wideOr(linearAxis, l.meaning+" (ms)", ends)}
}

// latencyPanels has a chart for each latency with samples, drawn by body, with p50 and p99 marked.
func latencyPanels(set Latencies, body func(*chart, latency, metrics.Distribution)) sheet {
	var charts []chart
	for _, l := range latencies {
		d := l.of(set)
		if len(d.Bins) == 0 {
			continue
		}
		c := l.chart(d)
		body(&c, l, d)
		p50, p99 := d.Percentile(50), d.Percentile(99)
		c.note = fmt.Sprintf("p50 %s, p99 %s", duration(p50), duration(p99))
		c.keep("p50", []float64{p50}, nil)
		c.keep("p99", []float64{p99}, nil)
		c.marks = append(c.marks, vline(p50Pen, p50), vline(p99Pen, p99))
		charts = append(charts, c)
	}
	return grid(charts, key{"Median (p50)", p50Pen}, key{"99th percentile (p99)", p99Pen})
}

// shareOf opens a caption with what some distributions count.
func shareOf(sets ...Latencies) string {
	if slices.ContainsFunc(sets, func(l Latencies) bool { return len(l.ITL.Bins) > 0 }) {
		return "The share of requests, or of tokens for ITL,"
	}
	return "The share of requests"
}

func duration(ms float64) string {
	if ms >= 1000 {
		return digits(ms/1000, 3) + " s"
	}
	return digits(ms, 3) + " ms"
}

func latencyHistogram(set Latencies) Figure {
	return Figure{
		Name: LatencyHistogram, Title: "Latency histograms",
		Caption: shareOf(set) + " at each latency. On a log axis the bins widen with the latency.",
		sheet: latencyPanels(set, func(c *chart, l latency, d metrics.Distribution) {
			shares := histogram(d, c.x)
			c.y = zeroAxis("Share of "+l.samples+" (%)", shares)
			c.marks = []mark{bars(skyBlue, upward, shares)}
			c.keep("", column(counting(shares), func(i float64) float64 { return c.x.value((i + 0.5) / float64(len(shares))) }), shares)
		}),
	}
}

// histogram returns the percentage of samples in each of equal parts of an axis.
func histogram(d metrics.Distribution, a axis) []float64 {
	const parts = 40
	shares := make([]float64, parts)
	for _, b := range d.Bins {
		shares[min(int(a.position(b.MS)*parts), parts-1)] += 100 * float64(b.Count) / float64(d.Count)
	}
	return shares
}

func cumulativeAxis(l latency) axis {
	return axis{label: "Share of " + l.samples + " (%)", max: 102}
}

func latencyCDF(set Latencies) Figure {
	return Figure{
		Name: LatencyCDF, Title: "Cumulative latency distributions",
		Caption: shareOf(set) + " that took no longer than each latency.",
		sheet: latencyPanels(set, func(c *chart, l latency, d metrics.Distribution) {
			xs, ys := staircase(d)
			c.y = cumulativeAxis(l)
			c.plot(key{pen: solid(blue)}, xs, ys)
		}),
	}
}

// staircase returns the corners of the cumulative distribution, in percent.
func staircase(d metrics.Distribution) (ms, percent []float64) {
	ms, percent = make([]float64, 0, 2*len(d.Bins)), make([]float64, 0, 2*len(d.Bins))
	for _, b := range d.Bins {
		ms = append(ms, b.MS, b.MS)
		percent = append(percent, 100*float64(b.Cumulative-b.Count)/float64(d.Count), 100*float64(b.Cumulative)/float64(d.Count))
	}
	return ms, percent
}

func latencyTail(set Latencies) Figure {
	return Figure{
		Name: LatencyTail, Title: "Latency tails",
		Caption: shareOf(set) + " that took longer than each latency, on a log scale: 1% is p99 and 0.1% is p99.9.",
		sheet: latencyPanels(set, func(c *chart, l latency, d metrics.Distribution) {
			xs, ys := staircase(d)
			floor := min(50/float64(d.Count), 0.5) // half a sample, and below p99
			for i, y := range ys {
				ys[i] = max(100-y, floor)
			}
			c.y = axis{label: "Slower " + l.samples + " (%)", min: floor, max: 130, log: true}
			c.plot(key{pen: solid(blue)}, xs, ys)
		}),
	}
}

// latencyByClass sets the first few classes of requests side by side or, with sessions, first turns beside later ones.
func latencyByClass(r *sim.Result) Figure {
	var labels []string
	var sets []Latencies
	for _, class := range r.Classes[:min(len(r.Classes), len(seriesColours))] {
		labels, sets = append(labels, class.Name), append(sets, Latencies{TTFT: class.TTFT, TPOT: class.TPOT}.in(r.Phase()))
	}
	title := "Latency of each class"
	if len(labels) < len(r.Classes) {
		title = fmt.Sprintf("Latency of the first %d of %d classes", len(labels), len(r.Classes))
	}
	if s := r.Sessions; s != nil && len(labels) < 2 {
		title, labels = "Latency of first and later turns", []string{"First turns", "Later turns"}
		sets = []Latencies{Latencies{TTFT: s.FirstTurnTTFT}.in(r.Phase()), Latencies{TTFT: s.LaterTurnTTFT}.in(r.Phase())}
	}
	if len(labels) < 2 {
		return Figure{}
	}
	f := Distributions(LatencyByClass, labels, sets)
	f.Title = title
	return f
}

// Distributions overlays the cumulative latency distributions of several runs,
// one for each label.
func Distributions(name string, labels []string, sets []Latencies) Figure {
	sets = sets[:min(len(sets), len(labels))]
	var charts []chart
	for _, l := range latencies {
		distributions := column(sets, l.of)
		if !slices.ContainsFunc(distributions, func(d metrics.Distribution) bool { return len(d.Bins) > 0 }) {
			continue
		}
		c := l.chart(distributions...)
		c.y = cumulativeAxis(l)
		for i, d := range distributions {
			if len(d.Bins) > 0 {
				xs, ys := staircase(d)
				marked := seriesPen(i).symbolOnly(2.3)
				c.plot(key{labels[i], seriesPen(i).lineOnly()}, xs, ys)
				c.marks = append(c.marks, curve(marked, []float64{d.Percentile(50), d.Percentile(99)}, []float64{50, 99}))
			}
		}
		charts = append(charts, c)
	}
	var keys []key
	for i, set := range sets {
		if slices.ContainsFunc(latencies, func(l latency) bool { return len(l.of(set).Bins) > 0 }) {
			keys = append(keys, key{labels[i], seriesPen(i)})
		}
	}
	s := grid(charts, keys...)
	s.legend = append(s.legend, areaKey("Symbols: p50 and p99", paper))
	return Figure{
		Name: name, Title: "Latency distributions", sheet: s,
		Caption: shareOf(sets...) + " that took no longer than each latency. Further left is faster; symbols mark p50 and p99.",
	}
}
