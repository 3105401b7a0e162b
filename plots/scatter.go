package plots

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/plot/vg"
)

// A Dot is one point of a scatter plot.
type Dot struct {
	X, Y  float64
	Group string // dots of a group share a colour and a symbol
	Label string // optional: written beside it where there is room
}

func series(p pen, dots []Dot) labelled {
	return labelled{
		pen: p, labels: column(dots, func(d Dot) string { return d.Label }),
		xs: column(dots, func(d Dot) float64 { return d.X }), ys: column(dots, func(d Dot) float64 { return d.Y }),
	}
}

func (s labelled) curve() mark { return curve(s.pen, s.xs, s.ys) }

// byGroup returns a series and a key for each group, in the order of their names.
func byGroup(dots []Dot, opacity float64) (groups []labelled, keys []key) {
	members := map[string][]Dot{}
	for _, d := range dots {
		members[d.Group] = append(members[d.Group], d)
	}
	radius := vg.Length(2.3)
	if len(dots) > 200 {
		radius = 1.5
	}
	for i, name := range slices.Sorted(maps.Keys(members)) {
		p := seriesPen(i).symbolOnly(radius)
		keys = append(keys, key{name, p})
		p.colour = translucent(p.colour, opacity)
		groups = append(groups, series(p, members[name]))
	}
	return groups, keys
}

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
	// Small groups go on top, where large ones cannot hide them.
	slices.SortStableFunc(groups, func(a, b labelled) int { return cmp.Compare(len(b.xs), len(a.xs)) })
	c.marks = append(c.marks, column(groups, labelled.curve)...)
	c.marks = append(c.marks, curve(meanPen, []float64{lo, hi}, []float64{lo, hi}))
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
	s.inset, s.rowHeight = 66, 310 // a square
	return Figure{
		Name: name, Title: "Predicted against measured " + quantity, sheet: s,
		Caption: "Each point is one measured run. Above the diagonal the prediction is too high, and below it too low.",
	}
}

// FrontierName is the name of the figure of [Frontier].
const FrontierName = "frontier"

// Frontier plots every candidate of a search, joins and labels those that no
// other beats on both axes, and stars the best, which may be nil.
func Frontier(xLabel, yLabel string, all, frontier []Dot, best *Dot) Figure {
	groups, keys := byGroup(all, 0.55)
	frontier = slices.SortedStableFunc(slices.Values(frontier), func(a, b Dot) int { return cmp.Compare(a.X, b.X) })
	edge := series(pen{colour: ink, width: 0.9, symbol: circle, radius: 1.4}, frontier)
	named, everything := []labelled{edge}, slices.Concat(all, frontier)
	marks := append(column(groups, labelled.curve), edge.curve())
	if len(frontier) > 0 {
		keys = append(keys, key{"Frontier", edge.pen})
	}
	if best != nil {
		pick := series(pen{colour: ink, symbol: star, radius: 4.6}, []Dot{*best})
		centre := pick
		centre.pen.colour, centre.pen.radius = yellow, 3
		if i := slices.IndexFunc(frontier, func(d Dot) bool { return d.X == best.X && d.Y == best.Y }); i >= 0 {
			pick.labels[0], edge.labels[i] = cmp.Or(best.Label, edge.labels[i]), ""
		}
		named, everything = []labelled{pick, edge}, append(everything, *best)
		marks, keys = append(marks, pick.curve(), centre.curve()), append(keys, key{"Best", pick.pen})
	}
	span := series(pen{}, everything)
	c := chart{x: wideOr(zeroAxis, xLabel, span.xs), y: wideOr(zeroAxis, yLabel, span.ys), marks: append(marks, pointLabels(named...))}
	if c.x.log {
		c.x.min = c.x.value(-3 * margin) // for labels
	}
	if c.y.log {
		c.y.min = c.y.value(-margin)
	}
	s := single(c, keys...)
	s.rowHeight = 260
	return Figure{
		Name: FrontierName, Title: "Frontier of the candidates", sheet: s,
		Caption: "Each point is one candidate. No other candidate beats those on the frontier on both axes.",
	}
}
