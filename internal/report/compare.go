package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/jedib0t/go-pretty/v6/text"

	"moesim/internal/metrics"
	"moesim/internal/trials"
	"moesim/sim"
	"moesim/study"
	"moesim/study/compare"
)

// listedPoints is the most points that a summary of two keys tabulates.
const listedPoints = 24

// Compare is the document of a comparison.
type Compare struct {
	Header
	*compare.Comparison
}

// NewCompare returns a comparison's document.
func NewCompare(c *compare.Comparison) *Compare {
	doc := &Compare{NewHeader(c.Base, c.Warnings), c}
	if len(c.Asked) > 0 && len(c.Varying()) == 0 {
		doc.Header.Warnings = append(doc.Header.Warnings, "nothing varies, so there is no sweep to plot; give several loads, or --sweep")
	}
	return doc
}

// Summary returns the points, and then the verdict.
func (c *Compare) Summary() string {
	var t Text
	t.Line("%s", c.Title())
	mapped := len(c.Varying()) == 2 && len(c.Layouts) > 1
	if !mapped || len(c.Points) <= listedPoints {
		t.Gap()
		header, rows := c.PointTable()
		t.Table(strings.Repeat("l", len(c.Varying())+1)+strings.Repeat("r", len(header)-len(c.Varying())-2)+"l", header, rows)
	}
	t.Tables(c.ServiceTables())
	for _, line := range slices.Concat(c.CliffLines(), c.Failures(), c.Losses()) {
		t.Line("%s", line)
	}
	for _, m := range c.HeadlineMetrics() {
		t.Gap()
		if mapped {
			header, rows := c.WinnerTable(m)
			t.Table("l", header, rows)
		} else {
			t.Line("%s", metricName(m))
		}
		for _, line := range c.findings(m) {
			t.Verbatim("  " + strings.ReplaceAll(text.WrapSoft(line, lineWidth-4), "\n", "\n    "))
		}
	}
	t.Gap()
	for _, line := range append([]string{c.Caveat()}, c.TrustLines()...) {
		t.Line("%s", line)
	}
	return t.String()
}

// Title says what was compared: whatever all points have in common.
func (c *Compare) Title() string {
	config := &c.Base.Config
	swept := func(keys ...string) bool {
		return slices.ContainsFunc(c.Varying(), func(i int) bool { return slices.Contains(keys, c.Axes[i].Key) })
	}
	loads := swept(trials.ConcurrencyKey, trials.RateKey, "workload.trace")
	var parts []string
	for _, part := range []struct {
		text   string
		varies bool
	}{
		{config.Model.Name, swept("model.name", "model.config")},
		{gpuName(&config.Serve.GPU), swept("cluster.gpu")},
		{config.Serve.Engine.Name, swept("engine.name")},
		{Load(config), loads},
	} {
		if !part.varies {
			parts = append(parts, part.text)
		}
	}
	if w := &config.Workload; loads && w.HasSessions() && !swept("workload.sessions") {
		parts = append(parts, sessionNoun(w)+"s")
	}
	parts = append(parts, onePhase(config)...)
	return strings.Join(c.Layouts, " vs ") + ": " + strings.Join(parts, ", ")
}

// Spread writes an estimate with half its interval, if that is wide enough to matter.
func Spread(e *study.Estimate) string {
	if e == nil {
		return "-"
	}
	return Number(e.Mean) + halfInterval(e)
}

func halfInterval(e *study.Estimate) string {
	if half := e.High - e.Mean; half > 0.005*e.Mean {
		return fmt.Sprintf(" ±%.0f%%", 100*half/e.Mean)
	}
	return ""
}

// PointTable returns a row for each point. A star marks a clear winner, and an equals sign a tie.
func (c *Compare) PointTable() (header []string, rows [][]string) {
	for _, axis := range c.Varying() {
		header = append(header, c.Axes[axis].Label())
	}
	header = append(header, "layout", "tokens/s/GPU", "TPOT, ms", "p99 TPOT", "TTFT, ms", "p99 TTFT", "limited by")
	for _, cell := range c.Cells {
		for i, p := range cell.Points {
			row := append(c.settingCells(cell, i), p.Layout)
			for _, m := range compare.Metrics() {
				row = append(row, mark(cell.Verdicts[m], p)+Spread(p.Estimates[c.shown(m)]))
			}
			rows = append(rows, append(row, limitOf(p)))
		}
	}
	if c.phase() == sim.PrefillOnly {
		header[len(c.Varying())+1] = "input tokens/s/GPU"
	}
	return inPhase(c.phase(), header, rows)
}

// settingCells open the row of a cell's point. Only its first names the setting.
func (c *Compare) settingCells(cell *compare.Cell, point int) []string {
	row := make([]string, len(c.Varying()))
	for i, axis := range c.Varying() {
		if point == 0 {
			row[i] = cell.Values[axis]
		}
	}
	return row
}

func mark(v *compare.Verdict, p *compare.Point) string {
	switch {
	case v == nil || v.Second == nil || !slices.Contains(v.Best, p.Layout):
		return ""
	case v.Tie:
		return "="
	default:
		return "*"
	}
}

