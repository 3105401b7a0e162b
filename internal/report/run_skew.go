package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"moesim/sim"
)

// SkewLines returns sentences on imbalance, overloaded experts and what was done about them.
func (r *Run) SkewLines() []string {
	s := r.Skew
	if s == nil || s.ExpertMaxOverMean == nil {
		return nil
	}
	lines := []string{
		fmt.Sprintf("Load max/mean: experts %s, ranks %s, ranks within a step %s", Optional(s.ExpertMaxOverMean), Optional(s.RankMaxOverMean), Optional(s.StepRankMaxOverMean)),
		overloaded(r.Result, &r.Resolved.Config.Serve),
	}
	if n := len(s.Rebalances); n > 0 {
		var moved, seconds float64
		for _, b := range s.Rebalances {
			moved, seconds = moved+b.MovedGiB, seconds+b.DoneS-b.StartS
		}
		lines = append(lines, fmt.Sprintf("EPLB rebalances: %s, on average moving %s GiB in %s s", Count(n), Number(moved/float64(n)), Number(seconds/float64(n))))
	}

	if r.Capacity != nil {
		lines = append(lines, fmt.Sprintf("The capacity factor drops %s of assignments, for %s", Percent(*s.DroppedFraction), r.changes(r.Capacity)))
	}
	if r.SkewCost != nil {
		lines = append(lines, "Against balanced routing, skew gives "+r.changes(r.SkewCost))
		lines = append(lines, costliest(s)...)
	}
	return lines
}

// regroupingLines tell of the first few changes of an elastic expert group.
func (r *Run) regroupingLines() (lines []string) {
	const most = 4
	s := r.Skew
	if s == nil {
		return nil
	}
	missing := false
	for _, g := range s.Regroupings[:min(len(s.Regroupings), most)] {
		line := fmt.Sprintf("At %s s replica %d goes from %d to %d DP ranks", Number(g.StartS), g.Replica, g.FromDP, g.ToDP)
		if g.DoneS == nil {
			line += ", which it does not finish"
		} else {
			line += fmt.Sprintf(" in %s s, moving %s GiB between GPUs", Number(*g.DoneS-g.StartS), Number(g.MovedGiB))
		}
		if g.MissingExperts > 0 {
			line += fmt.Sprintf("; %s experts are missing until %s GiB has come from host memory", Count(g.MissingExperts), Number(g.LoadedGiB))
			missing = true
		}
		lines = append(lines, line)
	}
	if missing && s.DroppedFraction != nil && *s.DroppedFraction > 0 {
		lines = append(lines, lostShare(*s.DroppedFraction)+" of the run's assignments skip their expert, which harms those answers; balance.blocking waits instead")
	}
	return lines
}

func (r *Run) changes(e *sim.Effect) string {
	parts := []string{
		"throughput " + Change(e.Ratio.OutputTokensPerS),
		fmt.Sprintf("TPOT p50 %s and p99 %s", Change(e.Ratio.TPOTP50), Change(e.Ratio.TPOTP99)),
		fmt.Sprintf("TTFT p50 %s and p99 %s", Change(e.Ratio.TTFTP50), Change(e.Ratio.TTFTP99)),
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return !applies(part, r.Phase()) }), ", ")
}

// A cost below this share of a step is reported as nothing.
const negligibleShare = 0.02

// overloaded names the overloaded experts that cost most, or says why none costs anything.
func overloaded(r *sim.Result, side *sim.Side) string {
	s := r.Skew
	all, cost := s.OverloadedExperts, r.Sides[0].StepShares[sim.Skew]
	if len(all) == 0 {
		return fmt.Sprintf("No expert is overloaded (above %gx the mean).", s.OverloadedAbove)
	}
	opening := fmt.Sprintf("Overloaded (above %gx the mean): ", s.OverloadedAbove)
	top := all[0]
	alone := oneExpert(all)
	which := fmt.Sprintf("%s of %s experts", Count(len(all)), Count(len(s.ExpertLoads)*len(s.ExpertLoads[0])))
	if alone {
		which = fmt.Sprintf("expert %d, at %.2fx, in %d of %d layers", top.Expert, top.LoadOverMean, len(all), len(s.ExpertLoads))
	}
	switch {
	case side.Layout.DWDP > 1:
		return opening + which + ". That costs nothing, as every GPU runs every expert"
	case side.Layout.EP == 1:
		return opening + which + ". That costs nothing, as every GPU holds a slice of every expert"
	case cost < negligibleShare && side.Balance.EPLB != "" && side.Balance.EPLB != sim.NoEPLB:
		return opening + which + ". That costs next to nothing, as EPLB spreads their load"
	case cost < negligibleShare:
		return opening + which + ". That costs next to nothing at these batch sizes"
	case alone:
		return opening + which + fmt.Sprintf(". It is on rank %d, and costs %s of a step", top.Rank, Percent(cost))
	}
	return opening + which + fmt.Sprintf(". They cost %s of a step, led by %s", Percent(cost), costliestExperts(all))
}

// oneExpert reports whether some overloaded experts differ only in their layer.
func oneExpert(all []sim.OverloadedExpert) bool {
	return !slices.ContainsFunc(all, func(e sim.OverloadedExpert) bool { return e.Expert != all[0].Expert || e.Rank != all[0].Rank })
}

func costliestExperts(all []sim.OverloadedExpert) string {
	if len(all) > 1 && oneExpert(all) {
		return fmt.Sprintf("expert %d on rank %d (%.1fx), in layer after layer", all[0].Expert, all[0].Rank, all[0].LoadOverMean)
	}
	var worst []string
	for _, e := range all[:min(len(all), listedExperts)] {
		worst = append(worst, fmt.Sprintf("expert %d of layer %d on rank %d (%.1fx)", e.Expert, e.Layer, e.Rank, e.LoadOverMean))
	}
	return strings.Join(worst, ", ")
}

// costliest names the layers in which ranks wait longest for each other.
func costliest(s *sim.SkewResult) (lines []string) {
	layers := slices.SortedStableFunc(slices.Values(s.Layers), func(a, b sim.LayerSkew) int { return cmp.Compare(b.WaitShare, a.WaitShare) })
	for _, l := range layers[:min(len(layers), listedExperts)] {
		if l.WaitShare > 0 {
			lines = append(lines, fmt.Sprintf("Layer %d causes %s of the waiting: rank %d has %.2fx the mean, mostly from %s",
				l.Layer, Percent(l.WaitShare), l.BusiestRank, l.RankMaxOverMean, numbered("expert", l.HotExperts)))
		}
	}
	return lines
}
