package htmlreport

import (
	"slices"
	"strings"

	"moesim/internal/chart"
	"moesim/internal/report"
	"moesim/plots"
	"moesim/scenarios"
	"moesim/sim"
	"moesim/study/compare"
)

// Compare returns the report of a comparison.
func Compare(doc *report.Compare) *Report {
	title, subtitle, _ := strings.Cut(doc.Title(), ": ")
	r := &Report{content: content{Command: "compare", Version: doc.Version, Title: title, Subtitle: subtitle, Failures: slices.Concat(doc.Failures(), doc.Losses())}}
	c := &r.content
	c.files = sweptFiles(doc)
	if lines := doc.CliffLines(); lines != nil {
		c.Findings = append(c.Findings, finding{"Live sessions", lines})
	}
	for _, m := range doc.HeadlineMetrics() {
		lines := doc.Verdict(m)
		topic, first, _ := strings.Cut(lines[0], ": ")
		c.Findings = append(c.Findings, finding{topic, append([]string{first}, lines[1:]...)})
	}
	var results []*sim.Result
	var others []*scenarios.Resolved
	for _, p := range doc.Points {
		if p.Result != nil {
			results, others = append(results, p.Result), append(others, p.Resolved)
		}
	}
	last := lastPoints(doc)
	for _, p := range last {
		r.configs = append(r.configs, namedConfig{doc.Where(p.Setting, -1), &p.Resolved.Config})
	}
	side := section{Title: "Side by side", Tables: append(pointTables(doc), newTables(doc.ServiceTables())...), Figures: figures(relabelled(doc, c.withoutFolders()).Figures()...)}
	ranks := ranksSection(doc, last)
	if len(doc.Cells) == 1 { // one setting's figures are seen together
		side.Figures = append(side.Figures, ranks.Figures...)
		c.Findings, c.Sections = append(c.Findings, ranks.Findings...), []section{side}
	} else {
		c.Sections = []section{side, ranks}
	}
	c.Trust = newTrust(doc.Header.Warnings, results...)
	if len(results) > 1 {
		c.Trust.Summaries = doc.TrustLines()
	}
	c.Assumptions = newAssumptions("Scenario of the first point", doc.Base, others...)
	return r
}

// sweptFiles returns the paths that a comparison sweeps over, even those that could not be read.
func sweptFiles(doc *report.Compare) (paths []string) {
	for _, axis := range doc.Axes {
		if k := scenarios.Schema().Lookup(axis.Key); k != nil && k.Path {
			paths = append(paths, axis.Values...)
		}
	}
	return paths
}

// relabelled returns a comparison whose figures have other labels for the swept values.
func relabelled(doc *report.Compare, label func(string) string) *report.Compare {
	c := *doc.Comparison
	mapText(&c.Axes, label)
	c.Cells = slices.Clone(c.Cells)
	for i, cell := range c.Cells {
		c.Cells[i] = new(*cell)
		mapText(&c.Cells[i].Values, label)
	}
	return &report.Compare{Header: doc.Header, Comparison: &c}
}

func pointTables(doc *report.Compare) (tables []table) {
	if len(doc.Varying()) == 2 && len(doc.Layouts) > 1 {
		for _, m := range doc.HeadlineMetrics() {
			header, rows := doc.WinnerTable(m)
			tables = append(tables, newTable("Winners", header, rows))
		}
	}
	header, rows := doc.PointTable()
	points := newTable("Every point", header, rows)
	points.Note = doc.Caveat()
	return append(tables, points)
}

// lastPoints returns each layout at the last setting at which it ran, which
// along a load is the heaviest.
func lastPoints(doc *report.Compare) (points []*compare.Point) {
	for i := range doc.Layouts {
		for _, cell := range slices.Backward(doc.Cells) {
			if p := cell.Points[i]; p.Result != nil {
				points = append(points, p)
				break
			}
		}
	}
	return points
}

// ranksSection shows where each layout's ranks spend their time. Experts are
// drawn once, because every layout is given the same skew.
func ranksSection(doc *report.Compare, points []*compare.Point) section {
	s := section{Title: "Ranks and experts"}
	var experts []plots.Figure
	for _, p := range points {
		run, drawn := report.Run{Result: p.Result, Resolved: p.Resolved}, plots.Run(p.Result)
		s.Findings = append(s.Findings, finding{doc.Name(p), []string{run.Idleness()}})
		s.Figures = append(s.Figures, about(doc.Name(p), named(drawn, chart.RankTime))...)
		experts = named(drawn, chart.ExpertLoad)
	}
	s.Figures = append(s.Figures, figures(experts...)...)
	return s
}
