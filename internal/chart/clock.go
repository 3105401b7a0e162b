package chart

import (
	"image/color"
	"slices"

	"gonum.org/v1/plot/vg"

	"moesim/internal/metrics"
	"moesim/sim"
)

// A clock is a run's time axis, with the marks that every chart on it has:
// what was not measured, faults, changes of an expert group, and rebalances.
type clock struct {
	x       axis
	seconds []float64 // of the run's series
	marks   []mark
	keys    []key
	events  []Series
	window  string // a sentence on what was measured
}

// namedFaults is the most faults whose ranks a legend names.
const namedFaults = 3

// clockOf needs a run that has a series.
func clockOf(r *sim.Result) *clock {
	k := &clock{seconds: column(r.Series, func(p metrics.Point) float64 { return p.Seconds })}
	k.x = zeroAxis("Time (s)", k.seconds)
	if end := k.seconds[len(k.seconds)-1] + k.seconds[0]; end > tiniest {
		k.x.max = end
	}
	k.markWindow(&r.Window)
	for _, f := range r.Faults {
		label, colour := f.String(), yellow
		if len(r.Faults) > namedFaults {
			label = map[sim.Resource]string{sim.Outage: "Ranks down", sim.SlowRank: "A slow rank", sim.Links: "Slow links"}[f.Kind]
		}
		if f.Kind == sim.Outage {
			colour = vermilion
		}
		k.shade(areaKey(label, translucent(colour, 0.22)), f.FromS, f.UntilS)
	}
	if r.Skew == nil {
		return k
	}
	for _, g := range r.Skew.Regroupings {
		until := g.StartS
		if g.DoneS != nil {
			until = *g.DoneS
		}
		k.shade(areaKey("Expert group changes", translucent(purple, 0.45)), g.StartS, until)
	}
	k.markRebalances(r.Skew.Rebalances)
	return k
}

func (k *clock) markWindow(w *sim.Window) {
	unmeasured := areaKey("Not measured", translucent(grey, 0.16))
	if w.FromS > 0 {
		k.shade(unmeasured, 0, w.FromS)
	}
	if w.UntilS > 0 && w.UntilS < k.seconds[len(k.seconds)-1] {
		k.shade(unmeasured, w.UntilS, k.x.max)
	}
	k.window = "The whole run is measured."
	if k.keys != nil {
		k.window = "Grey is outside the measuring window."
	}
}

func (k *clock) markRebalances(rebalances []sim.Rebalance) {
	done := column(rebalances, func(r sim.Rebalance) float64 { return r.DoneS })
	done = slices.DeleteFunc(done, func(s float64) bool { return s > k.x.max })
	if len(done) == 0 {
		return
	}
	rebalance := key{"EPLB rebalance", guide(orange, nil)}
	thin := rebalance.pen
	thin.width = min(thin.width, max(0.1, 8/vg.Length(len(done)))) // so that many do not hide the curves
	k.marks, k.keys = append(k.marks, vline(thin, done...)), append(k.keys, rebalance)
	k.events = append(k.events, Series{Name: rebalance.label, X: done})
}

// shade marks a span of time.
func (k *clock) shade(span key, from, until float64) {
	k.marks = append(k.marks, band(span.pen.colour, from, until))
	k.events = append(k.events, Series{Name: span.label, X: []float64{from, until}, Labels: []string{"from", "until"}})
	if !slices.ContainsFunc(k.keys, func(earlier key) bool { return earlier.label == span.label }) {
		k.keys = append(k.keys, span)
	}
}

// band fills a chart from one x to another, and is wide enough to see.
func band(colour color.NRGBA, from, until float64) mark {
	return func(f frame) {
		a, b := f.at(from, f.y.min), f.at(until, f.y.max)
		b.X = max(b.X, a.X+1)
		fill(f.Canvas, colour, box(a, b))
	}
}

// figure sets charts on the time axis, over its marks.
func (k *clock) figure(f Figure, charts []chart, keys ...key) Figure {
	for i := range charts {
		charts[i].x, charts[i].marks = k.x, slices.Concat(k.marks, charts[i].marks)
	}
	f.sheet, f.Caption = grid(charts, slices.Concat(keys, k.keys)...), f.Caption+" "+k.window
	f.sheet.events = k.events
	return f
}
