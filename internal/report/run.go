package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"moesim/internal/metrics"
	"moesim/sim"
)

// A summary shows every rank up to listedRanks, and beyond that the extremes.
const (
	listedRanks   = 8
	listedExperts = 3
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
		header, rows = SensitivityTable(r.Sensitivity)
		t.Table("lr", header, rows)
	}
	t.Gap()
	t.Line("%s", r.Trust.Summary)
	t.Line("%s", StepTime(&r.Limit))
	t.Line("%s", Verdict(&r.Resolved.Config, r.Result))
	return t.String()
}

// Totals returns sentences on requests, throughput, cost and the SLO.
func (r *Run) Totals() []string {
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
	lines = append(lines, r.sessionLines()...)
	lines = append(lines, r.cacheLines()...)
	if r.SLO != nil {
		lines = append(lines, attainment(r.Result))
	}
	return slices.Concat(lines, r.scalingLines(), r.startup())
}

// throughput is of outputs, unless the run has only a prefill side.
func (r *Run) throughput() string {
	if side := r.Sides[0]; side.Role == sim.Prefill {
		return Optional(side.InputTokensPerSPerGPU) + " input tokens/s a GPU"
	}
	text := fmt.Sprintf("%s output tokens/s, %s a GPU", Optional(r.OutputTokensPerS), Optional(r.OutputTokensPerSPerGPU))
	if r.USDPerMillionOutputTokens != nil {
		text += ", " + Dollars(r.USDPerMillionOutputTokens) + " a million" + AtPrice(r.PriceSource)
	}
	return text
}

// LatencyTable returns the percentiles of each latency, and of each class of requests.
func (r *Run) LatencyTable() (header []string, rows [][]string) {
	add := func(name string, d *metrics.Distribution) {
		rows = append(rows, []string{name, Optional(d.Mean), Optional(d.P50), Optional(d.P90), Optional(d.P99), Optional(d.P999), Optional(d.Max)})
	}
	add("TTFT", &r.TTFT)
	add("TPOT", &r.TPOT)
	add("ITL", &r.ITL)
	add("End to end", &r.E2E)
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

func byIdleness(a, b sim.Rank) int { return cmp.Compare(a.IdleFraction, b.IdleFraction) }

// RankTable returns the ranks' time by account: all of a few ranks, or the least and most idle of many.
func (r *Run) RankTable() (header []string, rows [][]string) {
	header = []string{"Rank", "attention", "experts", "comms", "wait", "padding", "host", "no work", "idle", "straggler"}
	add := func(ranks []sim.Rank) {
		for _, rank := range ranks {
			row := []string{strconv.Itoa(rank.Rank)}
			if len(r.Sides) > 1 {
				row[0] += " " + string(rank.Role)
			}
			if rank.FFN {
				row[0] += " FFN"
			}
			for _, share := range append(rank.Time.List(), rank.IdleFraction, rank.StragglerShare) {
				row = append(row, Percent(share))
			}
			rows = append(rows, row)
		}
	}
	if len(r.Ranks) <= listedRanks {
		add(r.Ranks)
		return header, rows
	}
	const each = listedRanks/2 - 1
	sorted := slices.SortedStableFunc(slices.Values(r.Ranks), byIdleness)
	add(sorted[:each])
	rows = append(rows, []string{Count(len(sorted)-2*each) + " more"})
	add(sorted[len(sorted)-each:])
	return header, rows
}

// Idleness says how much ranks idle, and why.
func (r *Run) Idleness() string {
	var wait, noWork float64
	for _, rank := range r.Ranks {
		n := float64(len(r.Ranks))
		wait, noWork = wait+rank.Time.Wait/n, noWork+rank.Time.NoWork/n
	}
	c, shares := &r.Resolved.Config, r.Sides[0].StepShares
	idle, layout := "Ranks idle "+Percent(wait+noWork)+" of the time, mostly ", c.Serve.Layout
	last, regular := straggler(r.Result)
	switch {
	case r.Sides[0].Bubbles != nil && wait > noWork:
		return bubbles(&r.Sides[0])
	case wait+noWork < 0.02:
		return "No rank idles much."
	case noWork > wait && layout.PP > 1:
		return idle + "in pipeline bubbles or with no request to run."
	case noWork > wait && faultyRanks(c, sim.Outage) != "" && r.Limit.Bottleneck == sim.Outage:
		return idle + "in the outage or with no request to run."
	case noWork > wait:
		return idle + "with no request to run."
	case shares[sim.SlowRank] > wait/3:
		return idle + "waiting for " + faultyRanks(c, sim.SlowRank) + ", which a fault slows."
	case faultyRanks(c, sim.Links) != "" && r.Limit.Bottleneck == sim.Links:
		return idle + "waiting for each other, and the slow links of " + faultyRanks(c, sim.Links) + " lengthen every exchange."
	case shares[sim.DPImbalance] > wait/2:
		return idle + "waiting for the DP rank with the largest batch."
	case regular:
		return idle + fmt.Sprintf("waiting for rank %d's experts, the last in %s of layers.", last.Rank, Percent(last.StragglerShare))
	default:
		return idle + "waiting for the busiest experts, whose rank varies by layer."
	}
}
