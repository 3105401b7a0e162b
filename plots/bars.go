package plots

import (
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Bars draws a horizontal bar for each label, the first on top, with its value beside it.
func Bars(name, xLabel string, labels []string, values []float64) Figure {
	n := min(len(labels), len(values))
	labels, values = labels[:n], values[:n]
	x := zeroAxis(xLabel, values)
	room := 2 * margin * (x.max - x.min) // for the values
	if x.max += room; x.min < 0 {
		x.min -= room
	}
	s := single(chart{x: x, y: namedAxis("", labels).downward(), marks: []mark{
		bars(blue, rightward, column(values, func(v float64) float64 { return max(v, 0) })),
		bars(vermilion, rightward, column(values, func(v float64) float64 { return min(v, 0) })),
		upright(meanPen, 0), barValues(values),
	}})
	s.rowHeight = vg.Length(xAxisHeight + 18*max(n, 2))
	return Figure{Name: name, Title: xLabel, Caption: "Each bar is labelled with its value.", sheet: s}
}

func barValues(values []float64) mark {
	return func(f frame) {
		for i, v := range values {
			if !showable(v) {
				continue
			}
			align, gap := draw.XLeft, vg.Point{X: 3}
			if v < 0 {
				align, gap = draw.XRight, vg.Point{X: -3}
			}
			f.FillText(f.text.style(tickFont, align, draw.YCenter), f.at(v, float64(i)).Add(gap), number(v, 3))
		}
	}
}
