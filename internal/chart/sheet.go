package chart

import (
	"math"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"moesim/units"
)

// Lengths of the layout, in points.
const (
	pageWidth      = 6.5 * vg.Inch // the text of a letter or A4 page
	pageMargin     = 8
	titleHeight    = 18
	headingHeight  = 13
	columnGap      = 14
	rowGap         = 7
	colourBarStrip = 42

	singleHeight = 200 // of a chart alone, with its axes
	panelHeight  = 145 // of one in a grid
)

// A sheet is a legend above a grid of charts.
type sheet struct {
	legend    []key
	charts    []chart // row by row
	columns   int
	rowHeight vg.Length
	inset     vg.Length // narrows the grid on both sides
	colourBar *chart    // below the grid
}

// single is a sheet of one chart.
func single(c chart, legend ...key) sheet {
	return sheet{legend: legend, charts: []chart{c}, columns: 1, rowHeight: singleHeight}
}

// grid sets charts two abreast.
func grid(charts []chart, legend ...key) sheet {
	if len(charts) == 1 {
		return single(charts[0], legend...)
	}
	s := sheet{legend: legend, charts: charts, columns: 2, rowHeight: panelHeight}
	if len(charts) == 2 {
		s.rowHeight = (singleHeight + panelHeight) / 2.0
	}
	return s
}

// A page is a sheet laid out for one rendering.
type page struct {
	sheet
	title  string
	text   *typesetter
	keys   legend
	tiles  draw.Tiles
	tile   vg.Point // the size of each, without the room for turned labels
	height vg.Length
}

func (s sheet) layOut(title string, t *typesetter) page {
	const inner = pageWidth - 2*pageMargin
	if len(s.charts) == 0 {
		s = single(chart{x: linearAxis("", nil), y: linearAxis("", nil), note: "no data"})
	}
	p := page{sheet: s, title: t.fit(title, titleFont, inner), text: t, keys: layOutLegend(s.legend, t, inner)}
	p.tiles = draw.Tiles{
		Cols: s.columns, Rows: units.CeilDiv(len(s.charts), s.columns),
		PadX: columnGap, PadY: rowGap, PadTop: p.keys.height + 2, PadLeft: s.inset, PadRight: s.inset,
	}
	p.tile = vg.Point{X: (inner+columnGap-2*s.inset)/vg.Length(s.columns) - columnGap, Y: s.rowHeight}
	var turned vg.Length
	for _, c := range s.charts {
		x, _ := c.tickers(p.tile, t)
		if ticks, onEnd := x.ticks(); onEnd {
			turned = max(turned, x.widest(ticks))
		}
		if c.heading != "" || c.note != "" {
			p.tiles.PadTop, p.tiles.PadY = p.keys.height+headingHeight, rowGap+headingHeight
		}
	}
	if title != "" {
		p.tiles.PadTop += titleHeight
	}
	if s.colourBar != nil {
		p.tiles.PadBottom = colourBarStrip
	}
	height := 2*pageMargin + p.tiles.PadTop + p.tiles.PadBottom + vg.Length(p.tiles.Rows)*(s.rowHeight+turned+p.tiles.PadY) - p.tiles.PadY
	p.height = vg.Length(math.Ceil(height.Points()))
	return p
}

func (p page) draw(target vg.Canvas) {
	c := draw.NewCanvas(target, pageWidth, p.height)
	fill(c, paper, box(c.Min, c.Max))
	c = draw.Crop(c, pageMargin, -pageMargin, pageMargin, -pageMargin)
	corner := vg.Point{X: c.Min.X, Y: c.Max.Y}
	if p.title != "" {
		c.FillText(p.text.style(titleFont, draw.XLeft, draw.YTop), corner.Sub(vg.Point{Y: 2}), p.title)
		corner.Y -= titleHeight
	}
	p.keys.draw(c, corner, p.text)

	axes := make([][]*plot.Plot, p.tiles.Rows)
	for row := range axes {
		axes[row] = make([]*plot.Plot, p.columns)
	}
	for i, chart := range p.charts {
		axes[i/p.columns][i%p.columns] = chart.axes(p.tile, p.text)
	}
	aligned := plot.Align(axes, p.tiles, c)
	for i, chart := range p.charts {
		chart.draw(aligned[i/p.columns][i%p.columns], axes[i/p.columns][i%p.columns], p.text)
	}
	if p.colourBar != nil {
		strip := draw.Crop(c, pageWidth/4, -pageWidth/4+pageMargin*3, 0, colourBarStrip-rowGap-c.Size().Y)
		bar := p.colourBar.axes(strip.Size(), p.text)
		bar.HideY()
		p.colourBar.draw(strip, bar, p.text)
	}
}
