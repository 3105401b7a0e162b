package chart

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// A Series is the numbers behind one line, or one set of bars, of a figure.
type Series struct {
	Panel, Name    string
	XLabel, YLabel string    // each with its unit
	X, Y           []float64 // NaN where there is no value; a mark on the x axis has no Y
	Low, High      []float64 // the interval round each Y, if it has one
	Labels         []string  // of the points, if they have any
}

// name returns the chart's heading, or else what it plots.
func (c chart) name() string {
	quantity, _, _ := strings.Cut(c.y.label, " (")
	return cmp.Or(c.heading, quantity)
}

// keep records a series of the chart for [Figure.Numbers].
func (c *chart) keep(name string, xs, ys []float64) {
	c.series = append(c.series, Series{Name: name, X: xs, Y: ys})
}

// plot draws a series as a line, and keeps it.
func (c *chart) plot(k key, xs, ys []float64) {
	c.marks = append(c.marks, curve(k.pen, xs, ys))
	c.keep(k.label, xs, ys)
}

// counting returns 0, 1, 2 and so on, for each of some values.
func counting[T any](values []T) []float64 {
	numbers := make([]float64, len(values))
	for i := range numbers {
		numbers[i] = float64(i)
	}
	return numbers
}

// Numbers returns the values that the figure draws.
func (f Figure) Numbers() (all []Series) {
	for _, c := range f.sheet.charts {
		for _, s := range c.series {
			s.Panel, s.XLabel, s.YLabel = c.heading, cmp.Or(s.XLabel, c.x.label), cmp.Or(s.YLabel, c.y.label)
			if len(f.sheet.charts) > 1 {
				s.Panel = c.name()
			}
			all = append(all, s)
		}
	}
	for _, s := range f.sheet.events {
		s.XLabel = f.sheet.charts[0].x.label
		all = append(all, s)
	}
	return all
}

// Panels returns each panel as a figure of its own, named like "latency-cdf-ttft". A figure of one panel has none.
func (f Figure) Panels() (panels []Figure) {
	charts := f.sheet.charts
	if len(charts) < 2 {
		return nil
	}
	for i, c := range charts {
		p, name := f, c.name()
		p.Name, p.Title = f.Name+"-"+slug(name), f.Title+": "+name
		if slices.ContainsFunc(panels, func(earlier Figure) bool { return earlier.Name == p.Name }) {
			p.Name += "-" + strconv.Itoa(i+1)
		}
		c.heading = ""
		p.sheet = single(c, slices.DeleteFunc(slices.Clone(f.sheet.legend), func(k key) bool {
			draws := func(c chart) bool {
				return slices.ContainsFunc(c.series, func(s Series) bool { return s.Name == k.label })
			}
			return !draws(c) && slices.ContainsFunc(charts, draws)
		})...)
		p.sheet.leastRow, p.sheet.events = f.sheet.leastRow, f.sheet.events
		panels = append(panels, p)
	}
	return panels
}

// slug turns a name into part of a file's name.
func slug(name string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(name), func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r)
	}), "-")
}
