package report

import (
	"fmt"
	"strings"

	"moesim/internal/chart"
	"moesim/internal/metrics"
	"moesim/plots"
	"moesim/sim"
)

// A summary shows every rank up to listedRanks, and beyond that the extremes.
const (
	listedRanks   = 8
	listedExperts = 3
	listedFaults  = 3
)

// Summary returns the run on one screen. It ends with what limits the deployment.
func (r *Run) Summary() string {
	var t Text
	t.Line("%s; %s", Deployment(&r.Resolved.Config), Setting(&r.Resolved.Config))
	for _, line := range r.Totals() {
		t.Line("%s", line)
	}
	t.Gap()
	header, rows := r.LatencyTable()
	t.Table("lr", header, rows)
	t.Tables(r.ServiceTables())
	t.Gap()
	header, rows = r.RankTable()
	t.Table("lr", header, rows)
	t.Line("%s", r.Idleness())
	if lines := r.SkewLines(); lines != nil {
		t.Gap()
		for _, line := range lines {
			t.Line("%s", line)
		}
	}
	if r.Sensitivity != nil {
		t.Gap()
		header, rows = SensitivityTable(r.Sensitivity, r.Phase())
		t.Table("lr", header, rows)
	}
	t.Gap()
	t.Line("%s", r.Trust.Summary)
	t.Line("%s", r.StepTime())
	t.Line("%s", r.Verdict())
	return t.String()
}

// A Topic is a few sentences under one name. It has none if the run does not raise it.
type Topic struct {
	Name  string
	Lines []string
}

// Topics returns the sentences that open a run's summary.
func (r *Run) Topics() []Topic {
	var slo []string
	if r.SLO != nil {
		slo = []string{attainment(r.Result)}
	}
	return []Topic{
		{"Requests", r.requestLines()}, {"Faults", r.faultLines()}, {"Elastic EP", r.regroupingLines()}, {"Sessions", r.sessionLines()},
		{"Cache", r.cacheLines()}, {"SLO", slo}, {"Scaling", r.scalingLines()}, {"Start", r.startup()},
	}
}

// Totals returns the sentences of all the [Run.Topics].
func (r *Run) Totals() (lines []string) {
	for _, topic := range r.Topics() {
		lines = append(lines, topic.Lines...)
	}
	return lines
}

// requestLines are on requests, throughput and cost.
func (r *Run) requestLines() []string {
	lines := []string{Measured(&r.Resolved.Config, r.Result) + ": " + r.throughput()}
	var notes []string
	if lost := Losses(r.Requests); lost != "" {
		notes = append(notes, lost)
	}
	if n := r.Requests.Retried; n > 0 {
		notes = append(notes, Count(n)+" requests retried")
	}
	if n := r.Preemptions; n > 0 {
		notes = append(notes, Count(n)+" preemptions")
	}
	if len(r.Sides) > 1 {
		notes = append(notes,
			"decode gives "+Optional(r.Sides[0].OutputTokensPerSPerGPU)+" output tokens/s a GPU",
			"prefill takes "+Optional(r.Sides[1].InputTokensPerSPerGPU)+" input tokens/s a GPU")
	}
	if note := strings.Join(notes, "; "); note != "" {
		lines = append(lines, strings.ToUpper(note[:1])+note[1:])
	}
	return lines
}

// throughput is of outputs, unless the run has only a prefill side.
func (r *Run) throughput() string {
	text := fmt.Sprintf("%s output tokens/s, %s a GPU", Optional(r.OutputTokensPerS), Optional(r.OutputTokensPerSPerGPU))
	if r.Phase() == sim.PrefillOnly {
		text = Optional(r.Sides[0].InputTokensPerSPerGPU) + " input tokens/s a GPU"
	}
	if usd := USDPerMillion(r.Result); usd != nil {
		text += ", " + Dollars(usd) + " a million" + AtPrice(r.PriceSource)
		if r.Phase() == sim.DecodeOnly {
			text += ", before prefill is paid for"
		}
	}
	return text
}

// USDPerMillion returns the cost of a million output tokens or, if the run only prefills, input tokens. It may be unknown.
func USDPerMillion(r *sim.Result) *float64 {
	usd := r.USDPerMillionOutputTokens
	if r.Phase() != sim.PrefillOnly {
		return usd
	}
	if usd == nil || r.InputTokens == 0 {
		return nil
	}
	return new(*usd * float64(r.OutputTokens) / float64(r.InputTokens))
}

// LatencyTable returns the percentiles of each latency, and of each class of requests.
func (r *Run) LatencyTable() (header []string, rows [][]string) {
	add := func(name string, d *metrics.Distribution) {
		if !applies(name, r.Phase()) {
			return
		}
		rows = append(rows, []string{name, Optional(d.Mean), Optional(d.P50), Optional(d.P90), Optional(d.P99), Optional(d.P999), Optional(d.Max)})
	}
	add("TTFT", &r.TTFT)
	add("TPOT", &r.TPOT)
	add("ITL", &r.ITL)
	add("End to end", &r.E2E)
	if r.Phase() == sim.DecodeOnly {
		add("Whole decode", &r.E2E)
	}
	if s := r.Sessions; s != nil {
		add("TTFT, first turns", &s.FirstTurnTTFT)
		add("TTFT, later turns", &s.LaterTurnTTFT)
	}
	classes := r.Classes[:min(len(r.Classes), 3)]
	if classRows(&r.Resolved.Config, r.Result) != nil { // they have a table of their own
		classes = nil
	}
	for _, class := range classes {
		add("TTFT, "+class.Name, &class.TTFT)
		add("TPOT, "+class.Name, &class.TPOT)
	}
	return []string{"Latency, ms", "mean", "p50", "p90", "p99", "p99.9", "max"}, rows
}

// Figures returns the run's figures, each with what was simulated.
func (r *Run) Figures() []plots.Figure {
	return chart.About(Subject(&r.Resolved.Config), plots.Run(r.Result)...)
}
