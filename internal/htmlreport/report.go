// Package htmlreport lays a command's answer out as HTML: the verdict, the
// figures, what each GPU holds, how far to trust it, and the assumptions.
//
// The sentences and tables are those of package report, and the figures those
// of package plots. [Report.Write] gives a file that needs nothing else, and
// [Report.Article] the same content for the page of moesim serve.
package htmlreport

import (
	"context"
	"embed"
	"html/template"
	"io"
	"slices"
	"strings"
	"sync"

	"moesim/internal/report"
)

// FileName is what a report is saved as.
const FileName = "report.html"

// Stylesheet styles a [Report.Article], on screen and on paper.
//
//go:embed assets/report.css
var Stylesheet string

//go:embed assets/*.html
var templateFiles embed.FS

// A Report is one answer, ready to be written.
type Report struct {
	content content
	configs []namedConfig
}

// content is what the templates read.
type content struct {
	Command, Version string
	Title, Subtitle  string

	Lead     string
	Tiles    []tile
	Findings []finding
	Failures []string

	Sections    []section
	Deployments []deployment
	Trust       trust
	Assumptions *assumptions

	files []string // inputs other than those of the assumptions, whose folders are left out too
}

// A finding is a few sentences on one topic.
type finding struct {
	Topic string
	Lines []string
}

type section struct {
	Title    string
	Findings []finding
	Tables   []table
	Figures  []*figure
	Listings []listing
}

// A listing is text to copy, such as a command.
type listing struct{ Title, Text string }

// Write writes the report as a whole document.
func (r *Report) Write(ctx context.Context, w io.Writer) error {
	return r.render(ctx, w, "document")
}

// Article returns the report as an element for a page that has the [Stylesheet].
func (r *Report) Article(ctx context.Context) (template.HTML, error) {
	var b strings.Builder
	err := r.render(ctx, &b, "article")
	return template.HTML(b.String()), err
}

func (r *Report) render(ctx context.Context, w io.Writer, name string) (err error) {
	c := r.content
	c.Deployments, err = deployments(r.configs)
	if err != nil {
		return err
	}
	mapText(&c, c.withoutFolders())
	var groups [][]*figure
	for _, s := range c.Sections {
		groups = append(groups, s.Figures)
	}
	if err := drawAll(ctx, groups...); err != nil {
		return err
	}
	return templates().ExecuteTemplate(w, name, c)
}

func (c *content) withoutFolders() func(string) string {
	if c.Assumptions == nil {
		return withoutFolders(c.files)
	}
	return withoutFolders(slices.Concat(c.files, c.Assumptions.files))
}

// templates are parsed on first use, which most commands never reach.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"stylesheet": func() template.CSS { return template.CSS(Stylesheet) },
		"sentence":   sentence,
		"count":      report.Count[int],
		"number":     report.Number,
	}).ParseFS(templateFiles, "assets/*.html"))
})

// sentence gives a line of a terminal's summary the full stop that it may lack.
func sentence(line string) string { return strings.TrimSuffix(line, ".") + "." }
