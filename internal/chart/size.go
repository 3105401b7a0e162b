package chart

import (
	"strconv"
	"strings"

	"gonum.org/v1/plot/vg"

	"moesim/input"
)

// A Size is the width and height of a figure in inches. Type stays the same size, and the charts take what is left.
// With no width, a figure is as wide as the text of a page. With no height, or too little, it takes what it needs.
type Size struct{ WidthIn, HeightIn float64 }

// The sizes at which a page shows a figure. The smallest type is 11 px or more once they are scaled
// to a desktop's report, to half of that and to a phone, and 7 pt or more in half of an A4 page.
var (
	Full   = Size{WidthIn: 10}
	Wide   = Size{WidthIn: 5}
	Narrow = Size{WidthIn: 10.0 / 3}
)

// The bounds of a [Size], in inches. A narrower figure has no room for its axes, and a larger one is a slip.
const leastWidthIn, mostIn = 2.5, 20

func (s Size) points() vg.Point {
	width := pageWidth
	if s.WidthIn > 0 {
		width = vg.Length(min(max(s.WidthIn, leastWidthIn), mostIn)) * vg.Inch
	}
	var height vg.Length
	if s.HeightIn > 0 {
		height = vg.Length(min(s.HeightIn, mostIn)) * vg.Inch
	}
	return rounded(vg.Point{X: width, Y: height})
}

// ParseSize reads a width, or a width and a height, with a unit at the end: "3.3in" or "85x60mm".
func ParseSize(text string) (Size, error) {
	const hint = "give a width, or a width and a height, like 3.3in or 85x60mm"
	plain := strings.ReplaceAll(strings.ToLower(text), " ", "")
	numbers := strings.TrimRight(plain, "abcdefghijklmnopqrstuvwxyz")
	unit := plain[len(numbers):]
	perInch, known := map[string]float64{"in": 1, "cm": 2.54, "mm": 25.4, "pt": 72}[unit]
	parts := strings.Split(strings.ReplaceAll(numbers, "×", "x"), "x")
	if !known || len(parts) > 2 {
		return Size{}, input.Problemf("", "%q is not a size in in, cm, mm or pt", text).Try(hint)
	}
	var inches [2]float64
	for i, part := range parts {
		length, err := strconv.ParseFloat(strings.TrimSuffix(part, unit), 64)
		if err != nil || !(length > 0) {
			return Size{}, input.Problemf("", "%q is not a length", part).Try(hint)
		}
		inches[i] = length / perInch
	}
	if inches[0] < leastWidthIn || max(inches[0], inches[1]) > mostIn {
		return Size{}, input.Problemf("", "a figure is %g to %d inches wide, and no taller than that", leastWidthIn, mostIn).Try(hint)
	}
	return Size{inches[0], inches[1]}, nil
}
