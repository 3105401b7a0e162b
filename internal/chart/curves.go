package chart

import (
	"image/color"

	"gonum.org/v1/plot/vg"
)

// runs places a series on the page, broken wherever a value cannot be shown.
func (f frame) runs(xs, ys []float64) [][]vg.Point {
	var runs [][]vg.Point
	broken := true
	for i := range min(len(xs), len(ys)) {
		if !f.x.shows(xs[i]) || !f.y.shows(ys[i]) {
			broken = true
			continue
		}
		if broken {
			runs, broken = append(runs, nil), false
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], f.at(xs[i], ys[i]))
	}
	return runs
}

// thin drops the points that lie within half a line's width of both the last
// one kept and the next, which keeps the ends of every long segment.
func thin(points []vg.Point) []vg.Point {
	near := func(a, b vg.Point) bool { return a.Sub(b).Dot(a.Sub(b)) < 0.6*0.6 }
	kept := make([]vg.Point, 0, len(points))
	for i, p := range points {
		if i == 0 || i == len(points)-1 || !near(p, kept[len(kept)-1]) || !near(p, points[i+1]) {
			kept = append(kept, p)
		}
	}
	return kept
}

// curve draws a series with the line and the symbol of its pen. A point with
// no neighbour to join is drawn as a dot.
func curve(p pen, xs, ys []float64) mark {
	return func(f frame) {
		var lines, symbols [][]vg.Point
		drawn := map[vg.Point]bool{}
		for _, run := range f.runs(xs, ys) {
			lines = append(lines, thin(run))
			if p.symbol == nil && len(run) == 1 {
				symbols = append(symbols, diamond.at(run[0], 1))
			}
			for _, at := range run {
				// Symbols within a point of each other look like one.
				if cell := rounded(at.Scale(0.1)); p.symbol != nil && !drawn[cell] {
					drawn[cell] = true
					symbols = append(symbols, p.symbol.at(at, p.radius))
				}
			}
		}
		stroke(f.Canvas, p, lines...)
		fill(f.Canvas, p.colour, symbols...)
	}
}

// bridged draws a series, and a faint line across its gaps.
func bridged(p pen, xs, ys []float64) mark {
	return func(f frame) {
		var gaps [][]vg.Point
		runs := f.runs(xs, ys)
		for i := 1; i < len(runs); i++ {
			gaps = append(gaps, []vg.Point{runs[i-1][len(runs[i-1])-1], runs[i][0]})
		}
		stroke(f.Canvas, guide(translucent(p.colour, 0.3), nil), gaps...)
		curve(p, xs, ys)(f)
	}
}

// errorBars draws an interval at each x.
func errorBars(colour color.NRGBA, xs, low, high []float64) mark {
	return func(f frame) {
		var lines [][]vg.Point
		for i := range min(len(xs), len(low), len(high)) {
			if f.x.shows(xs[i]) && showable(low[i]) && showable(high[i]) {
				a, b, serif := f.at(xs[i], low[i]), f.at(xs[i], high[i]), vg.Point{X: 2}
				lines = append(lines, []vg.Point{a, b}, []vg.Point{a.Sub(serif), a.Add(serif)}, []vg.Point{b.Sub(serif), b.Add(serif)})
			}
		}
		stroke(f.Canvas, guide(colour, nil), lines...)
	}
}

// vline rules a line up the chart at each x.
func vline(p pen, xs ...float64) mark {
	return func(f frame) {
		var lines [][]vg.Point
		for _, x := range xs {
			if f.x.shows(x) {
				lines = append(lines, []vg.Point{f.at(x, f.y.min), f.at(x, f.y.max)})
			}
		}
		stroke(f.Canvas, p, lines...)
	}
}

// hline rules a line across the chart.
func hline(p pen, y float64) mark {
	return func(f frame) { curve(p, []float64{f.x.min, f.x.max}, []float64{y, y})(f) }
}
