package chart

import (
	"maps"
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

// numbersOf returns the series of [byGroup]'s groups.
func numbersOf(groups []labelled, keys []key) (all []Series) {
	for i, g := range groups {
		all = append(all, Series{Name: keys[i].label, X: g.xs, Y: g.ys, Labels: g.labels})
	}
	return all
}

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
