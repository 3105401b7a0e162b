package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"moesim/study/plan"
	"moesim/workload"
)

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
	lines = append(lines, p.carries(c), p.purchase(c), p.holds(c), p.traffic(), p.runnerUp(), p.TrustLines()[0], p.validated())
	return slices.DeleteFunc(lines, func(line string) bool { return line == "" })
}

func (p *Plan) carries(c *plan.Candidate) string {
	load := Number(c.Rate) + " requests/s ("
	if s := c.Result.Sessions; s != nil {
		load = fmt.Sprintf("%s (%s turns/s, ", Plural(cmp.Or(c.Sessions, int(s.MeanLive+0.5)), "live session"), Optional(c.Result.RequestsPerS))
	}
	text := "It carries " + load + Number(c.OutputTokensPerS) + " output tokens/s)"
	if c.USDPerHour != nil {
		text += fmt.Sprintf(" for %s an hour, %s a million output tokens", Dollars(c.USDPerHour), Dollars(c.USDPerMillionOutputTokens))
		text += AtPrice(c.PriceSource)
	}
	return text + "."
}

// purchase says what is bought, if that is not just the GPUs that carry the load.
func (p *Plan) purchase(c *plan.Candidate) string {
	var extras []string
	if p.Spares > 0 && c.Kind == plan.Disaggregated {
		extras = append(extras, Plural(p.Spares, "spare replica")+" for each side")
	} else if p.Spares > 0 {
		extras = append(extras, Plural(p.Spares, "spare replica"))
	}
	used := c.GPUs
	for _, side := range c.Resolved.Config.Sides() {
		used += p.Spares * side.Layout.ReplicaGPUs()
	}
	if c.BoughtGPUs > used {
		extras = append(extras, "whole nodes")
	}
	var text string
	if extras != nil {
		text = fmt.Sprintf("The price is for %s GPUs, with %s. ", Count(c.BoughtGPUs), sentenceList(extras))
	}
	if p.MaxKW > 0 {
		text += fmt.Sprintf("The GPUs' boards take up to %s kW, of the %s allowed.", Number(*c.KW), Number(p.MaxKW))
	}
	return strings.TrimSpace(text)
}

// holds says how much room a confirmed candidate has.
func (p *Plan) holds(c *plan.Candidate) string {
	if !c.Confirmed {
		return ""
	}
	text := fmt.Sprintf("It also met the SLO under %s more load on %s", Percent(p.Headroom), Plural(c.Seeds, "seed"))
	if p.Margin > 0 {
		text += fmt.Sprintf(", with %s to spare on each limit for the model's own error (--margin)", Percent(p.Margin))
	}
	if c.HighestRate != nil {
		text += ". Beyond that " + givesWay(c)
	}
	return text + "."
}

// traffic says which requests the plan is for, and which of their traits nobody gave.
func (p *Plan) traffic() string {
	s, w, t := p.Base.Scenario, &p.Base.Config.Workload, p.Traffic
	text := fmt.Sprintf("Traffic: on average %s tokens in and %s out", Count(int(t.InputTokens+0.5)), Count(int(t.OutputTokens+0.5)))
	if t.IdealHitRate > 0 {
		text += fmt.Sprintf(", with %s of prompt tokens seen before", Percent(t.IdealHitRate))
	}
	if w.Prompts == workload.Random {
		text += ", of random tokens"
	}
	switch {
	case w.HasSessions() || w.Trace != "" && w.PeakRate() == 0 && p.GivenRate > 0:
	case cmp.Or(w.Burstiness, 1) == 1:
		text += ", in Poisson arrivals"
	default:
		text += ", in arrivals of burstiness " + Number(w.Burstiness)
	}
	var assumed []string
	for _, flag := range []string{"input", "output"} {
		if w.Trace == "" && !w.HasSessions() && w.Classes == nil && !s.Has("workload."+flag+"_tokens") {
			assumed = append(assumed, "--"+flag)
		}
	}
	if assumed != nil {
		text += ". Without " + strings.Join(assumed, " and ") + " or --trace, that is assumed"
	}
	return text + "."
}

func (p *Plan) runnerUp() string {
	if len(p.Candidates) < 2 {
		return ""
	}
	text := "Runner-up: " + p.dearer(p.Candidates[1]) + "."
	if slices.ContainsFunc(p.Candidates, func(c *plan.Candidate) bool { return c.TiesBest }) {
		text += " Those marked = tie with the pick, within chance and the model's own error."
	}
	return text
}

