package chart

import (
	"image/color"
	"math"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// rounded keeps a tenth of a point, which is finer than print and short in SVG.
func rounded(p vg.Point) vg.Point {
	tenth := func(l vg.Length) vg.Length { return vg.Length(math.Round(10*l.Points()) / 10) }
	return vg.Point{X: tenth(p.X), Y: tenth(p.Y)}
}

func box(a, b vg.Point) []vg.Point { return []vg.Point{a, {X: b.X, Y: a.Y}, b, {X: a.X, Y: b.Y}} }

// trace joins outlines into one path, and so into one element of an SVG.
func trace(outlines [][]vg.Point, closed bool) vg.Path {
	var path vg.Path
	for _, points := range outlines {
		if len(points) < 2 {
			continue
		}
		path.Move(rounded(points[0]))
		for _, p := range points[1:] {
			p = rounded(p)
			if p != path[len(path)-1].Pos {
				path.Line(p)
			}
		}
		if closed {
			path.Close()
		}
	}
	return path
}

func fill(c draw.Canvas, colour color.NRGBA, outlines ...[]vg.Point) {
	if path := trace(outlines, true); len(path) > 0 {
		c.SetColor(colour)
		c.Fill(path)
	}
}

func stroke(c draw.Canvas, p pen, lines ...[]vg.Point) {
	if path := trace(lines, false); len(path) > 0 && p.width > 0 {
		c.SetLineStyle(p.lineStyle())
		c.Stroke(path)
	}
}