func limitOf(p *compare.Point) string {
	if p.Result == nil {
		return "cannot run"
	}
	notes := []string{resourceName(p.Result.Limit.Resource)}
	if p.Result.Overloaded {
		notes = append(notes, "overloaded")
	}
	if p.Result.Window.Unsteady == sim.TooFewRequests {
		notes = append(notes, "not steady")
	}
	if lost := p.Requests.Lost(); lost > 0 {
		notes = append(notes, "loses "+lostShare(lost))
	}
	return strings.Join(notes, ", ")
}

// lostShare never rounds a loss down to nothing.
func lostShare(share float64) string { return Number(100*share) + "%" }

// WinnerTable returns who wins a metric at each pair of settings, when two keys vary.
func (c *Compare) WinnerTable(m compare.Metric) (header []string, rows [][]string) {
	across, down := c.Varying()[0], c.Varying()[1]
	header = append([]string{metricName(m) + ", by " + c.Axes[across].Label()}, c.Axes[across].Values...)
	for _, line := range c.Lines(across) {
		row := []string{c.Axes[down].Label() + " " + line[0].Values[down]}
		for _, cell := range line {
			name := "-"
			if v := cell.Verdicts[m]; v != nil {
				name = cmp.Or(v.Winner(), "tie")
			}
			row = append(row, name)
		}
		rows = append(rows, row)
	}
	return header, rows
}

// Losses names the points that rejected requests or failed them, once for each layout.
func (c *Compare) Losses() (lines []string) {
	for i := range c.Layouts {
		var worst *compare.Point
		for _, cell := range c.Cells {
			if p := cell.Points[i]; p.Requests.Lost() > 0 && (worst == nil || p.Requests.Lost() > worst.Requests.Lost()) {
				worst = p
			}
		}
		if worst == nil {
			continue
		}
		line := fmt.Sprintf("%s has %s", c.Name(worst), Losses(worst.Requests))
		if c.Seeds > 1 {
			line += fmt.Sprintf(" over %d seeds", c.Seeds)
		}
		if worst.Forfeits {
			line += ". Its figures leave those out, so it cannot win"
		}
		lines = append(lines, line+".")
	}
	return lines
}

// Failures says why points could not run, once for each reason.
func (c *Compare) Failures() (lines []string) {
	counts := map[string]int{}
	for _, p := range c.Points {
		counts[p.Error]++
	}
	for _, p := range c.Points {
		if n := counts[p.Error]; p.Error != "" && n > 0 {
			name := c.Name(p)
			if n > 1 {
				name += fmt.Sprintf(", and %d more,", n-1)
			}
			lines, counts[p.Error] = append(lines, name+" cannot run: "+p.Error), 0
		}
	}
	return lines
}

// Caveat says how to read the figures.
func (c *Compare) Caveat() string {
	reading := "Figures are from one seed."
	if c.Seeds > 1 {
		reading = fmt.Sprintf("Figures are means over %d seeds, with %s intervals where those pass 0.5%%.", c.Seeds, Percent(metrics.Confidence))
	}
	if slices.ContainsFunc(c.Points, func(p *compare.Point) bool { return p.Result != nil && !p.Result.Window.Steady }) {
		reading += " Runs with no steady state are measured whole, ramp-up and drain included."
	}
	uneven := false
	for _, cell := range c.Cells {
		gpus := 0
		for _, p := range cell.Points {
			if r := p.Result; r != nil {
				uneven, gpus = uneven || gpus > 0 && gpus != r.GPUs, r.GPUs
			}
		}
	}
	if len(c.Layouts) > 1 {
		reading += " A lead (*) must exceed chance and the model's own error" + c.modelErrors() + "; otherwise it is a tie (=)."
	}
	if uneven {
		reading += " GPU counts differ under the same load: throughput is for each GPU, and latency favours the larger deployment."
	}
	return reading
}

// modelErrors gives the greatest margin that each headline metric's winners had to clear.
func (c *Compare) modelErrors() string {
	var parts []string
	for _, m := range c.HeadlineMetrics() {
		margin := 0.0
		for _, cell := range c.Cells {
			if v := cell.Verdicts[m]; v != nil {
				margin = max(margin, v.ModelError)
			}
		}
		if name := metricName(m); margin > 0 {
			parts = append(parts, fmt.Sprintf("%.2fx in %s", 1+margin, strings.ToLower(name[:1])+name[1:]))
		}
	}
	if parts == nil {
		return ""
	}
	return " (" + sentenceList(parts) + ", which held 80% of measured pairs)"
}

// TrustLines say how far each layout was validated, at the setting where measured runs lack most.
func (c *Compare) TrustLines() (lines []string) {
	for _, layout := range c.Layouts {
		other := func(p *compare.Point) bool { return p.Layout != layout || p.Result == nil }
		points := slices.DeleteFunc(slices.Clone(c.Points), other)
		if len(points) == 0 {
			continue
		}
		lacks := func(p *compare.Point) int { return len(p.Result.Trust.Unvalidated) }
		worst := slices.MaxFunc(points, func(a, b *compare.Point) int { return cmp.Compare(lacks(a), lacks(b)) })
		differs := func(p *compare.Point) bool { return p.Result.Trust.Likeness != worst.Result.Trust.Likeness }
		if slices.ContainsFunc(points, differs) {
			layout = c.Name(worst)
		}
		lines = append(lines, layout+". "+worst.Result.Trust.Likeness)
	}
	return lines
}
