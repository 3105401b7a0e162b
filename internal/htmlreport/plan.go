package htmlreport

import (
	"cmp"
	"slices"
	"strings"

	"moesim/internal/chart"
	"moesim/internal/report"
	"moesim/plots"
	"moesim/scenarios"
	"moesim/study/plan"
)

// Plan returns the report of a search. Without a pick, it shows the nearest miss.
func Plan(doc *report.Plan) *Report {
	verdict := doc.Verdict()
	r := &Report{content: content{Command: "plan", Version: doc.Version, Lead: verdict[0]}}
	c := &r.content
	c.files = doc.Base.Scenario.Files()
	c.Title, c.Subtitle, _ = strings.Cut(doc.Title(), "; ")

	topic, shown := "The pick", cmp.Or(doc.Best, doc.NearestMiss)
	if doc.Best == nil {
		topic = "Why"
	}
	var others []*scenarios.Resolved
	for _, candidate := range slices.Concat([]*plan.Candidate{shown}, doc.Candidates, doc.Frontier) {
		if candidate != nil && candidate.Result != nil {
			others = append(others, candidate.Resolved)
		}
	}
	c.Trust = trust{Validated: shown != nil && shown.Result != nil && shown.Result.Trust.Validated, Summaries: doc.TrustLines(), Warnings: doc.Header.Warnings}
	c.Findings = []finding{{topic, verdict[1:]}, {"The others", doc.Losers()}}
	if shown == nil {
		return r
	}

	title := "Scenario of the nearest miss"
	if doc.Best != nil {
		title = "Scenario of the pick"
		c.Sections = []section{candidates(doc), upgrades(doc.Sensitivity, doc.Base.Config.Measure.Phase), measuring(doc)}
		if shown.Result != nil {
			c.Tiles = tiles(shown.Result)
		}
	}
	c.Assumptions = newAssumptions(title, shown.Resolved, others...)
	r.configs = []namedConfig{{config: &shown.Resolved.Config}}
	return r
}

func candidates(doc *report.Plan) section {
	listed := func(caption string, list []*plan.Candidate) table {
		header, rows := doc.CandidateTable("Deployment", list)
		return newTable(caption, header, rows)
	}
	s := section{Title: "Candidates", Tables: []table{listed("Best few", doc.Candidates)}, Figures: figures(doc.Figures()...)}
	s.Tables[0].Note = strings.TrimSpace("$/M and kWh/M are for a million output tokens. " + doc.PriceNote())
	if len(doc.Frontier) > 1 {
		s.Tables = append(s.Tables, listed("Cost against latency", doc.Frontier))
	}
	if len(doc.Alternatives) > 0 {
		header, rows := doc.AlternativeTable()
		s.Tables = append(s.Tables, newTable("Options that were priced and not searched", header, rows))
	}
	if result := doc.Best.Result; result != nil {
		s.Figures = append(s.Figures, about("The pick", named(plots.Run(result), chart.LatencyHistogram, chart.RankTime, chart.ExpertLoad))...)
	}
	return s
}

// measuring has the commands that check the pick and its rivals on real GPUs.
func measuring(doc *report.Plan) section {
	s := section{Title: "Measure it before you buy"}
	for _, b := range doc.Benchmarks {
		title := b.Name + ".toml: " + report.Deployment(&b.Candidate.Resolved.Config)
		s.Listings = append(s.Listings, listing{title, report.MeasureScript([]plan.Benchmark{b})})
	}
	s.Listings = append(s.Listings, listing{"Then fit the model to what you measured", doc.CalibrateCommand()})
	return s
}
