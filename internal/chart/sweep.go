package chart

import (
	"slices"
	"strings"
)

// A Line is one candidate's values along a sweep. A NaN in Y leaves a gap.
type Line struct {
	Label     string
	X, Y      []float64
	Low, High []float64 // optional: the interval round each Y
	Ticks     []string  // optional: names that stand in for X, when it is not a number
}

// A Panel is one quantity of a sweep.
type Panel struct {
	YLabel string
	Lines  []Line
}

// sweptPoints is the most points of a line that stand for chosen settings. More are a series, such as over time.
const sweptPoints = 32

// Sweep plots each panel against the swept setting. Lines with the same label
// look the same in every panel. An axis is logarithmic where its values lie far
// apart, unless its label ends in "(%)". One that ends in "(ms)" turns to seconds where they are long.
func Sweep(name, xLabel string, panels []Panel) Figure {
	var lines []Line
	for _, p := range panels {
		lines = append(lines, p.Lines...)
	}
	x := sweptAxis(xLabel, lines)
	if x.log && slices.ContainsFunc(lines, func(l Line) bool { return len(l.X) > sweptPoints }) {
		x = zeroAxis(xLabel, slices.Concat(column(lines, func(l Line) []float64 { return l.X })...))
	}
	labels := distinct(column(lines, func(l Line) string { return l.Label }))
	keys := seriesKeys(labels)
	var charts []chart
	for _, p := range panels {
		c := chart{x: x}
		var values []float64
		for _, l := range p.Lines {
			i := slices.Index(labels, l.Label)
			xs, pen := l.X, seriesPen(i)
			if x.names != nil {
				xs = column(l.Ticks, func(tick string) float64 { return float64(slices.Index(x.names, tick)) })
			}
			if len(xs) > sweptPoints {
				pen = pen.lineOnly()
				keys[i].pen = pen
			}
			c.marks = append(c.marks, errorBars(pen.colour, xs, l.Low, l.High), curve(pen, inOrder(xs, xs), inOrder(xs, l.Y)))
			c.series = append(c.series, Series{Name: l.Label, X: xs, Y: l.Y, Low: l.Low, High: l.High, Labels: l.Ticks})
			values = slices.Concat(values, l.Y, l.Low, l.High)
		}
		c.y = wideOr(zeroAxis, p.YLabel, values)
		if strings.HasSuffix(p.YLabel, "(%)") {
			c.y = zeroAxis(p.YLabel, values)
		}
		if anyShowable(values) {
			charts = append(charts, c)
		}
	}
	f := Figure{Name: name, Title: "Results against " + xLabel, Caption: "Each point is one simulated setting.", sheet: grid(charts, keys...)}
	if slices.ContainsFunc(lines, func(l Line) bool { return len(l.Low) > 0 }) {
		f.Caption += " Whiskers show its interval."
	}
	return f
}

// sweptAxis has its ticks at the values that were tried.
func sweptAxis(label string, lines []Line) axis {
	var names []string
	var values []float64
	for _, l := range lines {
		names, values = append(names, l.Ticks...), append(values, l.X...)
	}
	if len(names) > 0 {
		return namedAxis(label, distinct(names))
	}
	slices.Sort(values)
	a := wideOr(linearAxis, label, values)
	a.values = slices.Compact(values)
	if len(a.values) > 1 && len(a.values) <= sweptPoints && a.values[0] == 0 { // a baseline's symbols must not lie on the frame
		a.min = -margin * a.max
	}
	return a
}

func seriesKeys(labels []string) []key {
	keys := make([]key, len(labels))
	for i, label := range labels {
		keys[i] = key{label, seriesPen(i)}
	}
	return keys
}
