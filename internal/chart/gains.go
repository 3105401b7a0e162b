package chart

import (
	"slices"

	"gonum.org/v1/plot/vg"
)

// GainsName is the name of the figure of [Gains].
const GainsName = "causes-and-remedies"

// A Change is a run's figures with something changed, over those without the change.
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
	const cut, slots = 100, 5 // each row has a slot for each measure, and an empty one on either side
	var keys []key
	shown := []float64{0}
	for _, m := range measures {
		keys = append(keys, m.key)
		for _, c := range slices.Concat(causes, remedies) {
			shown = append(shown, min(max(m.percent(c), -cut), cut))
		}
	}
	x := linearAxis("Gain (%)", shown)
	if slices.Contains(shown, cut) || slices.Contains(shown, -cut) {
		x.label += "; longer bars are cut at 100"
	}
	var charts []chart
	panel := func(heading string, changes []Change) {
		c := chart{heading: heading, x: x, y: namedAxis("", column(changes, func(c Change) string { return c.Label })).downward()}
		for i, m := range measures {
			values := make([]float64, slots*len(changes))
			for row, change := range changes {
				values[slots*row+1+i] = min(max(m.percent(change), -cut), cut)
			}
			c.marks = append(c.marks, bars(m.pen.colour, rightward, values))
		}
		if len(changes) > 0 {
			c.marks = append(c.marks, vline(guide(ink, nil), 0))
			charts = append(charts, c)
		}
	}
	panel("Without each cause", causes)
	panel("With each remedy", remedies)
	s := grid(charts, keys...)
	s.columns, s.rowHeight = 1, vg.Length(xAxisHeight+20+22*max(len(causes), len(remedies)))
	return Figure{
		Name: GainsName, Title: "What holds it back, and what would help", sheet: s,
		Caption: "Causes are taken away one at a time, so their gains do not add up. A bar to the left of the line is a loss.",
	}
}
