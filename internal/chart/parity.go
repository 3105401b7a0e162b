package chart

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/plot/vg"
)

const (
	// tolerance is the half-width of a parity plot's band.
	tolerance = 0.2
	// maxLabelledDots is the most dots of a parity plot that can carry labels.
	maxLabelledDots = 40
)

// Parity plots predictions (Y) against measurements (X) on log axes, with the
// diagonal and a band of 20% round it. quantity names them and their unit, such
// as "mean TPOT (ms)". Dots that are not positive are left out.
func Parity(name, quantity string, dots []Dot) Figure {
	positive := logAxis("", nil).shows
	dots = slices.DeleteFunc(slices.Clone(dots), func(d Dot) bool { return !positive(d.X) || !positive(d.Y) })
	all := series(pen{}, dots)
	x := logAxis("Measured "+quantity, slices.Concat(all.xs, all.ys))
	x.max = max(x.max, x.min*1.5) // the band must fit
	y := x
	y.label = "Predicted " + quantity
	lo, hi, band := x.min, x.max, translucent(grey, 0.18)
	c := chart{x: x, y: y, marks: []mark{func(f frame) {
		fill(f.Canvas, band, []vg.Point{
			f.at(lo, lo), f.at(lo, lo*(1+tolerance)), f.at(hi/(1+tolerance), hi),
			f.at(hi, hi), f.at(hi, hi*(1-tolerance)), f.at(lo/(1-tolerance), lo),
		})
	}}}
	groups, keys := byGroup(dots, 0.75)
	c.series = numbersOf(groups, keys)
	// Small groups go on top, where large ones cannot hide them.
	slices.SortStableFunc(groups, func(a, b labelled) int { return cmp.Compare(len(b.xs), len(a.xs)) })
	c.marks = append(c.marks, column(groups, labelled.curve)...)
	edge := pen{colour: ink, width: 0.4, dashes: dashed}
	c.marks = append(c.marks, curve(meanPen, []float64{lo, hi}, []float64{lo, hi}),
		curve(edge, []float64{lo, hi / (1 + tolerance)}, []float64{lo * (1 + tolerance), hi}),
		curve(edge, []float64{lo / (1 - tolerance), hi}, []float64{lo, hi * (1 - tolerance)}))
	if len(dots) <= maxLabelledDots {
		c.marks = append(c.marks, pointLabels(groups...))
	}
	within := 0
	for _, d := range dots {
		if math.Abs(d.Y-d.X) <= tolerance*d.X {
			within++
		}
	}
	c.note = fmt.Sprintf("%d of %d within %g%%", within, len(dots), 100*tolerance)
	s := single(c, append(keys, key{"Exact", meanPen}, areaKey(fmt.Sprintf("±%g%%", 100*tolerance), band))...)
	s.widest, s.rowHeight = 320, 310 // a square
	return Figure{
		Name: name, Title: "Predicted against measured " + quantity, sheet: s,
		Caption: "Each point is one measured run. Above the diagonal the prediction is too high, and below it too low.",
	}
}
