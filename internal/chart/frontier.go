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

// labelReach is how many points from its candidate a label may go to find room.
const labelReach = 72

// A Limit is a value on the x axis that no candidate may pass, such as an SLO's.
type Limit struct {
	Label string
	X     float64 // 0 for none
}

// Frontier plots every candidate of a search. It joins and labels those that no
// other beats on both axes, and stars the best, which may be nil.
func Frontier(xLabel, yLabel string, all, frontier []Dot, best *Dot, limit Limit) Figure {
	groups, keys := byGroup(all, 0.7)
	c := chart{series: numbersOf(groups, keys)}
	frontier = slices.SortedStableFunc(slices.Values(frontier), func(a, b Dot) int { return cmp.Compare(a.X, b.X) })
	edge := series(pen{colour: ink, width: 0.9, symbol: circle, radius: 4}, frontier)
	edge.reach = labelReach
	marks := append([]mark{edge.curve(), edge.inlay(paper, 3.3)}, column(groups, labelled.curve)...)
	if len(frontier) > 0 {
		keys = append(keys, key{"Frontier", edge.pen.lineOnly()})
	}
	named, everything := []labelled{edge}, slices.Concat(all, frontier)
	if best != nil {
		pick := series(pen{colour: ink, symbol: star, radius: 5.2}, []Dot{*best})
		pick.reach = labelReach
		if i := slices.IndexFunc(frontier, func(d Dot) bool { return d.X == best.X && d.Y == best.Y }); i >= 0 {
			pick.labels[0], edge.labels[i] = cmp.Or(best.Label, edge.labels[i]), ""
		}
		named, everything = []labelled{pick, edge}, append(everything, *best)
		marks = append(marks, pick.curve(), pick.inlay(yellow, 3.6))
		keys = append(keys, key{strings.TrimSuffix("Best: "+pick.labels[0], ": "), pick.pen})
	}
	c.series = append(c.series, Series{Name: "Frontier", X: edge.xs, Y: edge.ys, Labels: column(frontier, func(d Dot) string { return d.Label })})
	for _, g := range groups { // the others keep labels off their dots, and if few are labelled where there is room
		g.labels = slices.Clone(g.labels)
		for i := range g.labels {
			same := func(d Dot) bool { return d.X == g.xs[i] && d.Y == g.ys[i] }
			if len(all) > maxLabelledDots/2 || slices.ContainsFunc(frontier, same) || best != nil && same(*best) {
				g.labels[i] = ""
			}
		}
		named = append(named, g)
	}
	span := series(pen{}, everything)
	if limit.X > 0 {
		span.xs = append(span.xs, limit.X)
	}
	c.x, c.y = wideOr(zeroAxis, xLabel, span.xs), wideOr(zeroAxis, yLabel, span.ys)
	// Nothing lies below or to the left of a frontier of costs, so labels go there.
	if c.x.log {
		c.x.min = c.x.value(-3 * margin)
	}
	if c.y.log {
		c.y.min = c.y.value(-margin)
	}
	c.y.max = c.y.value(1 + margin)
	if limit.X > 0 {
		line := labelled{pen: guide(vermilion, dashed), xs: []float64{limit.X, limit.X}, ys: []float64{c.y.min, c.y.max}}
		c.plot(key{limit.Label, line.pen}, line.xs, line.ys)
		keys, named = append(keys, key{limit.Label, line.pen}), append(named, line)
	}
	c.marks = append(append(c.marks, marks...), pointLabels(named...))
	s := single(c, keys...)
	s.rowHeight = 280
	return Figure{
		Name: FrontierName, Title: "Frontier of the candidates", sheet: s,
		Caption: "Each point is one candidate. No other candidate beats a ringed one on both axes.",
	}
}

// inlay paints a smaller symbol inside each of the series' own, which leaves an outline.
func (s labelled) inlay(colour color.NRGBA, radius vg.Length) mark {
	return curve(pen{colour: colour, symbol: s.pen.symbol, radius: radius}, s.xs, s.ys)
}
