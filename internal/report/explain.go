package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"moesim/internal/chart"
	"moesim/plots"
	"moesim/scenarios"
	"moesim/sim"
	"moesim/study/explain"
)

// Explain is the document of an explanation.
type Explain struct {
	Header
	*explain.Explanation

	Resolved *scenarios.Resolved `json:"-"`
}

// NewExplain returns an explanation's document.
func NewExplain(scenario *scenarios.Resolved, e *explain.Explanation) *Explain {
	return &Explain{NewHeader(scenario, e.Result.Warnings), e, scenario}
}

// Summary returns the run in brief, its causes, and then the remedies with their flags.
func (e *Explain) Summary() string {
	var t Text
	lines := func(all ...string) {
		for _, line := range all {
			t.Line("%s", line)
		}
	}
	c := &e.Resolved.Config
	lines(Deployment(c) + "; " + Setting(c))
	lines(e.Totals()...)
	t.Gap()
	lines(e.Run().Verdict())
	t.Tables(e.Run().ServiceTables())
	t.Gap()
	header, rows := e.CauseTable()
	t.Table("lr", header, rows)
	lines(e.Culprits()...)
	t.Gap()
	if len(e.Remedies) > 0 {
		header, rows = e.RemedyTable()
		t.Table("llr", header, rows)
		t.Gap()
	}
	for i, r := range e.Remedies {
		t.Verbatim(fmt.Sprintf("%d. %s", i+1, Flags(r)))
		if note := RemedyNote(r, e.Result); note != "" {
			t.Indented("   ", note)
		}
	}
	lines(e.Fruitless()...)
	t.Gap()
	lines(e.Result.Trust.Summary)
	return t.String()
}

// Totals returns the run's own totals, and its tail.
func (e *Explain) Totals() []string {
	r := e.Result
	tail := fmt.Sprintf("p99 TTFT is %s ms and p99 TPOT %s ms, against medians of %s and %s",
		Optional(r.TTFT.P99), Optional(r.TPOT.P99), Optional(r.TTFT.P50), Optional(r.TPOT.P50))
	if r.TPOT.Count == 0 {
		tail = fmt.Sprintf("p99 TTFT is %s ms, against a median of %s", Optional(r.TTFT.P99), Optional(r.TTFT.P50))
	} else if r.Phase() == sim.DecodeOnly {
		tail = fmt.Sprintf("p99 TPOT is %s ms, against a median of %s", Optional(r.TPOT.P99), Optional(r.TPOT.P50))
	}
	return append(e.Run().Totals(), tail)
}

// Run returns the run that is explained, with the limit that the paired runs found.
func (e *Explain) Run() *Run {
	r := *e.Result
	r.Limit = e.Limit
	return &Run{Result: &r, Resolved: e.Resolved}
}

// matters reports whether a cause changes any figure by a percent.
func matters(c explain.Cause) bool {
	return slices.ContainsFunc([]float64{c.Throughput, c.TPOTP99, c.TTFTP99}, func(r float64) bool { return r < 0.99 || r > 1.01 })
}

func causeLabel(c explain.Cause) string {
	switch c.Resource {
	case sim.Skew:
		return "expert skew"
	case sim.Host:
		return "the host's delays"
	case sim.Links:
		return "time on links"
	case sim.KVSpace:
		return "the limit on KV cache space"
	}
	return resourceName(c.Resource)
}

func (e *Explain) ratioCells(r explain.Ratios) []string {
	cells := []string{Change(&r.Throughput), Change(&r.TPOTP99), Change(&r.TTFTP99)}
	if e.Result.TPOT.Count == 0 {
		cells[1] = "-"
	}
	return cells
}

// CauseTable returns what would change without each cause that matters.
func (e *Explain) CauseTable() (header []string, rows [][]string) {
	for _, c := range e.Causes {
		cells := e.ratioCells(c.Ratios)
		if c.Resource == sim.PrefillInterference {
			cells[0], cells[2] = "-", "-"
		}
		if matters(c) {
			rows = append(rows, append([]string{causeLabel(c)}, cells...))
		}
	}
	return inPhase(e.Result.Phase(), []string{"The same requests without", "throughput", "p99 TPOT", "p99 TTFT"}, rows)
}

// Culprits names the ranks and experts behind the causes, and the causes that do not matter.
func (e *Explain) Culprits() (lines []string) {
	var harmless []string
	for _, c := range e.Causes {
		switch {
		case !matters(c):
			harmless = append(harmless, causeLabel(c))
		case c.Experts != nil && c.Gain > 1:
			lines = append(lines, "Skew comes most from "+costliestExperts(c.Experts)+".")
		case c.Ranks != nil:
			lines = append(lines, fmt.Sprintf("Behind %s: %s.", causeLabel(c), numbered("rank", c.Ranks)))
		}
	}
	if harmless != nil {
		lines = append(lines, "No effect here: "+sentenceList(harmless)+".")
	}
	return lines
}

