package chart

import (
	"cmp"
	"image/color"
	"slices"
	"strings"

	"gonum.org/v1/plot/vg"
)

// FrontierName is the name of the figure of [Frontier].
const FrontierName = "frontier"

// Frontier plots every candidate of a search. It joins and labels those that no
// other beats on both axes, and stars the best, which may be nil.
func Frontier(xLabel, yLabel string, all, frontier []Dot, best *Dot) Figure {
	groups, keys := byGroup(all, 0.7)
	frontier = slices.SortedStableFunc(slices.Values(frontier), func(a, b Dot) int { return cmp.Compare(a.X, b.X) })
	edge := series(pen{colour: ink, width: 0.9, symbol: circle, radius: 4}, frontier)
	marks := append([]mark{edge.curve(), edge.inlay(paper, 3.3)}, column(groups, labelled.curve)...)
	if len(frontier) > 0 {
		keys = append(keys, key{"Frontier", edge.pen.lineOnly()})
	}
	named, everything := []labelled{edge}, slices.Concat(all, frontier)
	if best != nil {
		pick := series(pen{colour: ink, symbol: star, radius: 5.2}, []Dot{*best})
		if i := slices.IndexFunc(frontier, func(d Dot) bool { return d.X == best.X && d.Y == best.Y }); i >= 0 {
			pick.labels[0], edge.labels[i] = cmp.Or(best.Label, edge.labels[i]), ""
		}
		named, everything = []labelled{pick, edge}, append(everything, *best)
		marks = append(marks, pick.curve(), pick.inlay(yellow, 3.6))
		keys = append(keys, key{strings.TrimSuffix("Best: "+pick.labels[0], ": "), pick.pen})
	}
	for _, g := range groups {
		g.labels = nil // they only keep labels off their dots
		named = append(named, g)
	}
	span := series(pen{}, everything)
	x, y := wideOr(zeroAxis, xLabel, span.xs), wideOr(zeroAxis, yLabel, span.ys)
	// Nothing lies below or to the left of a frontier of costs, so labels go there.
	if x.log {
		x.min = x.value(-3 * margin)
	}
	if y.log {
		y.min = y.value(-margin)
	}
	s := single(chart{x: x, y: y, marks: append(marks, pointLabels(named...))}, keys...)
	s.rowHeight = 260
	return Figure{
		Name: FrontierName, Title: "Frontier of the candidates", sheet: s,
		Caption: "Each point is one candidate. No other candidate beats a ringed one on both axes.",
	}
}

// inlay paints a smaller symbol inside each of the series' own, which leaves an outline.
func (s labelled) inlay(colour color.NRGBA, radius vg.Length) mark {
	return curve(pen{colour: colour, symbol: s.pen.symbol, radius: radius}, s.xs, s.ys)
}
