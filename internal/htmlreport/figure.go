package htmlreport

import (
	"context"
	"html/template"
	"strings"

	"moesim/internal/chart"
	"moesim/internal/trials"
	"moesim/plots"
)

type figure struct {
	plots.Figure
	Drawings []drawing // widest first; the style sheet shows the one that suits its column
}

type drawing struct {
	Class string
	SVG   template.HTML
	size  chart.Size
}

func figures(all ...plots.Figure) (wrapped []*figure) {
	for _, f := range all {
		wrapped = append(wrapped, &figure{Figure: f})
	}
	return wrapped
}

// about says in their titles which of several deployments some figures show.
func about(name string, all []plots.Figure) []*figure {
	wrapped := figures(all...)
	for _, f := range wrapped {
		f.Title = name + ": " + strings.ToLower(f.Title[:1]) + f.Title[1:]
	}
	return wrapped
}

// drawAll draws the figures of some sections. One of several panels that has a section to itself may span the page.
func drawAll(ctx context.Context, sections ...[]*figure) error {
	var all []*figure
	for _, section := range sections {
		for _, f := range section {
			f.Drawings = []drawing{{Class: "full", size: chart.Full}, {Class: "wide", size: chart.Wide}, {Class: "narrow", size: chart.Narrow}}
			if len(section) > 1 || f.Panels() == nil {
				f.Drawings = f.Drawings[1:]
			}
			all = append(all, f)
		}
	}
	return trials.Each(ctx, len(all), func(_ context.Context, i int) error { return all[i].draw() })
}

func (f *figure) draw() error {
	for i, d := range f.Drawings {
		sized := f.Figure
		sized.Size = d.size
		svg, err := sized.InlineSVG()
		if err != nil {
			return err
		}
		f.Drawings[i].SVG = template.HTML(svg) // plots escapes every label
	}
	return nil
}

// Figures returns some figures as a report lays them out, for a page that has the [Stylesheet].
func Figures(ctx context.Context, some []plots.Figure) (template.HTML, error) {
	all := figures(some...)
	if err := drawAll(ctx, all); err != nil {
		return "", err
	}
	var b strings.Builder
	err := templates().ExecuteTemplate(&b, "figures", all)
	return template.HTML(b.String()), err
}
