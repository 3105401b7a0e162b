package chart

import (
	"image/color"
	"slices"

	"gonum.org/v1/plot/vg"
)

// An orientation is the way that bars grow.
type orientation bool

const (
	upward    orientation = false
	rightward orientation = true
)

// separateBars is the most bars that are drawn with gaps between them.
const separateBars = 72

// bars draws values from zero, as equal bars that fill the other axis. A value
// that cannot be shown leaves its place empty.
func bars(colour color.NRGBA, o orientation, values []float64) mark {
	return func(f frame) {
		along := f.x
		if o == rightward {
			along = f.y
		}
		corner := func(cell, value float64) vg.Point {
			place := along.value(cell / float64(len(values)))
			if o == rightward {
				return f.at(value, place)
			}
			return f.at(place, value)
		}
		var boxes [][]vg.Point
		outline := []vg.Point{corner(0, 0)}
		for i, v := range values {
			if !showable(v) {
				v = 0
			}
			const gap = 0.09
			if cell := float64(i); len(values) > separateBars {
				outline = append(outline, corner(cell, v), corner(cell+1, v))
			} else if v != 0 {
				boxes = append(boxes, box(corner(cell+gap, 0), corner(cell+1-gap, v)))
			}
		}
		if len(values) > separateBars {
			boxes = append(boxes, straightened(append(outline, corner(float64(len(values)), 0))))
		}
		fill(f.Canvas, colour, boxes...)
	}
}

// straightened drops the corners of a staircase at which it does not turn.
func straightened(points []vg.Point) []vg.Point {
	var kept []vg.Point
	for _, p := range points {
		p = rounded(p)
		if n := len(kept); n >= 2 && (kept[n-2].X == p.X && kept[n-1].X == p.X || kept[n-2].Y == p.Y && kept[n-1].Y == p.Y) {
			kept = kept[:n-1]
		}
		kept = append(kept, p)
	}
	return kept
}

// A segment is one part of each of a set of stacked bars.
type segment struct {
	label  string
	colour color.NRGBA
	values []float64
}

// stack draws stacked bars at some places, without the segments that are empty,
// and returns their keys and totals. Each segment is painted from zero, over those beyond it, so
// that no seam shows between them.
func (c *chart) stack(o orientation, places []float64, segments []segment) (keys []key, totals []float64) {
	var marks []mark
	for _, s := range segments {
		if !slices.ContainsFunc(s.values, func(v float64) bool { return v > 1e-6 }) { // beyond rounding
			continue
		}
		if o == rightward {
			c.keep(s.label, s.values, places)
		} else {
			c.keep(s.label, places, s.values)
		}
		tops := slices.Clone(s.values)
		for i, below := range totals {
			tops[i] += below
		}
		marks, keys, totals = append(marks, bars(s.colour, o, tops)), append(keys, areaKey(s.label, s.colour)), tops
	}
	slices.Reverse(marks)
	c.marks = append(c.marks, marks...)
	return keys, totals
}
