package chart

import (
	"image/color"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// The cells of a [WinnerMap] that no candidate wins.
const (
	Tie  = -1 // the best are too close to call
	None = -2 // no candidate ran
)

// WinnerMap shows which candidate wins at each pair of settings. winner[y][x]
// indexes candidates, or is [Tie] or [None].
func WinnerMap(name, xLabel, yLabel string, xs, ys, candidates []string, winner [][]int) Figure {
	outcomes := map[int]key{Tie: areaKey("Tie", lightGrey), None: areaKey("No result", rgb(0xF4F4F4))}
	var order []int
	for i, label := range candidates {
		colour := seriesPen(i).colour
		if i/len(seriesColours)%2 == 1 {
			colour = tint(colour)
		}
		outcomes[i], order = areaKey(label, colour), append(order, i)
	}
	cells := map[int][]cell{}
	for y, row := range winner[:min(len(winner), len(ys))] {
		for x, w := range row[:min(len(row), len(xs))] {
			if _, known := outcomes[w]; !known {
				w = None
			}
			cells[w] = append(cells[w], cell{float64(x), float64(y)})
		}
	}
	c := chart{x: namedAxis(xLabel, xs), y: namedAxis(yLabel, ys)}
	var keys []key
	for _, w := range append(order, Tie, None) {
		if len(cells[w]) > 0 {
			c.marks, keys = append(c.marks, tiles(outcomes[w], cells[w])), append(keys, outcomes[w])
			c.series = append(c.series, Series{
				Name: outcomes[w].label, X: column(cells[w], func(c cell) float64 { return c.x }), Y: column(cells[w], func(c cell) float64 { return c.y }),
				Labels: column(cells[w], func(c cell) string { return xs[int(c.x)] + ", " + ys[int(c.y)] }),
			})
		}
	}
	s := single(c, keys...)
	s.rowHeight = min(max(vg.Length(xAxisHeight+28*len(ys)), 150), 320)
	return Figure{Name: name, Title: "Which candidate wins", Caption: "The best candidate at each pair of settings.", sheet: s}
}

type cell struct{ x, y float64 }

// tiles paints cells as their key, and writes its label in them if it fits, so
// that the map does not rest on colour alone.
func tiles(k key, cells []cell) mark {
	return func(f frame) {
		half := f.at(0.5, 0.5).Sub(f.at(0, 0)).Sub(vg.Point{X: 0.5, Y: 0.5})
		centres := column(cells, func(c cell) vg.Point { return f.at(c.x, c.y) })
		fill(f.Canvas, k.pen.colour, column(centres, func(p vg.Point) []vg.Point { return box(p.Sub(half), p.Add(half)) })...)

		label := f.text.fit(k.label, tickFont, pageWidth)
		if f.text.width(label, tickFont)+2 > 2*half.X || tickFont.Size > 2*half.Y {
			return
		}
		style := f.text.style(tickFont, draw.XCenter, draw.YCenter)
		if color.GrayModel.Convert(k.pen.colour).(color.Gray).Y < 128 {
			style.Color = paper
		}
		for _, p := range centres {
			f.FillText(style, p, label)
		}
	}
}
