package report

import (
	"fmt"
	"strings"

	"moesim/sim"
)

// Losses says how many requests were rejected or failed, or returns "".
func Losses(r sim.Requests) string {
	var parts []string
	if r.Rejected > 0 {
		parts = append(parts, Count(r.Rejected)+" rejected")
	}
	if r.Failed > 0 {
		parts = append(parts, Count(r.Failed)+" failed")
	}
	if parts == nil {
		return ""
	}
	return strings.Join(parts, " and ") + " of " + Count(r.Offered) + " requests"
}

// Measured says which part of a run its figures describe.
func Measured(c *sim.Config, r *sim.Result) string {
	w, requests := &r.Window, Count(r.Requests.Offered)+" requests"
	span := fmt.Sprintf("from %s to %s s (%s of %s)", Number(w.FromS), Number(w.UntilS), Count(r.E2E.Count), requests)
	whole := fmt.Sprintf("Whole run of %s in %s s", requests, Number(r.DurationS))
	switch {
	case w.Steady:
		return "Steady state " + span
	case w.FromS > 0 || c.Measure.Until > 0:
		return "Window " + span
	case w.Unsteady == sim.TooFewRequests:
		return whole + ", too few for a steady state"
	case w.Unsteady == sim.Overload:
		return whole + ", overloaded and so with no steady state"
	}
	return whole
}

// startup describes the opening burst of a closed loop, which a steady window leaves out.
func (r *Run) startup() []string {
	c, s := &r.Resolved.Config, r.Startup
	if r.Sessions != nil && c.Measure.Steady && r.Window.FromS > 0 {
		return []string{"Warm-up, left out: sessions start part-way, and their earlier prompts took " + Number(r.Window.FromS) + " s to fill the caches"}
	}
	if s == nil || !c.Workload.Closed() || s.TTFT.Count == 0 || c.Measure.Phase == sim.DecodeOnly {
		return nil
	}
	if s.TTFT.Count == 1 { // one client makes no burst
		return nil
	}
	return []string{fmt.Sprintf("Opening burst, left out: the first %s requests had a median TTFT of %s ms, and at most %s ms",
		Count(s.TTFT.Count), Optional(s.TTFT.P50), Optional(s.TTFT.Max))}
}

// attainment says whether the SLO is met, and gives every reason why not.
func attainment(r *sim.Result) string {
	a := r.SLO
	var reasons []string
	for _, miss := range a.Misses {
		switch miss {
		case sim.MissedOverloaded:
			reasons = append(reasons, "overloaded")
		case sim.MissedTooShort:
			reasons = append(reasons, "too few requests to tell")
		}
	}
	if lost := Losses(r.Requests); lost != "" {
		reasons = append(reasons, lost)
	}
	if a.Binding != "" && (a.Met || a.Margin > 1) {
		limit := limitName(a.Binding)
		if a.Class != "" {
			limit += " of " + a.Class
		}
		reasons = append(reasons, fmt.Sprintf("%s is %s its limit", limit, partOf(a.Margin)))
	}
	line := "SLO " + SLOVerdict(a)
	if reasons != nil {
		line += " (" + strings.Join(reasons, "; ") + ")"
	}
	if a.GoodFraction != nil {
		line += fmt.Sprintf("; goodput %s requests/s, %s of all", Optional(a.GoodputPerS), Percent(*a.GoodFraction))
	}
	return line
}
