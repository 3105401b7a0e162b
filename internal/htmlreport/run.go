package htmlreport

import (
	"slices"

	"moesim/internal/chart"
	"moesim/internal/report"
	"moesim/plots"
	"moesim/study"
)

// Run returns the report of one simulation.
func Run(doc *report.Run) *Report {
	config := &doc.Resolved.Config
	c := content{
		Command: "run", Version: doc.Version,
		Title: report.Deployment(config), Subtitle: report.Setting(config),
		Lead: report.Verdict(config, doc.Result), Tiles: tiles(doc.Result),
		Findings: []finding{
			{"Requests", doc.Totals()},
			{"Faults", doc.FaultLines()},
			{"Steps", []string{report.StepTime(&doc.Limit)}},
			{"Ranks", []string{doc.Idleness()}},
			{"Experts", doc.SkewLines()},
		},
		Sections:    runSections(doc),
		Trust:       newTrust(doc.Header.Warnings, doc.Result),
		Assumptions: newAssumptions("Scenario", doc.Resolved),
	}
	return &Report{c, []namedConfig{{config: config}}}
}

// runSections opens with the figures that answer most: latency, idle ranks and hot experts.
func runSections(doc *report.Run) []section {
	rest := plots.Run(doc.Result)
	take := func(names ...string) []*figure {
		taken := named(rest, names...)
		rest = slices.DeleteFunc(rest, func(f plots.Figure) bool { return slices.Contains(names, f.Name) })
		return figures(taken...)
	}
	glance := take(chart.LatencyHistogram, chart.RankTime, chart.ExpertLoad)
	latency := take(chart.LatencyCDF, chart.LatencyTail)
	overTime := take(chart.OverTime, chart.ImbalanceOverTime)
	replicas := take(chart.Replicas)
	latencyHeader, latencyRows := doc.LatencyTable()
	rankHeader, rankRows := doc.RankTable()
	return []section{
		{Title: "At a glance", Figures: glance},
		{Title: "Classes and fleets", Tables: newTables(doc.ServiceTables()), Figures: replicas},
		{Title: "Latency", Tables: []table{newTable("Percentiles", latencyHeader, latencyRows)}, Figures: latency},
		{Title: "Ranks and experts", Tables: []table{newTable("Shares of each rank's time", rankHeader, rankRows)}, Figures: figures(rest...)},
		{Title: "Over time", Figures: overTime},
		upgrades(doc.Sensitivity),
	}
}

// upgrades is empty, and so left out, unless sensitivity was asked for.
func upgrades(gains []study.Sensitivity) section {
	if len(gains) == 0 {
		return section{}
	}
	header, rows := report.SensitivityTable(gains)
	return section{Title: "What better hardware would gain", Tables: []table{newTable("Sensitivity", header, rows)}}
}

// named returns those of the figures that have one of the names.
func named(all []plots.Figure, names ...string) []plots.Figure {
	return slices.DeleteFunc(slices.Clone(all), func(f plots.Figure) bool { return !slices.Contains(names, f.Name) })
}
