package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"moesim/sim"
	"moesim/study/plan"
	"moesim/topology"
	"moesim/units"
)

// Plan is the document of a search.
type Plan struct {
	Header
	// Status is "to be measured" if there is a pick: a simulation is not a measurement.
	Status string `json:"status"`
	*plan.Plan
}

// NewPlan returns a plan's document. Its scenario is the pick's or the nearest miss's.
func NewPlan(p *plan.Plan) *Plan {
	doc := &Plan{Header: NewHeader(p.Base, p.Warnings), Status: "to be measured", Plan: p}
	if shown := cmp.Or(p.Best, p.NearestMiss); shown != nil {
		doc.Header = NewHeader(shown.Resolved, p.Warnings)
	} else {
		delete(doc.Scenario, "layout")
	}
	if p.Best == nil {
		doc.Status = "nothing found"
	}
	return doc
}

// Summary returns the verdict, the best few, the frontier, why the others lost, and how to measure the pick.
func (p *Plan) Summary() string {
	var t Text
	paragraph := func(lines []string) {
		if len(lines) > 0 {
			t.Gap()
		}
		for _, line := range lines {
			t.Line("%s", line)
		}
	}
	t.Line("%s", p.Title())
	paragraph(p.Verdict())
	if p.Best != nil {
		t.Gap()
		header, rows := p.CandidateTable("Best few", p.Candidates)
		t.Table("lr", header, rows)
	}
	if len(p.Frontier) > 1 {
		t.Gap()
		header, rows := p.CandidateTable("Cost against latency", p.Frontier)
		t.Table("lr", header, rows)
	}
	if note := p.PriceNote(); note != "" {
		t.Line("%s", note)
	}
	paragraph(p.Losers())
	if p.Sensitivity != nil {
		t.Gap()
		header, rows := SensitivityTable(p.Sensitivity, p.Base.Config.Measure.Phase)
		t.Table("lr", header, rows)
	}
	p.addMeasuring(&t)
	return t.String()
}

// Title says what was asked.
func (p *Plan) Title() string {
	c := &p.Base.Config
	var gpus []string
	for _, t := range p.Tallies {
		gpu, _ := topology.Preset(t.GPU)
		gpu.Name = t.GPU
		gpus = append(gpus, gpuName(&gpu))
	}
	load := "the cheapest tokens"
	if p.GivenRate > 0 {
		load = Load(c)
	}
	return fmt.Sprintf("%s on up to %s x %s, %s; %s within %s", c.Model.Name, Count(p.MaxGPUs), strings.Join(gpus, " or "), c.Serve.Engine.Name, load, sloText(c.SLO))
}

func sloText(slo sim.SLO) string {
	var parts []string
	for _, l := range []struct {
		key   string
		limit units.Duration
	}{
		{"ttft_p50", slo.TTFTP50}, {"ttft_p90", slo.TTFTP90}, {"ttft_p99", slo.TTFTP99},
		{"tpot_p50", slo.TPOTP50}, {"tpot_p90", slo.TPOTP90}, {"tpot_p99", slo.TPOTP99}, {"itl_p99", slo.ITLP99}, {"e2e_p99", slo.E2EP99},
	} {
		if l.limit > 0 {
			parts = append(parts, fmt.Sprintf("%s %v", limitName(l.key), l.limit))
		}
	}
	return sentenceList(parts)
}

// limitName turns an SLO's key, such as ttft_p99, into "p99 TTFT".
func limitName(key string) string {
	metric, percentile, _ := strings.Cut(key, "_")
	return percentile + " " + strings.ToUpper(metric)
}

func candidateName(c *plan.Candidate) string {
	return fmt.Sprintf("%s x %s as %s", Count(c.GPUs), c.GPU, c.Layout)
}

var kindNames = map[plan.Kind]string{
	plan.TPHeavy:       "the best TP-heavy candidate",
	plan.DPWithEP:      "the best DP+EP candidate",
	plan.DPSliced:      "the best with DP and sliced experts",
	plan.Disaggregated: "the best disaggregated candidate",
}

