package htmlreport

import (
	"slices"
	"strings"

	"moesim/internal/chart"
	"moesim/internal/report"
	"moesim/plots"
	"moesim/sim"
	"moesim/study"
)

// Run returns the report of one simulation.
func Run(doc *report.Run) *Report {
	config := &doc.Resolved.Config
	c := content{
		Command: "run", Version: doc.Version,
		Title: report.Deployment(config), Subtitle: report.Setting(config),
		Lead: doc.Verdict(), Tiles: tiles(doc.Result),
		Findings:    append(runFindings(doc), finding{"Ranks", []string{doc.Idleness()}}, finding{"Experts", doc.SkewLines()}),
		Sections:    runSections(doc),
		Trust:       newTrust(doc.Header.Warnings, doc.Result),
		Assumptions: newAssumptions("Scenario", doc.Resolved),
	}
	return &Report{c, []namedConfig{{config: config}}}
}

func runFindings(doc *report.Run) (all []finding) {
	for _, t := range doc.Topics() {
		if len(t.Lines) > 0 {
			t.Lines[0] = strings.TrimPrefix(t.Lines[0], t.Name+": ")
		}
		all = append(all, finding{t.Name, t.Lines})
	}
	return append(all, finding{"Steps", []string{doc.StepTime()}})
}

// runSections opens with what only some runs have, since that is what they were made to
// show, and then the figures that answer most: latency, idle ranks and hot experts.
func runSections(doc *report.Run) []section {
	rest := plots.Run(doc.Result)
	take := func(names ...string) []*figure {
		taken := named(rest, names...)
		rest = slices.DeleteFunc(rest, func(f plots.Figure) bool { return slices.Contains(names, f.Name) })
		return figures(taken...)
	}
	overTime := section{Title: "Over time", Figures: take(chart.OverTime, chart.ImbalanceOverTime)}
	var incidents section
	if len(doc.Faults) > 0 || doc.Skew != nil && len(doc.Skew.Regroupings)+len(doc.Skew.Rebalances) > 0 {
		incidents, overTime = overTime, section{}
	}
	classes := section{Title: "Classes of requests", Tables: newTables(doc.ClassTables())}
	if doc.Sessions == nil {
		classes.Figures = take(chart.LatencyByClass)
	}
	cache := section{Title: "Prefix cache", Figures: take(chart.CacheTiers, chart.LatencyByClass)}
	if header, rows := doc.TierTable(); rows != nil {
		cache.Tables = []table{newTable("Tiers", header, rows)}
	}
	latencyHeader, latencyRows := doc.LatencyTable()
	sections := []section{
		incidents, classes,
		{Title: "Autoscaling", Tables: newTables(doc.FleetTables()), Figures: take(chart.Replicas)},
		cache,
		{Title: "At a glance", Figures: take(chart.LatencyHistogram, chart.RankTime, chart.ExpertLoad)},
		{Title: "Latency", Tables: []table{newTable("Percentiles", latencyHeader, latencyRows)}, Figures: take(chart.LatencyCDF, chart.LatencyTail)},
	}
	rankHeader, rankRows := doc.RankTable()
	shares := newTable("Shares of each rank's time", rankHeader, rankRows)
	shares.Note = "Idle is the sum of waiting for other ranks and having no work. The other columns add up to the whole."
	ranks := section{Title: "Ranks and experts", Tables: []table{shares}, Figures: figures(rest...)}
	return append(sections, ranks, overTime, upgrades(doc.Sensitivity, doc.Phase()))
}

// upgrades is empty, and so left out, unless sensitivity was asked for.
func upgrades(gains []study.Sensitivity, phase sim.Phase) section {
	if len(gains) == 0 {
		return section{}
	}
	header, rows := report.SensitivityTable(gains, phase)
	return section{Title: "What better hardware would gain", Tables: []table{newTable("Sensitivity", header, rows)}}
}

// named returns those of the figures that have one of the names.
func named(all []plots.Figure, names ...string) []plots.Figure {
	return slices.DeleteFunc(slices.Clone(all), func(f plots.Figure) bool { return !slices.Contains(names, f.Name) })
}
