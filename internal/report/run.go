package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"moesim/sim"
	"moesim/sim/metrics"
)

// A summary shows every rank up to listedRanks, and beyond that the extremes.
const (
	listedRanks   = 8
	listedExperts = 3
)

// Summary returns the run on one screen. It ends with what limits the deployment.
func (r *Run) Summary() string {
	var t Text
	t.Line("%s; %s", Deployment(&r.Resolved.Config), Load(&r.Resolved.Config))
	for _, line := range r.Totals() {
		t.Line("%s", line)
	}
	t.Gap()
	header, rows := r.LatencyTable()
	t.Table("lr", header, rows)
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
	t.Line("%s", Limit(r.Result))
	return t.String()
}

// Totals returns sentences on requests, throughput, cost and the SLO.
func (r *Run) Totals() []string {
	counts := []string{Count(r.Requests.Completed) + " requests"}
	for _, c := range []struct {
		n    int64
		what string
	}{{r.Requests.Rejected, "rejected"}, {r.Requests.Failed, "failed"}, {r.Requests.Retried, "retried"}, {r.Preemptions, "preemptions"}} {
		if c.n > 0 {
			counts = append(counts, Count(c.n)+" "+c.what)
		}
	}
	line := fmt.Sprintf("%s in %s s: %s output tokens/s, %s a GPU", strings.Join(counts, ", "), Number(r.DurationS), Optional(r.OutputTokensPerS), Optional(r.OutputTokensPerSPerGPU))
	if r.USDPerMillionOutputTokens != nil {
		line += ", $" + Optional(r.USDPerMillionOutputTokens) + " a million"
	}
	lines := []string{line}
	var notes []string
	for _, side := range r.Sides {
		switch {
		case side.Role == sim.Prefill:
			notes = append(notes, "prefill takes "+Optional(side.InputTokensPerSPerGPU)+" input tokens/s a GPU")
		case len(r.Sides) > 1:
			notes = append(notes, "decode gives "+Optional(side.OutputTokensPerSPerGPU)+" output tokens/s a GPU")
		}
	}
	if r.PrefixHitRate != nil && *r.PrefixHitRate > 0 {
		notes = append(notes, "the prefix cache serves "+Percent(*r.PrefixHitRate)+" of prompt tokens")
	}
	if note := strings.Join(notes, "; "); note != "" {
		lines = append(lines, strings.ToUpper(note[:1])+note[1:])
	}
	if a := r.SLO; a != nil && a.GoodFraction != nil {
		verdict := map[bool]string{true: "met", false: "missed"}[a.Met]
		if a.Binding != "" {
			verdict += fmt.Sprintf(" (%s is at %s of its limit)", a.Binding, Percent(a.Margin))
		}
		lines = append(lines, fmt.Sprintf("SLO %s; goodput %s requests/s, %s of all", verdict, Optional(a.GoodputPerS), Percent(*a.GoodFraction)))
	}
	return lines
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
	for _, class := range r.Classes[:min(len(r.Classes), 3)] {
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
	var wait, noWork, padding float64
	for _, rank := range r.Ranks {
		n := float64(len(r.Ranks))
		wait, noWork, padding = wait+rank.Time.Wait/n, noWork+rank.Time.NoWork/n, padding+rank.Time.Padding/n
	}
	straggler := slices.MaxFunc(r.Ranks, func(a, b sim.Rank) int { return cmp.Compare(a.StragglerShare, b.StragglerShare) })
	idle, busiest := "Ranks idle "+Percent(wait+noWork)+" of the time, mostly ", r.Limit.StepShares[sim.Skew]
	layout := r.Resolved.Config.Serve.Layout
	switch {
	case wait+noWork < 0.02:
		return "No rank idles much: they all do the same work."
	case noWork > wait && layout.PP > 1:
		return idle + "in pipeline bubbles or with no request to run."
	case noWork > wait:
		return idle + "with no request to run."
	case busiest < wait/2:
		return idle + "waiting for a rank with a larger batch or a slower GPU."
	case straggler.StragglerShare > 2/float64(layout.Ranks()):
		return idle + fmt.Sprintf("waiting for the busiest experts; rank %d's finish last in %s of layers.", straggler.Rank, Percent(straggler.StragglerShare))
	default:
		return idle + "waiting for the busiest experts, which are on a different rank in each layer."
	}
}

// SkewLines returns sentences on imbalance, overloaded experts and what was done about them.
func (r *Run) SkewLines() []string {
	s := r.Skew
	if s == nil || s.ExpertMaxOverMean == nil {
		return nil
	}
	lines := []string{
		fmt.Sprintf("Load max/mean: experts %s, ranks %s, ranks within a step %s", Optional(s.ExpertMaxOverMean), Optional(s.RankMaxOverMean), Optional(s.StepRankMaxOverMean)),
		overloaded(s),
	}
	if n := len(s.Rebalances); n > 0 {
		var moved, seconds float64
		for _, b := range s.Rebalances {
			moved, seconds = moved+b.MovedGiB, seconds+b.DoneS-b.StartS
		}
		lines = append(lines, fmt.Sprintf("EPLB ran %s times, on average moving %s GiB in %s s", Count(n), Number(moved/float64(n)), Number(seconds/float64(n))))
	}
	if r.Capacity != nil {
		lines = append(lines, fmt.Sprintf("The capacity factor drops %s of assignments, for %s", Percent(*s.DroppedFraction), changes(r.Capacity)))
	}
	if r.SkewCost != nil {
		lines = append(lines, "Against balanced routing, skew gives "+changes(r.SkewCost))
		lines = append(lines, costliest(s)...)
	}
	return lines
}

func changes(e *sim.Effect) string {
	return fmt.Sprintf("throughput %s, TPOT p50 %s and p99 %s, TTFT p50 %s and p99 %s",
		Change(e.Ratio.OutputTokensPerS), Change(e.Ratio.TPOTP50), Change(e.Ratio.TPOTP99), Change(e.Ratio.TTFTP50), Change(e.Ratio.TTFTP99))
}

func overloaded(s *sim.SkewResult) string {
	all := s.OverloadedExperts
	if len(all) == 0 {
		return fmt.Sprintf("No expert is overloaded (above %gx the mean).", s.OverloadedAbove)
	}
	opening := fmt.Sprintf("Overloaded (above %gx the mean): ", s.OverloadedAbove)
	hottest := all[0]
	if !slices.ContainsFunc(all, func(e sim.OverloadedExpert) bool { return e.Expert != hottest.Expert || e.Rank != hottest.Rank }) {
		return opening + fmt.Sprintf("expert %d on rank %d, at up to %.2fx, in %d of %d layers", hottest.Expert, hottest.Rank, hottest.LoadOverMean, len(all), len(s.ExpertLoads))
	}
	var worst []string
	for _, e := range all[:min(len(all), listedExperts)] {
		worst = append(worst, fmt.Sprintf("expert %d of layer %d on rank %d (%.1fx)", e.Expert, e.Layer, e.Rank, e.LoadOverMean))
	}
	return opening + fmt.Sprintf("%s of %s experts, led by %s", Count(len(all)), Count(len(s.ExpertLoads)*len(s.ExpertLoads[0])), strings.Join(worst, ", "))
}

// costliest names the layers in which ranks wait longest for each other.
func costliest(s *sim.SkewResult) (lines []string) {
	layers := slices.SortedStableFunc(slices.Values(s.Layers), func(a, b sim.LayerSkew) int { return cmp.Compare(b.WaitShare, a.WaitShare) })
	for _, l := range layers[:min(len(layers), listedExperts)] {
		if l.WaitShare > 0 {
			lines = append(lines, fmt.Sprintf("Layer %d causes %s of the waiting: rank %d has %.2fx the mean, mostly from experts %s",
				l.Layer, Percent(l.WaitShare), l.BusiestRank, l.RankMaxOverMean, list(l.HotExperts)))
		}
	}
	return lines
}

func list(ids []int) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", ", ")
}

