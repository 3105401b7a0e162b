package chart

import (
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// A labelled series has a short text for some of its points.
type labelled struct {
	pen    pen
	xs, ys []float64
	labels []string
	reach  vg.Length // how far from its point a label may go to find room
}

// longestPointLabel is in points.
const longestPointLabel = 150

// pointLabels writes each label beside its point, in the nearest place where it covers no series
// and no other label, with a line to the point if that is far. A label with no such place is left out.
func pointLabels(series ...labelled) mark {
	return func(f frame) {
		var taken, written []vg.Rectangle // all that is drawn, and the labels among it
		for _, s := range series {
			taken = append(taken, f.footprint(s)...)
		}
		for _, s := range series {
			for i, label := range s.labels {
				if label == "" || !f.x.shows(s.xs[i]) || !f.y.shows(s.ys[i]) {
					continue
				}
				label = f.text.fit(label, tickFont, longestPointLabel)
				half := vg.Point{X: f.text.width(label, tickFont)/2 + 0.5, Y: tickFont.Size/2 + 0.5}
				point := f.at(s.xs[i], s.ys[i])
				r, ok := f.freePlace(point, s, half, taken, written)
				if !ok {
					continue
				}
				style := f.text.style(tickFont, draw.XCenter, draw.YCenter)
				style.Color = darker(s.pen.colour)
				f.FillText(style, r.Min.Add(half), label)
				taken, written = append(taken, r), append(written, r)
				if line := leader(point, s.pen.radius+1, r); line != nil {
					stroke(f.Canvas, pen{colour: grey, width: 0.5}, line)
					taken = append(taken, along(line[0], line[1])...)
				}
			}
		}
	}
}

// leader returns the line from the rim of a symbol to its label, or nil if the two are side by side.
func leader(point vg.Point, radius vg.Length, label vg.Rectangle) []vg.Point {
	end := vg.Point{X: min(max(point.X, label.Min.X), label.Max.X), Y: min(max(point.Y, label.Min.Y), label.Max.Y)}
	d := end.Sub(point)
	length := vg.Length(math.Hypot(d.X.Points(), d.Y.Points()))
	if length < 1.5*radius {
		return nil
	}
	return []vg.Point{point.Add(d.Scale(radius / length)), end}
}

// along covers a line with small squares.
func along(from, to vg.Point) (squares []vg.Rectangle) {
	d := to.Sub(from)
	steps := max(d.X, -d.X, d.Y, -d.Y) / 3
	for step := vg.Length(1); step < steps; step++ {
		squares = append(squares, around(from.Add(d.Scale(step/steps)), vg.Point{X: 0.6, Y: 0.6}))
	}
	return squares
}

// footprint covers a series with small squares.
func (f frame) footprint(s labelled) []vg.Rectangle {
	var squares []vg.Rectangle
	for _, run := range f.runs(s.xs, s.ys) {
		for i, p := range run {
			squares = append(squares, around(p, vg.Point{X: s.pen.radius, Y: s.pen.radius}))
			if i > 0 && s.pen.width > 0 {
				squares = append(squares, along(p, run[i-1])...)
			}
		}
	}
	return squares
}

// freePlace looks round a point, out to its series' reach, for a free box with the given half size.
func (f frame) freePlace(p vg.Point, s labelled, half vg.Point, taken, written []vg.Rectangle) (vg.Rectangle, bool) {
	const step = 6
	gap := s.pen.radius + 1
	sides := []vg.Point{{Y: 1}, {Y: -1}, {X: -1}, {X: 1}, {X: -1, Y: -1}, {X: -1, Y: 1}, {X: 1, Y: -1}, {X: 1, Y: 1}}
	for away := gap; away <= gap+s.reach; away += step {
		for _, side := range sides {
			centre := p.Add(vg.Point{X: side.X * (half.X + away), Y: side.Y * (half.Y + away)})
			if side.X == 0 { // above or below the point, it can slide along to stay in the frame
				centre.X = min(max(centre.X, f.Min.X+half.X+1), f.Max.X-half.X-1)
			}
			r := around(centre, half)
			if !f.Contains(r.Min) || !f.Contains(r.Max) || covers(taken, r) {
				continue
			}
			if line := leader(p, gap, r); line == nil || !covers(written, along(line[0], line[1])...) {
				return r, true
			}
		}
	}
	return vg.Rectangle{}, false
}

func around(centre, half vg.Point) vg.Rectangle {
	return vg.Rectangle{Min: centre.Sub(half), Max: centre.Add(half)}
}

func covers(taken []vg.Rectangle, boxes ...vg.Rectangle) bool {
	return slices.ContainsFunc(boxes, func(b vg.Rectangle) bool {
		return slices.ContainsFunc(taken, func(o vg.Rectangle) bool { return overlap(b, o) })
	})
}

func overlap(a, b vg.Rectangle) bool {
	return a.Min.X < b.Max.X && b.Min.X < a.Max.X && a.Min.Y < b.Max.Y && b.Min.Y < a.Max.Y
}

// darker makes a series' colour legible as small type.
func darker(c color.NRGBA) color.NRGBA {
	return color.NRGBA{R: c.R / 4 * 3, G: c.G / 4 * 3, B: c.B / 4 * 3, A: ink.A}
}
