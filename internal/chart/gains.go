package chart

import (
	"slices"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// GainsName is the name of the figure of [Gains].
const GainsName = "causes-and-remedies"

// A Change is a run's figures with something changed, over those without the change. One that does not apply is NaN.
type Change struct {
	Label                        string
	Throughput, TPOTP99, TTFTP99 float64
}

// Gains shows what removing each cause would gain, and what each remedy does.
func Gains(causes, remedies []Change) Figure {
	measures := []struct {
		key
		percent func(Change) float64
	}{
		{areaKey("Higher throughput", blue), func(c Change) float64 { return 100 * (c.Throughput - 1) }},
		{areaKey("Lower p99 TPOT", orange), func(c Change) float64 { return 100 * (1 - c.TPOTP99) }},
		{areaKey("Lower p99 TTFT", green), func(c Change) float64 { return 100 * (1 - c.TTFTP99) }},
	}
	var keys []key
	shown := []float64{0}
	for _, m := range measures {
		percents := column(slices.Concat(causes, remedies), m.percent)
		if anyShowable(percents) {
			keys, shown = append(keys, m.key), append(shown, column(percents, cutShort)...)
		}
	}
	x := linearAxis("Gain (%)", shown)
	if slices.Contains(shown, longestGain) || slices.Contains(shown, -longestGain) {
		x.label += "; longer bars are cut at 100"
	}
	var charts []chart
	panel := func(heading string, changes []Change) {
		labels := column(changes, func(c Change) string { return c.Label })
		c := chart{heading: heading, x: x, y: namedAxis("", make([]string, len(changes))).downward()}
		for i, m := range measures {
			percents, values := column(changes, m.percent), make([]float64, rowSlots*len(changes))
			for row, percent := range percents {
				values[rowSlots*row+labelSlots+i] = cutShort(percent)
			}
			c.marks = append(c.marks, bars(m.pen.colour, rightward, values))
			c.series = append(c.series, Series{Name: m.label, XLabel: "Gain (%)", YLabel: "Row", X: percents, Y: counting(percents), Labels: labels})
		}
		if len(changes) > 0 {
			c.marks = append(c.marks, rowLabels(labels))
			charts = append(charts, c)
		}
	}
	panel("Without each cause", causes)
	panel("With each remedy", remedies)
	s := grid(charts, keys...)
	s.abreast = 1.25 * pageWidth // each panel needs the room for a long label
	s.rowHeight, s.leastRow = 0, xAxisHeight+rowSlots*slotHeight*vg.Length(max(len(causes), len(remedies)))
	return Figure{
		Name: GainsName, Title: "What holds it back, and what would help", sheet: s,
		Caption: "Causes are taken away one at a time, so their gains do not add up. A bar to the left of the line is a loss.",
	}
}

// A row is divided into slots: some for its label, one for the bar of each measure, and a gap.
const (
	labelSlots, rowSlots = 3, 7
	slotHeight           = 4.2 // points
	longestGain          = 100 // percent
)

func cutShort(percent float64) float64 { return min(max(percent, -longestGain), longestGain) }

// rowLabels writes each row's label above its bars, where a long one has the whole width, and rules zero beside them.
func rowLabels(labels []string) mark {
	return func(f frame) {
		var zeros [][]vg.Point
		for row, label := range labels {
			top := float64(row) - 0.5 + float64(labelSlots)/rowSlots
			zeros = append(zeros, []vg.Point{f.at(0, top), f.at(0, float64(row)+0.5-1.0/rowSlots)})
			at := vg.Point{X: f.Min.X + labelGap/2, Y: f.at(0, top).Y + headingGap}
			f.FillText(f.text.style(tickFont, draw.XLeft, draw.YBottom), at, f.text.fit(label, tickFont, f.Size().X-labelGap/2))
		}
		stroke(f.Canvas, guide(ink, nil), zeros...)
	}
}