// ResourceName returns a resource as a sentence names it.
func ResourceName(r sim.Resource) string {
	names := map[sim.Resource]string{sim.HBM: "HBM", sim.KVSpace: "KV space", sim.BatchLimit: "the batch limit", sim.OfferedLoad: "offered load"}
	return cmp.Or(names[r], string(r))
}

// Limit says what limits a deployment, and what its steps go on.
func Limit(r *sim.Result) string {
	l := &r.Limit
	if r.Steps == 0 {
		return "Limited by KV space or context length: no request could run."
	}
	why := map[sim.Resource]string{
		sim.HBM:         "reading weights and KV takes longest",
		sim.Compute:     "arithmetic takes longest",
		sim.Links:       "communication takes longest",
		sim.Skew:        "waiting for the busiest experts takes longest",
		sim.Host:        "the GPUs wait for scheduling and kernel launches",
		sim.KVSpace:     "requests waited for blocks in " + Percent(l.KVStalled) + " of the run",
		sim.BatchLimit:  "requests waited on max_running_requests in " + Percent(l.SlotsStalled) + " of the run",
		sim.OfferedLoad: "the deployment keeps up with it",
	}[l.Resource]
	resources := sim.StepResources()
	slices.SortStableFunc(resources, func(a, b sim.Resource) int { return cmp.Compare(l.StepShares[b], l.StepShares[a]) })
	var shares []string
	for _, resource := range resources {
		shares = append(shares, ResourceName(resource)+" "+Percent(l.StepShares[resource]))
	}
	opening := "Limited by " + ResourceName(l.Resource)
	if r.Overloaded {
		opening = "Overloaded, and limited by " + ResourceName(l.Resource)
	}
	if len(r.Sides) > 1 {
		opening += " on the " + string(l.Side) + " side"
	}
	return fmt.Sprintf("A step's time: %s.\n%s: %s.", strings.Join(shares, ", "), opening, why)
}