// Verdict returns sentences on the pick, or on why there is none.
func (p *Plan) Verdict() (lines []string) {
	c, opening := p.Best, "Pick, to be measured: "
	switch {
	case p.Partial && c == nil:
		return []string{"Partial: interrupted before any deployment was shown to meet the SLO."}
	case c == nil:
		return p.miss()
	case p.Partial && !c.Confirmed:
		opening = "Partial: interrupted. Best so far, from short runs only and to be measured: "
	case p.Partial:
		opening = "Partial: interrupted. Best so far, to be measured: "
	}
	name := candidateName(c)
	if c.Kind == plan.Disaggregated {
		name += " (prefill/decode)"
	}
	lines = []string{opening + name + "."}
	if len(c.Settings) > 0 {
		lines = append(lines, "Settings: "+strings.Join(c.Settings, ", ")+".")
	}
	if c.Result == nil {
		return lines
	}
	carries := fmt.Sprintf("It carries %s requests/s (%s output tokens/s)", Number(c.Rate), Optional(c.Result.OutputTokensPerS))
	if c.USDPerHour != nil {
		carries += fmt.Sprintf(" for %s an hour, %s a million output tokens", Dollars(c.USDPerHour), Dollars(c.USDPerMillionOutputTokens))
		carries += AtPrice(c.PriceSource)
	}
	if c.HighestRate != nil {
		carries += fmt.Sprintf(". Near %s requests/s, %s", Number(c.HighestRate.Mean), givesWay(c))
	} else if c.Confirmed {
		carries += fmt.Sprintf(". It also met the SLO under %s more load on %d seeds", Percent(p.Headroom), p.Seeds)
	}
	lines = append(lines, carries+".")
	if ties := len(slices.DeleteFunc(slices.Clone(p.Candidates), func(c *plan.Candidate) bool { return !c.TiesBest })); ties > 0 {
		lines = append(lines, "Those marked = tie with it, within chance and the model's own error.")
	}
	return append(lines, c.Result.Trust.Summary)
}

// givesWay says what stops a candidate from carrying more.
func givesWay(c *plan.Candidate) string {
	what := limitName(c.Binding) + " gives way"
	if c.Binding == plan.Overload || c.Binding == "" {
		what = "its queue starts to grow"
	}
	return what + ", limited by " + resourceName(c.Limit)
}

func (p *Plan) miss() []string {
	c := p.NearestMiss
	if c == nil {
		return []string{fmt.Sprintf("No layout of %s fits on %s GPUs. Try a higher --max-gpus, a larger GPU, lower model.weights or shorter requests.", p.Base.Config.Model.Name, Count(p.MaxGPUs))}
	}
	r := c.Result
	load, why, remedy := "even when nearly idle", "", "Try a looser SLO, a faster GPU or engine.draft_tokens."
	if c.Rate == p.GivenRate {
		load, remedy = "under this load", "Try a higher --max-gpus, a looser SLO or a faster GPU."
	}
	switch lost := r.Requests.Rejected; {
	case r.SLO.Margin > 1:
		why = fmt.Sprintf("its %s is %s times the limit, held back by %s", limitName(r.SLO.Binding), Number(r.SLO.Margin), resourceName(c.Limit))
	case r.Overloaded:
		why = "its queue grows without bound, held back by " + resourceName(c.Limit)
	case lost > 0 && !r.SLO.Met:
		why, remedy = fmt.Sprintf("it rejects %s of %s requests as too long", Count(lost), Count(r.Requests.Offered)), "Try shorter requests, or a higher model.max_context."
	default:
		load, why = "in one run", fmt.Sprintf("its %s is at %s of the limit, but that does not hold under more load or other seeds", limitName(r.SLO.Binding), Percent(r.SLO.Margin))
	}
	lines := []string{"Nothing meets the SLO.", fmt.Sprintf("The nearest miss is %s: %s, %s.", candidateName(c), load, why)}
	if e := c.HighestRate; e != nil && e.Mean < p.GivenRate {
		lines = append(lines, fmt.Sprintf("It meets the SLO up to a steady %s requests/s, so copies on about %s GPUs would carry the load.",
			Number(e.Mean), Count(c.GPUs*int(math.Ceil(p.GivenRate/e.Mean*(1+p.Headroom))))))
	} else if e != nil {
		lines = append(lines, fmt.Sprintf("It meets the SLO up to a steady %s requests/s, but not through this load's peaks.", Number(e.Mean)))
	}
	return append(lines, remedy)
}

