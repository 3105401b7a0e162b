// Package plots draws the results of simulations as PNG, SVG and PDF figures.
//
// Each function describes one figure, or a set of them, and draws nothing: the work is done by
// Figure.Write, so a caller pays only for the figures that it picks. Values that an axis cannot
// show, such as NaN, are left out.
package plots

import (
	"moesim/internal/chart"
	"moesim/sim"
)

// A Figure is a drawing with a Name (the stem of its file), a Title, a Subject, a Caption and a Size, which the caller may change.
//
//	func (Figure) Write(w io.Writer, format Format) error
//	func (Figure) InlineSVG() (string, error) // an svg element for an HTML page
//	func (Figure) Panels() []Figure           // each panel alone, if it has several
//	func (Figure) Numbers() []Series          // the values that it draws
//
// The methods may be called concurrently, and give the same bytes each time.
type Figure = chart.Figure

// A Size is a figure's WidthIn and HeightIn, in inches. Either may be 0 for the default.
type Size = chart.Size

// A Series is the numbers behind one line, or one set of bars: its Panel, Name, XLabel and
// YLabel, and for each point X, Y and, where it has them, Low, High and Labels.
type Series = chart.Series

// A Format is a kind of image file, named by its extension.
type Format = chart.Format

// The formats.
const (
	PNG = chart.PNG
	SVG = chart.SVG
	PDF = chart.PDF
)

// Run returns the figures of a run, without those for which it has no data.
func Run(r *sim.Result) []Figure { return chart.Run(r) }

// Layer returns the figures of one MoE layer: its experts' loads and its timeline.
func Layer(l *sim.LayerResult) []Figure { return chart.Layer(l) }

// A Candidate is one deployment under a series of loads.
//
//	Label   string
//	Loads   []float64
//	Results []*sim.Result // one for each load; nil where it failed
type Candidate = chart.Candidate

// Compare returns the figures of a comparison, without those for which it has
// no data. loadLabel names the load and its unit, such as "Concurrency".
func Compare(loadLabel string, candidates []Candidate) []Figure {
	return chart.Compare(loadLabel, candidates)
}

// A Line is one labelled series.
//
//	Label     string
//	X, Y      []float64 // a NaN in Y leaves a gap
//	Low, High []float64 // optional: the interval round each Y
//	Ticks     []string  // optional: names that stand in for X, when it is not a number
type Line = chart.Line

// A Panel is the lines of one quantity.
//
//	YLabel string
//	Lines  []Line
type Panel = chart.Panel

// Sweep plots each panel against a swept value, or against time. Lines with the same label look the
// same in every panel. An axis is logarithmic where its values lie far apart, and one whose label
// ends in "(ms)" turns to seconds where they are long.
func Sweep(name, xLabel string, panels []Panel) Figure { return chart.Sweep(name, xLabel, panels) }
