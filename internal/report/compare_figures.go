package report

import (
	"math"
	"slices"
	"strings"

	"moesim/internal/chart"
	"moesim/internal/trials"
	"moesim/plots"
	"moesim/sim"
	"moesim/study"
	"moesim/study/compare"
)

const sweepFigure = "sweep"

func winnersFigure(m compare.Metric) string {
	return "winners-" + strings.TrimPrefix(strings.ToLower(metricName(m)), "mean ")
}

// CompareFigureNames returns the name of every figure that [Compare.Figures] can give.
func CompareFigureNames() []string {
	names := []string{chart.LatencyThroughput, chart.LoadSweep, chart.CDFLowLoad, chart.CDFHighLoad, sweepFigure, sessionsFigure}
	for _, m := range headlineMetrics {
		names = append(names, winnersFigure(m))
	}
	return names
}

// Figures returns the comparison's figures. Where two keys vary, they are maps
// of the winners, and lines along the second key at the first's last value; a
// lone layout has a line for each value instead.
func (c *Compare) Figures() []plots.Figure {
	return chart.About(c.Title(), append(c.sessionFigures(), c.axisFigures()...)...)
}

func (c *Compare) axisFigures() (figures []plots.Figure) {
	varying := c.Varying()
	switch {
	case len(varying) == 0:
		var labels []string
		var sets []chart.Latencies
		for _, p := range c.Points {
			if r := p.Result; r != nil {
				labels, sets = append(labels, p.Layout), append(sets, chart.LatenciesOf(r))
			}
		}
		return []plots.Figure{chart.Distributions(chart.CDFLowLoad, labels, sets)}
	case len(varying) == 1 && c.Axes[varying[0]].IsLoad():
		return c.loadFigures()
	case len(varying) == 1 || len(c.Layouts) == 1:
		return []plots.Figure{c.sweep(sweepFigure, varying[0], c.Lines(varying[0]))}
	}
	for _, m := range c.HeadlineMetrics() {
		figures = append(figures, c.winnerMap(m))
	}
	lines := c.Lines(varying[1])
	last := lines[len(lines)-1:]
	f := c.sweep(sweepFigure, varying[1], last)
	f.Title += " (" + c.Where(last[0][0].Setting, varying[1]) + ")"
	return append(figures, f)
}

func axisLabel(a compare.Axis) string {
	switch a.Key {
	case trials.ConcurrencyKey:
		return "Concurrency"
	case trials.RateKey:
		return "Requests/s"
	}
	return a.Key
}

// loadFigures are those of [plots.Compare], with intervals on the sweep.
func (c *Compare) loadFigures() []plots.Figure {
	loads, _ := c.Axes[0].Numbers()
	var candidates []plots.Candidate
	for i, name := range c.Layouts {
		var results []*sim.Result
		for _, cell := range c.Cells {
			results = append(results, cell.Points[i].Result)
		}
		candidates = append(candidates, plots.Candidate{Label: name, Loads: loads, Results: results})
	}
	figures := plots.Compare(axisLabel(c.Axes[0]), candidates)
	for i, f := range figures {
		if f.Name == chart.LoadSweep {
			figures[i] = c.sweep(f.Name, 0, c.Lines(0))
			figures[i].Title, figures[i].Caption = f.Title, f.Caption
			if c.Seeds > 1 {
				figures[i].Caption += " Whiskers show the interval over seeds."
			}
			if len(c.Asked) > 0 {
				figures[i].Title = "Results against load"
			}
		}
	}
	return figures
}

// sweep draws each layout along an axis, on each of some lines of cells.
func (c *Compare) sweep(name string, axis int, lines [][]*compare.Cell) plots.Figure {
	var panels []plots.Panel
	for _, m := range c.plotted() {
		panels = append(panels, c.panel(m, axis, lines))
	}
	return plots.Sweep(name, axisLabel(c.Axes[axis]), panels)
}

func (c *Compare) panel(m compare.Metric, axis int, lines [][]*compare.Cell) plots.Panel {
	panel := plots.Panel{YLabel: metricLabel(m)}
	for _, cells := range lines {
		for i, label := range c.Layouts {
			if len(lines) > 1 && len(c.Layouts) > 1 {
				label = c.lineName(label, cells[0].Setting, axis)
			} else if len(lines) > 1 {
				label = c.Where(cells[0].Setting, axis)
			}
			panel.Lines = append(panel.Lines, c.line(label, m, axis, cells, i))
		}
	}
	return panel
}

// lineName names a layout at a setting of the keys other than an axis.
func (c *Compare) lineName(layout string, s compare.Setting, axis int) string {
	if where := c.Where(s, axis); where != "" {
		return layout + " with " + where
	}
	return layout
}

// line returns one layout's estimates along an axis, in the unit of the metric's label.
func (c *Compare) line(label string, m compare.Metric, axis int, cells []*compare.Cell, layout int) plots.Line {
	numbers, numeric := c.Axes[axis].Numbers()
	line, scale := plots.Line{Label: label, X: numbers}, 1.0
	if !numeric {
		line.Ticks = c.Axes[axis].Values
	}
	if strings.HasSuffix(metricLabel(m), "(%)") {
		scale = 100
	}
	for _, cell := range cells {
		e := cell.Points[layout].Estimates[m]
		if e == nil {
			e = &study.Estimate{Mean: math.NaN(), Low: math.NaN(), High: math.NaN()}
		}
		line.Y, line.Low, line.High = append(line.Y, scale*e.Mean), append(line.Low, scale*e.Low), append(line.High, scale*e.High)
	}
	return line
}

func (c *Compare) winnerMap(m compare.Metric) plots.Figure {
	across, down := c.Varying()[0], c.Varying()[1]
	var winners [][]int
	for _, line := range c.Lines(across) {
		var row []int
		for _, cell := range line {
			switch v := cell.Verdicts[m]; {
			case v == nil:
				row = append(row, chart.None)
			case v.Tie:
				row = append(row, chart.Tie)
			default:
				row = append(row, slices.Index(c.Layouts, v.Winner()))
			}
		}
		winners = append(winners, row)
	}
	x, y := c.Axes[across], c.Axes[down]
	f := chart.WinnerMap(winnersFigure(m), axisLabel(x), axisLabel(y), x.Values, y.Values, c.Layouts, winners)
	f.Title = metricName(m) + ": which layout wins"
	return f
}