// dearer names a candidate, with what it costs beside the pick.
func (p *Plan) dearer(c *plan.Candidate) string {
	if c.CostOverBest == 1 {
		return candidateName(c) + ", at the same cost"
	}
	return fmt.Sprintf("%s, at %.0f%% more", candidateName(c), 100*(c.CostOverBest-1))
}

// validated names the cheapest design that measured runs cover, beside a pick that they do not.
func (p *Plan) validated() string {
	switch c := p.Validated; {
	case c == p.Best || p.Partial:
		return ""
	case c == nil:
		return "No validated design was found for this model, GPU, engine and traffic."
	case c.Result.Trust.Validated:
		return "The cheapest validated design is " + p.dearer(c) + "."
	}
	return fmt.Sprintf("The cheapest design of a validated kind is %s; its measured runs lack only %s.",
		p.dearer(p.Validated), sentenceList(p.Validated.Result.Trust.Unvalidated))
}

// TrustLines says how far each deployment can be relied on, the pick first. Those that are alike in that share a line.
func (p *Plan) TrustLines() (lines []string) {
	shown := cmp.Or(p.Best, p.NearestMiss)
	if shown == nil || shown.Result == nil {
		return nil
	}
	var verdicts []string
	names := map[string][]string{}
	for _, c := range slices.Concat(p.Candidates, p.Frontier) {
		if c == shown || slices.Contains(names[c.Result.Trust.Likeness], candidateName(c)) {
			continue
		}
		verdict := c.Result.Trust.Likeness
		if names[verdict] == nil {
			verdicts = append(verdicts, verdict)
		}
		names[verdict] = append(names[verdict], candidateName(c))
	}
	lines = []string{candidateName(shown) + ". " + shown.Result.Trust.Summary}
	for _, verdict := range verdicts {
		lines = append(lines, sentenceList(names[verdict])+". "+verdict)
	}
	return lines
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
	c, limits := p.NearestMiss, "--max-gpus"
	if p.MaxKW > 0 {
		limits += " or --max-kw"
	}
	switch {
	case p.Obstacle != "":
		return []string{"Nothing can meet the SLO.", p.Obstacle + "."}
	case c == nil && (p.MaxKW > 0 || p.Spares > 0):
		return []string{fmt.Sprintf("No layout of %s fits within the limits, with its spares. Try a higher %s, or fewer --spares.", p.Base.Config.Model.Name, limits)}
	case c == nil:
		return []string{fmt.Sprintf("No layout of %s fits on %s GPUs. Try a higher --max-gpus, a larger GPU, lower model.weights or shorter requests.", p.Base.Config.Model.Name, Count(p.MaxGPUs))}
	}
	r := c.Result
	load, why, remedy := "even when nearly idle", "", "Try a looser SLO, a faster GPU or engine.draft_tokens."
	if c.Rate == p.GivenRate {
		load, remedy = "under this load", "Try a higher "+limits+", a looser SLO or a faster GPU."
	}
	switch lost := r.Requests.Rejected; {
	case r.SLO.Margin > 1:
		why = fmt.Sprintf("its %s is %s times the limit, held back by %s", limitName(r.SLO.Binding), Number(r.SLO.Margin), resourceName(c.Limit))
	case r.Overloaded:
		why = "its queue grows without bound, held back by " + resourceName(c.Limit)
	case lost > 0 && !r.SLO.Met:
		why, remedy = fmt.Sprintf("it rejects %s of %s requests as too long", Count(lost), Count(r.Requests.Offered)), "Try shorter requests, or a higher model.max_context."
	default:
		why = fmt.Sprintf("its %s is at %s of the limit, which does not leave the margin on every seed", limitName(r.SLO.Binding), Percent(r.SLO.Margin))
		remedy += " A lower --margin accepts less room for the model's error."
	}
	lines := []string{"Nothing meets the SLO.", fmt.Sprintf("The nearest miss is %s: %s, %s.", candidateName(c), load, why)}
	if e := c.HighestRate; e != nil && e.Mean < p.GivenRate*(1+p.Headroom) {
		lines = append(lines, fmt.Sprintf("It meets the SLO up to %s of this load, so copies on about %s GPUs would carry it.",
			Percent(e.Mean/p.GivenRate/(1+p.Headroom)), Count(c.GPUs*int(math.Ceil(p.GivenRate/e.Mean*(1+p.Headroom))))))
	} else if e != nil {
		lines = append(lines, fmt.Sprintf("It meets the SLO up to a steady %s requests/s, but not through this load's peaks.", Number(e.Mean)))
	}
	return append(lines, remedy)
}