// CandidateTable returns a row for each candidate. Dollars and energy are for a million output tokens.
func (p *Plan) CandidateTable(title string, candidates []*plan.Candidate) (header []string, rows [][]string) {
	header = []string{title, "req/s", "$/h", "$/M", "kWh/M", "p99 TTFT", "p99 TPOT", "cost"}
	for _, c := range candidates {
		ttft, tpot := "-", "-"
		if r := c.Result; r != nil {
			ttft, tpot = Optional(r.TTFT.P99), Optional(r.TPOT.P99)
		}
		rate, cost := Number(c.Rate), fmt.Sprintf("+%.0f%%", 100*(c.CostOverBest-1))
		if e := c.HighestRate; e != nil {
			rate += halfInterval(e)
		}
		if c == p.Best {
			cost = "pick"
		} else if c.TiesBest {
			cost = "=" + cost
		}
		rows = append(rows, []string{
			candidateName(c), rate, Dollars(c.USDPerHour), Dollars(c.USDPerMillionOutputTokens), Optional(c.KWhPerMillionOutputTokens), ttft + " ms", tpot + " ms", cost,
		})
	}
	return header, rows
}

// Losers says why the best of each other GPU and kind lost, and what became of the rest.
func (p *Plan) Losers() (lines []string) {
	explained := []*plan.Candidate{p.Best}
	explain := func(name string, among func(*plan.Candidate) bool) bool {
		i := slices.IndexFunc(p.Candidates, among)
		if i >= 0 && !slices.Contains(explained, p.Candidates[i]) {
			explained, lines = append(explained, p.Candidates[i]), append(lines, name+", "+p.lost(p.Candidates[i]))
		}
		return i >= 0
	}
	for _, kind := range []plan.Kind{plan.TPHeavy, plan.DPWithEP, plan.Disaggregated} {
		explain("T"+kindNames[kind][1:], func(c *plan.Candidate) bool { return c.Kind == kind })
	}
	explain("The best without pipeline stages", func(c *plan.Candidate) bool { return !c.Pipelined })
	var all plan.Tally
	for _, t := range p.Tallies {
		all.TooLarge, all.TooSlow, all.Bounded, all.Simulated = all.TooLarge+t.TooLarge, all.TooSlow+t.TooSlow, all.Bounded+t.Bounded, all.Simulated+t.Simulated
		switch {
		case explain("The best on "+t.GPU, func(c *plan.Candidate) bool { return c.GPU == t.GPU }) || len(p.Tallies) == 1 || p.Partial:
		case t.TooSlow+t.Bounded+t.Simulated == 0:
			lines = append(lines, "On "+t.GPU+" the model does not fit.")
		case t.Bounded+t.Simulated == 0:
			lines = append(lines, "On "+t.GPU+" even a lone request misses the SLO.")
		default:
			lines = append(lines, "On "+t.GPU+" nothing carries the load within the SLO.")
		}
	}
	return append(lines, fmt.Sprintf("Of %s replica settings, memory ruled out %s, latency when idle %s, and bounds on their rate %s; %s were simulated, in %s runs.",
		Count(p.Evaluated), Count(all.TooLarge), Count(all.TooSlow), Count(all.Bounded), Count(all.Simulated), Count(p.Runs)))
}

// lost says why a candidate is not the pick.
func (p *Plan) lost(c *plan.Candidate) string {
	name := candidateName(c)
	switch {
	case p.GivenRate > 0 && c.CostOverBest == 1:
		return fmt.Sprintf("%s, costs the same, with less room: its %s is at %s of the limit against %s.", name, limitName(c.Result.SLO.Binding), Percent(c.Result.SLO.Margin), Percent(p.Best.Result.SLO.Margin))
	case p.GivenRate > 0 && c.GPUs > p.Best.GPUs:
		return fmt.Sprintf("%s, needs %s more GPUs; its %s is at %s of the limit, mostly from %s.",
			name, Count(c.GPUs-p.Best.GPUs), limitName(c.Result.SLO.Binding), Percent(c.Result.SLO.Margin), resourceName(c.Limit))
	case p.GivenRate > 0:
		return fmt.Sprintf("%s, costs %s an hour against %s.", name, Dollars(c.USDPerHour), Dollars(p.Best.USDPerHour))
	}
	gives := fmt.Sprintf("%s tokens/s a GPU against %s", Optional(c.Result.OutputTokensPerSPerGPU), Optional(p.Best.Result.OutputTokensPerSPerGPU))
	if p.Priced && c.GPU != p.Best.GPU {
		price := func(c *plan.Candidate) string { return Dollars(&c.Resolved.Config.Serve.GPU.PricePerHour) }
		gives += fmt.Sprintf(", at %s an hour against %s,", price(c), price(p.Best))
	}
	return fmt.Sprintf("%s, gives %s before %s.", name, gives, givesWay(c))
}
