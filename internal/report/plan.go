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
	if len(p.Alternatives) > 0 {
		t.Gap()
		header, rows := p.AlternativeTable()
		t.Table("llr", header, rows)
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
	return fmt.Sprintf("%s on up to %s x %s, %s; %s within %s", c.Model.Name, Count(p.MaxGPUs), strings.Join(gpus, " or "), c.Serve.Engine.Name, load, limitsText(c))
}

// limitsText names the SLO, or that of each class if some have their own.
func limitsText(c *sim.Config) string {
	if !c.JudgedByClass() {
		return sloText(c.SLO)
	}
	var parts []string
	for i, class := range c.Workload.Classes {
		parts = append(parts, sloText(*c.SLOOf(i))+" for "+class.Name)
	}
	return sentenceList(parts)
}

func sloText(slo sim.SLO) string {
	var parts []string
	for _, limit := range slo.Limits() {
		if *limit.Value > 0 {
			parts = append(parts, fmt.Sprintf("%s %v", limitName(limit.Key), *limit.Value))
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
	name := deploymentName(c.GPUs, c.GPU, c.Layout)
	var options []string
	for _, setting := range c.Settings {
		if key, value, _ := strings.Cut(setting, "="); key == "model.kv" {
			options = append(options, value+" KV")
		} else if key == "engine.name" || strings.HasPrefix(key, "model.") {
			options = append(options, value)
		}
	}
	if options != nil {
		name += " (" + strings.Join(options, ", ") + ")"
	}
	return name
}

func deploymentName(gpus int, gpu, layout string) string {
	return fmt.Sprintf("%s x %s as %s", Count(gpus), gpu, layout)
}

var kindNames = map[plan.Kind]string{
	plan.TPHeavy:       "the best TP-heavy candidate",
	plan.DPWithEP:      "the best DP+EP candidate",
	plan.DPSliced:      "the best with DP and sliced experts",
	plan.Disaggregated: "the best disaggregated candidate",
}

// CandidateTable returns a row for each candidate. Dollars and energy are for a million output tokens.
func (p *Plan) CandidateTable(title string, candidates []*plan.Candidate) (header []string, rows [][]string) {
	load := "req/s"
	if p.Best.Sessions > 0 {
		load = "sessions"
	}
	header = []string{title, load, "$/h", "$/M", "kWh/M", "p99 TTFT", "p99 TPOT", "cost"}
	for _, c := range candidates {
		ttft, tpot := "-", "-"
		if r := c.Result; r != nil {
			ttft, tpot = Optional(r.TTFT.P99), Optional(r.TPOT.P99)
		}
		rate, cost := Number(c.Rate), fmt.Sprintf("+%.0f%%", 100*(c.CostOverBest-1))
		if c.Sessions > 0 {
			rate = Count(c.Sessions)
		}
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

// AlternativeTable returns a row for each option that was priced and not searched.
func (p *Plan) AlternativeTable() (header []string, rows [][]string) {
	for _, a := range p.Alternatives {
		option := "--search " + string(a.Option)
		if a.Option == plan.Engines {
			option = "--engine " + strings.TrimPrefix(a.Setting, "engine.name=")
		}
		name := deploymentName(a.GPUs, a.GPU, a.Layout)
		if a.Option == plan.Designs && a.Setting != "" {
			name += " with " + a.Setting
		}
		rows = append(rows, []string{option, name, Dollars(a.USDPerHour), fmt.Sprintf("%+d%%", int(math.Round(100*(a.CostOverBest-1))))})
	}
	return []string{"Not searched", "from a few short runs", "$/h", "cost"}, rows
}

// Losers says why the best of each other GPU and kind lost, and what became of the rest.
func (p *Plan) Losers() (lines []string) {
	if p.Obstacle != "" {
		return nil
	}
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
			lines = append(lines, "On "+t.GPU+" nothing was found to carry the load within the SLO.")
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
		return fmt.Sprintf("%s, costs the same; its %s is at %s of the limit, against %s.", name, limitName(c.Result.SLO.Binding), Percent(c.Result.SLO.Margin), Percent(p.Best.Result.SLO.Margin))
	case p.GivenRate > 0 && c.BoughtGPUs > p.Best.BoughtGPUs:
		return fmt.Sprintf("%s, needs %s; its %s is at %s of the limit, mostly from %s.",
			name, Plural(c.BoughtGPUs-p.Best.BoughtGPUs, "more GPU"), limitName(c.Result.SLO.Binding), Percent(c.Result.SLO.Margin), resourceName(c.Limit))
	case p.GivenRate > 0:
		return fmt.Sprintf("%s, costs %s an hour against %s.", name, Dollars(c.USDPerHour), Dollars(p.Best.USDPerHour))
	}
	each := func(c *plan.Candidate) string { return Number(c.OutputTokensPerS / float64(c.BoughtGPUs)) }
	gives := fmt.Sprintf("%s tokens/s a GPU against %s", each(c), each(p.Best))
	if p.Priced && c.GPU != p.Best.GPU {
		price := func(c *plan.Candidate) string { return Dollars(new(*c.USDPerHour / float64(c.BoughtGPUs))) }
		gives += fmt.Sprintf(", at %s an hour against %s,", price(c), price(p.Best))
	}
	return fmt.Sprintf("%s, gives %s before %s.", name, gives, givesWay(c))
}
