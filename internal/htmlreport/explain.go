package htmlreport

import (
	"fmt"

	"moesim/internal/chart"
	"moesim/internal/report"
	"moesim/plots"
)

// Explain returns the report of an explanation.
func Explain(doc *report.Explain) *Report {
	config, run := &doc.Resolved.Config, doc.Run()
	header, rows := doc.CauseTable()
	causes := section{
		Title: "Causes", Tables: []table{newTable("Each taken away in turn", header, rows)}, Figures: figures(doc.Figures()...),
		Findings: []finding{{"Behind them", doc.Culprits()}},
	}
	remedies := section{Title: "Remedies", Findings: []finding{{"Not advised", doc.Fruitless()}}}
	if header, rows := doc.RemedyTable(); rows != nil {
		remedies.Tables = []table{newTable("Each run in full", header, rows)}
	}
	for i, r := range doc.Remedies {
		title := fmt.Sprintf("%d. With %s. %s", i+1, r.Name, report.RemedyNote(r, doc.Result))
		remedies.Listings = append(remedies.Listings, listing{title, report.Flags(r)})
	}
	now := section{Title: "As it runs now", Figures: figures(named(plots.Run(doc.Result), chart.LatencyTail, chart.RankTime)...)}
	c := content{
		Command: "explain", Version: doc.Version,
		Title: report.Deployment(config), Subtitle: report.Setting(config),
		Lead: run.Verdict(), Tiles: tiles(doc.Result), Findings: runFindings(run),
		Sections:    []section{causes, remedies, now},
		Trust:       newTrust(doc.Warnings, doc.Result),
		Assumptions: newAssumptions("Scenario", doc.Resolved),
	}
	return &Report{c, []namedConfig{{config: config}}}
}