// RemedyTable returns what each remedy changes.
func (e *Explain) RemedyTable() (header []string, rows [][]string) {
	for i, r := range e.Remedies {
		rows = append(rows, append([]string{fmt.Sprint(i+1, "."), e.remedyLabel(r)}, e.ratioCells(r.Ratios)...))
	}
	return inPhase(e.Result.Phase(), []string{"", "On the same GPUs, with", "throughput", "p99 TPOT", "p99 TTFT"}, rows)
}

// Gains says in a sentence what a remedy changes.
func (e *Explain) Gains(r *explain.Remedy) string {
	names, rows := inPhase(e.Result.Phase(), []string{"Throughput", "p99 TPOT", "p99 TTFT"}, [][]string{e.ratioCells(r.Ratios)})
	for i := range names {
		names[i] += " " + rows[0][i]
	}
	return strings.Join(names, ", ") + "."
}

// remedyLabel names a combination by the numbers of its parts.
func (e *Explain) remedyLabel(r *explain.Remedy) string {
	var parts []string
	for i, part := range e.Remedies {
		if part != r && slices.Contains(strings.Split(r.Name, " + "), part.Name) {
			parts = append(parts, fmt.Sprint(i+1))
		}
	}
	if parts == nil {
		return r.Name
	}
	return "remedies " + sentenceList(parts) + " together"
}

// Flags returns what to add to moesim run for a remedy.
func Flags(r *explain.Remedy) string { return "--set " + strings.Join(r.Set, " --set ") }

// RemedyNote says what a remedy cures and what it costs, or returns "".
func RemedyNote(r *explain.Remedy, before *sim.Result) string {
	var sentences, costs []string
	add := func(to *[]string, when bool, text string) {
		if when {
			*to = append(*to, text)
		}
	}
	add(&sentences, before.Overloaded && !r.Overloaded, "It ends the overload.")
	add(&sentences, r.Overloaded, "It is still overloaded.")
	add(&sentences, r.GPUHoursRatio > 0, "GPU-hours change by "+Change(&r.GPUHoursRatio)+".")
	add(&sentences, r.SLOMet != nil && *r.SLOMet, "It meets the SLO.")
	add(&sentences, r.SLOMet != nil && !*r.SLOMet && !r.Overloaded, "It still misses the SLO.")
	add(&sentences, r.Requests.Lost() > 0, "It has "+Losses(r.Requests)+".")
	add(&sentences, r.Requests.Lost() == 0 && before.Requests.Lost() > 0, "It serves every request.")
	const slight = 0.03
	add(&costs, r.Throughput < 1-slight, Percent(1-r.Throughput)+" of the throughput")
	add(&costs, r.TPOTP99 > 1+slight, "a higher p99 TPOT")
	add(&costs, r.TTFTP99 > 1+slight && before.Phase() != sim.DecodeOnly, "a higher p99 TTFT")
	add(&costs, r.KVRatio < 1-slight/3, Percent(1-r.KVRatio)+" of the KV cache space")
	add(&costs, r.Cost != "", r.Cost)
	add(&sentences, costs != nil, "Cost: "+strings.Join(costs, "; ")+".")
	add(&sentences, costs == nil, "It costs nothing but a restart.")
	add(&sentences, before.Trust.Validated && !r.Validated, "No measured run is like it.")
	return strings.Join(sentences, " ")
}

// Fruitless names what was tried and is not recommended.
func (e *Explain) Fruitless() (lines []string) {
	if len(e.Remedies) == 0 {
		lines = append(lines, "No setting helps on these GPUs; moesim plan searches other counts and types.")
	}
	if len(e.Tried) > 0 {
		lines = append(lines, "Also tried, for less or no gain: "+strings.Join(e.Tried, "; ")+".")
	}
	return lines
}

// Figures returns the bars of the causes and the remedies.
func (e *Explain) Figures() []plots.Figure {
	change := func(label string, r explain.Ratios) chart.Change {
		c := chart.Change{Label: label, Throughput: r.Throughput, TPOTP99: r.TPOTP99, TTFTP99: r.TTFTP99}
		if phase := e.Result.Phase(); phase == sim.PrefillOnly {
			c.TPOTP99 = math.NaN()
		} else if phase == sim.DecodeOnly {
			c.TTFTP99 = math.NaN()
		}
		return c
	}
	var causes, remedies []chart.Change
	for _, c := range e.Causes {
		if matters(c) {
			causes = append(causes, change(causeLabel(c), c.Ratios))
		}
	}
	for i, r := range e.Remedies {
		remedies = append(remedies, change(fmt.Sprintf("%d. %s", i+1, e.remedyLabel(r)), r.Ratios))
	}
	if causes == nil && remedies == nil {
		return nil
	}
	return chart.About(Subject(&e.Resolved.Config), chart.Gains(causes, remedies))
}
