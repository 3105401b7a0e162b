package chart

import (
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// A chart is marks between two axes.
type chart struct {
	heading string // above it, on the left
	note    string // above it, on the right
	x, y    axis
	marks   []mark   // drawn in order
	series  []Series // what they draw
}

// A mark draws one part of a chart.
type mark func(frame)

// A frame is the area between a chart's axes.
type frame struct {
	draw.Canvas
	x, y axis
	text *typesetter
}

// at returns where a pair of values lies on the page.
func (f frame) at(x, y float64) vg.Point {
	return vg.Point{X: f.X(f.x.position(x)), Y: f.Y(f.y.position(y))}
}

// Room for the ticks and label of an axis, in points, before they are known.
const (
	yAxisWidth  = 48
	xAxisHeight = 30
)

// axes returns the empty plot of a chart that is to fill a tile. The plot's
// axes run from 0 to 1, and [axis] maps the data to them, because gonum's log
// scale panics on zero and misplaces its label.
func (c chart) axes(tile vg.Point, t *typesetter) *plot.Plot {
	p := plot.New()
	p.BackgroundColor = nil
	p.Title.TextStyle.Handler, p.Legend.TextStyle.Handler = t, t
	x, y := c.tickers(tile, t)
	x.apply(&p.X)
	y.apply(&p.Y)
	return p
}

func (c chart) tickers(tile vg.Point, t *typesetter) (x, y ticker) {
	y = ticker{axis: c.y, length: max(tile.Y-xAxisHeight, 1), vertical: true, text: t}
	ticks, _ := y.ticks()
	return ticker{axis: c.x, length: tile.X - max(yAxisWidth, y.widest(ticks)+yAxisWidth/2), text: t}, y
}

func (r ticker) apply(a *plot.Axis) {
	a.Min, a.Max, a.Padding = 0, 1, 0
	a.LineStyle = draw.LineStyle{Color: ink, Width: 0.6}
	a.Tick.LineStyle, a.Tick.Length = a.LineStyle, 3
	// gonum raises tick labels by the font's descent, which these alignments undo.
	a.Tick.Label = r.text.style(tickFont, draw.XCenter, draw.YTop-0.65)
	if r.vertical {
		a.Tick.Label = r.text.style(tickFont, draw.XRight, draw.YCenter-0.3)
	}
	a.Label.TextStyle = r.text.style(labelFont, draw.XCenter, draw.YBottom)
	a.Label.Text, a.Label.Padding = strings.Join(r.text.wrap(r.title(), labelFont, r.length+xAxisHeight/3, 2), "\n"), 3
	ticks, turned := r.ticks()
	if r.names != nil {
		ticks = slices.DeleteFunc(ticks, plot.Tick.IsMinor) // a cell without a name
	}
	if turned {
		a.Tick.Label.Rotation, a.Tick.Label.XAlign, a.Tick.Label.YAlign = math.Pi/2, draw.XRight, draw.YCenter
		for i := range ticks {
			ticks[i].Label += "  "
		}
	}
	a.Tick.Marker = plot.ConstantTicks(ticks)
}

func (c chart) draw(tile draw.Canvas, axes *plot.Plot, h header, t *typesetter) {
	f := frame{Canvas: axes.DataCanvas(tile), x: c.x, y: c.y, text: t}
	f.drawGrid(axes)
	for _, m := range c.marks {
		m(f)
	}
	axes.Draw(tile)

	at := vg.Point{X: f.Max.X, Y: f.Max.Y + headingGap + 1}
	for _, line := range slices.Backward(h.note) {
		f.FillText(t.style(tickFont, draw.XRight, draw.YBottom), at, line)
		at.Y += lineHeight
	}
	if h.heading != "" {
		at = vg.Point{X: f.Min.X, Y: f.Max.Y + h.height() - lineHeight + 1}
		f.FillText(t.style(headingFont, draw.XLeft, draw.YBottom), at, h.heading)
	}
}

// A header is the text above a chart. The note goes below the heading if there is no room beside it.
type header struct {
	heading string
	note    []string
	lines   int
}

func (c chart) header(width vg.Length, t *typesetter) header {
	const noteLines = 3
	h := header{heading: t.fit(c.heading, headingFont, width-yAxisWidth), note: t.wrap(c.note, tickFont, width-yAxisWidth/2, noteLines)}
	h.lines = len(h.note)
	beside := h.lines == 1 && t.width(h.heading, headingFont)+labelGap+t.width(h.note[0], tickFont) <= width-yAxisWidth
	if h.heading != "" && !beside {
		h.lines++
	}
	return h
}

func (h header) height() vg.Length {
	if h.lines == 0 {
		return 0
	}
	return vg.Length(h.lines*lineHeight + headingGap)
}

// drawGrid rules faint lines at the labelled ticks of continuous axes.
func (f frame) drawGrid(axes *plot.Plot) {
	var lines [][]vg.Point
	for _, t := range axes.X.Tick.Marker.Ticks(0, 1) {
		if f.x.cells == 0 && !t.IsMinor() {
			lines = append(lines, []vg.Point{{X: f.X(t.Value), Y: f.Min.Y}, {X: f.X(t.Value), Y: f.Max.Y}})
		}
	}
	for _, t := range axes.Y.Tick.Marker.Ticks(0, 1) {
		if f.y.cells == 0 && !t.IsMinor() {
			lines = append(lines, []vg.Point{{X: f.Min.X, Y: f.Y(t.Value)}, {X: f.Max.X, Y: f.Y(t.Value)}})
		}
	}
	stroke(f.Canvas, pen{colour: gridColour, width: 0.5}, lines...)
}
