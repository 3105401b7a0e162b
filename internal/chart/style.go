package chart

import (
	"image/color"
	"math"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Okabe and Ito's colours, which stay apart under colour blindness, and greys.
var (
	blue       = rgb(0x0072B2)
	vermilion  = rgb(0xD55E00)
	green      = rgb(0x009E73)
	orange     = rgb(0xE69F00)
	purple     = rgb(0xCC79A7)
	skyBlue    = rgb(0x56B4E9)
	yellow     = rgb(0xF0E442)
	ink        = rgb(0x222222)
	grey       = rgb(0x777777)
	lightGrey  = rgb(0xC8C8C8)
	gridColour = rgb(0xE8E8E8)
	paper      = rgb(0xFFFFFF)
)

func rgb(hex uint32) color.NRGBA {
	return color.NRGBA{R: uint8(hex >> 16), G: uint8(hex >> 8), B: uint8(hex), A: math.MaxUint8}
}

// tint mixes a colour with as much white.
func tint(c color.NRGBA) color.NRGBA {
	return color.NRGBA{R: c.R/2 + 128, G: c.G/2 + 128, B: c.B/2 + 128, A: c.A}
}

func translucent(c color.NRGBA, opacity float64) color.NRGBA {
	c.A = uint8(opacity * math.MaxUint8)
	return c
}

var (
	dashed = []vg.Length{4, 2}
	dotted = []vg.Length{1.2, 1.6}
)

// A pen is how one series looks, in a chart and in the legend.
type pen struct {
	colour color.NRGBA
	width  vg.Length // of its line, if it has one
	dashes []vg.Length
	symbol symbol    // at its points, if it has one
	radius vg.Length // of the symbol
}

func (p pen) lineStyle() draw.LineStyle {
	return draw.LineStyle{Color: p.colour, Width: p.width, Dashes: p.dashes}
}

func solid(colour color.NRGBA) pen { return pen{colour: colour, width: 1.2} }

// guide is the pen of a reference line.
func guide(colour color.NRGBA, dashes []vg.Length) pen {
	return pen{colour: colour, width: 0.8, dashes: dashes}
}

var seriesColours = [...]color.NRGBA{blue, vermilion, green, orange, purple, skyBlue, ink}

// seriesPen returns the pen of the i-th series. Seven colours and six symbols
// give 42 pairs, and lines change their dashes when the colours come round.
func seriesPen(i int) pen {
	symbols := [...]symbol{circle, square, triangle, diamond, wedge, cross}
	dashes := [...][]vg.Length{nil, dashed, dotted}
	p := solid(seriesColours[i%len(seriesColours)])
	p.dashes, p.symbol, p.radius = dashes[i/len(seriesColours)%len(dashes)], symbols[i%len(symbols)], 2.3
	return p
}

func (p pen) lineOnly() pen {
	p.symbol = nil
	return p
}

func (p pen) symbolOnly(radius vg.Length) pen {
	p.width, p.radius = 0, radius
	return p
}

// A symbol is a polygon of about the area of the unit circle.
type symbol []vg.Point

var (
	circle   = polygon(12, 0, 1)
	square   = polygon(4, 45, 1.25)
	diamond  = polygon(4, 0, 1.3)
	triangle = polygon(3, 90, 1.45)
	wedge    = polygon(3, 270, 1.45)
	cross    = polygon(8, 45, 1.6, 0.55)
	star     = polygon(10, 90, 1.6, 0.65)
)

// polygon spaces corners evenly from an angle, at each of the radii in turn.
func polygon(corners int, degrees float64, radii ...vg.Length) symbol {
	s := make(symbol, corners)
	for i := range s {
		sin, cos := math.Sincos(2 * math.Pi * (degrees/360 + float64(i)/float64(corners)))
		s[i] = vg.Point{X: vg.Length(cos), Y: vg.Length(sin)}.Scale(radii[i%len(radii)])
	}
	return s
}

func (s symbol) at(centre vg.Point, radius vg.Length) []vg.Point {
	corners := make([]vg.Point, len(s))
	for i, p := range s {
		corners[i] = centre.Add(p.Scale(radius))
	}
	return corners
}
