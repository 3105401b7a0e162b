package chart

import (
	"image/color"
	"slices"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// A labelled series has a short text for some of its points.
type labelled struct {
	pen    pen
	xs, ys []float64
	labels []string
}

// longestPointLabel is in points.
const longestPointLabel = 130

// pointLabels writes each label beside its point, in the first place where it
// covers no series and no other label. A label with no such place is left out.
func pointLabels(series ...labelled) mark {
	return func(f frame) {
		var taken []vg.Rectangle
		for _, s := range series {
			taken = append(taken, f.footprint(s)...)
		}
		for _, s := range series {
			for i, label := range s.labels {
				if label == "" || !f.x.shows(s.xs[i]) || !f.y.shows(s.ys[i]) {
					continue
				}
				label = f.text.fit(label, pointFont, longestPointLabel)
				half := vg.Point{X: f.text.width(label, pointFont)/2 + 0.5, Y: pointFont.Size / 2}
				if centre, ok := f.freePlace(f.at(s.xs[i], s.ys[i]), s.pen.radius, half, taken); ok {
					taken = append(taken, around(centre, half))
					style := f.text.style(pointFont, draw.XCenter, draw.YCenter)
					style.Color = darker(s.pen.colour)
					f.FillText(style, centre, label)
				}
			}
		}
	}
}

// footprint covers a series with small squares.
func (f frame) footprint(s labelled) []vg.Rectangle {
	var squares []vg.Rectangle
	for _, run := range f.runs(s.xs, s.ys) {
		for i, p := range run {
			squares = append(squares, around(p, vg.Point{X: s.pen.radius, Y: s.pen.radius}))
			if i == 0 || s.pen.width == 0 {
				continue
			}
			d := run[i-1].Sub(p)
			steps := max(d.X, -d.X, d.Y, -d.Y) / 3
			for step := vg.Length(1); step < steps; step++ {
				squares = append(squares, around(p.Add(d.Scale(step/steps)), vg.Point{X: 0.6, Y: 0.6}))
			}
		}
	}
	return squares
}

// freePlace looks round a symbol for the centre of a free box with the given half size.
func (f frame) freePlace(p vg.Point, radius vg.Length, half vg.Point, taken []vg.Rectangle) (vg.Point, bool) {
	sides := []vg.Point{{Y: 1}, {Y: -1}, {X: -1}, {X: 1}, {X: -1, Y: -1}, {X: -1, Y: 1}, {X: 1, Y: -1}, {X: 1, Y: 1}}
	gap := radius + 1
	for _, side := range sides {
		centre := p.Add(vg.Point{X: side.X * (half.X + gap), Y: side.Y * (half.Y + gap)})
		r := around(centre, half)
		if f.Contains(r.Min) && f.Contains(r.Max) && !slices.ContainsFunc(taken, func(o vg.Rectangle) bool { return overlap(r, o) }) {
			return centre, true
		}
	}
	return vg.Point{}, false
}

func around(centre, half vg.Point) vg.Rectangle {
	return vg.Rectangle{Min: centre.Sub(half), Max: centre.Add(half)}
}

func overlap(a, b vg.Rectangle) bool {
	return a.Min.X < b.Max.X && b.Min.X < a.Max.X && a.Min.Y < b.Max.Y && b.Min.Y < a.Max.Y
}

// darker makes a series' colour legible as small type.
func darker(c color.NRGBA) color.NRGBA {
	return color.NRGBA{R: c.R / 4 * 3, G: c.G / 4 * 3, B: c.B / 4 * 3, A: ink.A}
}
