package chart

import (
	"cmp"
	"math"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"moesim/units"
)

// Lengths of the layout, in points.
const (
	pageWidth      = 6.5 * vg.Inch // the text of a letter or A4 page
	twoAbreast     = 340           // the least width that has room for two charts side by side
	pageMargin     = 8
	titleHeight    = 13 // of each line
	lineHeight     = 10 // of each line of small type
	headingGap     = 3
	columnGap      = 14
	rowGap         = 7
	colourBarStrip = 49 // with a label of one line

	singleHeight = 200 // of a chart alone, with its axes, at the page's width
	panelHeight  = 145 // of one in a grid
	leastHeight  = 70  // of any
)

// A sheet is a legend above a grid of charts.
type sheet struct {
	legend    []key
	charts    []chart // row by row
	columns   int
	abreast   vg.Length // the least width for more than one column, if not twoAbreast
	rowHeight vg.Length // at the page's width; a narrower figure has less
	leastRow  vg.Length // if its rows of text need some height at any width
	widest    vg.Length // of the grid, if it has a limit
	colourBar *chart    // below the grid
	events    []Series  // that every chart marks on its x axis
}

// single is a sheet of one chart.
func single(c chart, legend ...key) sheet {
	return sheet{legend: legend, charts: []chart{c}, columns: 1, rowHeight: singleHeight}
}

// grid sets charts two abreast, or one above another in a narrow figure.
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
	title, subject []string // line by line
	text           *typesetter
	keys           legend
	tiles          draw.Tiles
	tile           vg.Point // the size of each, without the room for turned labels
	size           vg.Point
}

func (s sheet) layOut(title, subject string, size Size, t *typesetter) page {
	const titleLines = 3
	if len(s.charts) == 0 {
		s = single(chart{x: linearAxis("", nil), y: linearAxis("", nil), note: "no data"})
	}
	p := page{sheet: s, text: t, size: size.points()}
	inner := p.size.X - 2*pageMargin
	if p.size.X < cmp.Or(s.abreast, twoAbreast) {
		p.columns = 1
	}
	p.title, p.subject = t.wrap(title, titleFont, inner, titleLines), t.wrap(subject, tickFont, inner, titleLines)
	p.keys = layOutLegend(s.legend, t, inner)
	inset := max(0, inner-cmp.Or(s.widest, inner)) / 2
	p.tiles = draw.Tiles{Cols: p.columns, Rows: units.CeilDiv(len(s.charts), p.columns), PadX: columnGap, PadLeft: inset, PadRight: inset}
	p.tile.X = (inner+columnGap-2*inset)/vg.Length(p.columns) - columnGap
	p.tile.Y = max(s.rowHeight*vg.Length(math.Sqrt(min(float64(p.size.X/pageWidth), 1))), s.leastRow, leastHeight)
	p.shareHeight()
	return p
}

// shareHeight gives the rows what the text leaves of the page's height, or finds the height that they need.
func (p *page) shareHeight() {
	var turned, heading vg.Length
	for _, c := range p.charts {
		x, _ := c.tickers(p.tile, p.text)
		if ticks, onEnd := x.ticks(); onEnd {
			turned = max(turned, x.widest(ticks))
		}
		heading = max(heading, c.header(p.tile.X, p.text).height())
	}
	p.tiles.PadTop, p.tiles.PadY = p.titlesHeight()+p.keys.height+max(heading, 2), rowGap+heading
	if p.colourBar != nil {
		p.tiles.PadBottom = colourBarStrip
	}
	rows := vg.Length(p.tiles.Rows)
	text := 2*pageMargin + p.tiles.PadTop + p.tiles.PadBottom + rows*(turned+p.tiles.PadY) - p.tiles.PadY
	if p.size.Y > 0 {
		p.tile.Y = max((p.size.Y-text)/rows, p.leastRow, leastHeight)
	}
	p.size.Y = rounded(vg.Point{Y: text + rows*p.tile.Y}).Y
}

func (p page) titlesHeight() vg.Length {
	height := vg.Length(len(p.title)*titleHeight + len(p.subject)*lineHeight)
	if height > 0 {
		height += headingGap
	}
	return height
}

func (p page) draw(target vg.Canvas) {
	c := draw.NewCanvas(target, p.size.X, p.size.Y)
	fill(c, paper, box(c.Min, c.Max))
	c = draw.Crop(c, pageMargin, -pageMargin, pageMargin, -pageMargin)
	at := vg.Point{X: c.Min.X, Y: c.Max.Y - 2}
	for _, line := range p.title {
		c.FillText(p.text.style(titleFont, draw.XLeft, draw.YTop), at, line)
		at.Y -= titleHeight
	}
	for _, line := range p.subject {
		c.FillText(p.text.style(tickFont, draw.XLeft, draw.YTop), at, line)
		at.Y -= lineHeight
	}
	p.keys.draw(c, vg.Point{X: c.Min.X, Y: c.Max.Y - p.titlesHeight()}, p.text)

	axes := make([][]*plot.Plot, p.tiles.Rows)
	for row := range axes {
		axes[row] = make([]*plot.Plot, p.columns)
	}
	for i, chart := range p.charts {
		axes[i/p.columns][i%p.columns] = chart.axes(p.tile, p.text)
	}
	aligned := plot.Align(axes, p.tiles, c)
	for i, chart := range p.charts {
		chart.draw(aligned[i/p.columns][i%p.columns], axes[i/p.columns][i%p.columns], chart.header(p.tile.X, p.text), p.text)
	}
	if p.colourBar != nil {
		const longest = 200
		side := max(c.Size().X-longest, 0) / 2
		strip := draw.Crop(c, side, -side, 0, colourBarStrip-2*rowGap-c.Size().Y)
		bar := p.colourBar.axes(strip.Size(), p.text)
		bar.HideY()
		p.colourBar.draw(strip, bar, header{}, p.text)
	}
}
