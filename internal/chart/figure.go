// Package chart draws figures as PNG, SVG and PDF. Package plots is its public part.
//
// Each exported function describes one figure, or a set of them, and draws
// nothing: the work is done by [Figure.Write] and [Figure.InlineSVG], so a caller
// pays only for the figures that it picks. Values that an axis cannot show, such
// as NaN, are left out.
//
// Inside, a figure is a sheet: a legend above a grid of charts. A chart is two
// axes and a list of marks, and a mark draws on a frame, in the data's units.
package chart

import (
	"fmt"
	"io"
	"strings"

	"moesim/input"
)

// A Figure is a drawing with its description. Its methods may be called
// concurrently, and give the same bytes each time.
type Figure struct {
	Name    string // the stem of its file, such as "latency-cdf"
	Title   string
	Subject string // what was simulated, such as the model and layout; drawn under the title
	Caption string // how to read it, for a page to print beside it
	Size    Size

	sheet sheet
}

// A Format is a kind of image file, named by its extension.
type Format string

// The formats.
const (
	PNG Format = "png"
	SVG Format = "svg"
	PDF Format = "pdf"
)

// ParseFormat reads a format's name or extension, in any letter case.
func ParseFormat(name string) (Format, error) {
	switch f := Format(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(name)), ".")); f {
	case PNG, SVG, PDF:
		return f, nil
	}
	return "", input.Problemf("", "unknown figure format %q", name).Try("use png, svg or pdf")
}

// Write draws the figure under its title. PNG and PDF spell characters that
// their font lacks as code points; SVG keeps them as text.
func (f Figure) Write(w io.Writer, format Format) error {
	var err error
	switch format {
	case PNG:
		err = writePNG(w, f.layOut(spellMissing))
	case PDF:
		err = writePDF(w, f.layOut(spellMissing))
	case SVG:
		err = writeSVG(w, f.layOut(keepMissing), f.Title)
	default:
		err = fmt.Errorf("unknown format %q", format)
	}
	if err != nil {
		return fmt.Errorf("writing figure %s: %w", f.Name, err)
	}
	return nil
}

func (f Figure) layOut(missing missingGlyphs) page {
	return f.sheet.layOut(f.Title, f.Subject, f.Size, newTypesetter(missing))
}

// About gives figures a subject, and returns them.
func About(subject string, figures ...Figure) []Figure {
	for i := range figures {
		figures[i].Subject = subject
	}
	return figures
}

// InlineSVG returns the figure as an svg element for an HTML page. It scales to
// its container and has no ids, so a page can hold several. The title is its
// accessible name and is not drawn, because the page prints it.
func (f Figure) InlineSVG() (string, error) {
	return svgElement(f.sheet.layOut("", "", f.Size, newTypesetter(keepMissing)), f.Title, "")
}
