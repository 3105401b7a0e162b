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
		overloaded(s, r.Resolved.Config.Serve.Layout.EP > 1),
	}
	if n := len(s.Rebalances); n > 0 {
		var moved, seconds float64
		for _, b := range s.Rebalances {
			moved, seconds = moved+b.MovedGiB, seconds+b.DoneS-b.StartS
		}
		lines = append(lines, fmt.Sprintf("EPLB rebalances: %s, on average moving %s GiB in %s s", Count(n), Number(moved/float64(n)), Number(seconds/float64(n))))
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

// overloaded names the hottest experts. Only under EP does an expert have a rank of its own.
func overloaded(s *sim.SkewResult, ep bool) string {
	all := s.OverloadedExperts
	if len(all) == 0 {
		return fmt.Sprintf("No expert is overloaded (above %gx the mean).", s.OverloadedAbove)
	}
	opening := fmt.Sprintf("Overloaded (above %gx the mean): ", s.OverloadedAbove)
	onRank := func(e sim.OverloadedExpert) string {
		if !ep {
			return ""
		}
		return fmt.Sprintf(" on rank %d", e.Rank)
	}
	hottest := all[0]
	if !slices.ContainsFunc(all, func(e sim.OverloadedExpert) bool { return e.Expert != hottest.Expert || e.Rank != hottest.Rank }) {
		return opening + fmt.Sprintf("expert %d%s, at up to %.2fx, in %d of %d layers", hottest.Expert, onRank(hottest), hottest.LoadOverMean, len(all), len(s.ExpertLoads))
	}
	var worst []string
	for _, e := range all[:min(len(all), listedExperts)] {
		worst = append(worst, fmt.Sprintf("expert %d of layer %d%s (%.1fx)", e.Expert, e.Layer, onRank(e), e.LoadOverMean))
	}
	return opening + fmt.Sprintf("%s of %s experts, led by %s", Count(len(all)), Count(len(s.ExpertLoads)*len(s.ExpertLoads[0])), strings.Join(worst, ", "))
}

// costliest names the layers in which ranks wait longest for each other.
func costliest(s *sim.SkewResult) (lines []string) {
	layers := slices.SortedStableFunc(slices.Values(s.Layers), func(a, b sim.LayerSkew) int { return cmp.Compare(b.WaitShare, a.WaitShare) })
	for _, l := range layers[:min(len(layers), listedExperts)] {
		if l.WaitShare > 0 {
			lines = append(lines, fmt.Sprintf("Layer %d causes %s of the waiting: rank %d has %.2fx the mean, mostly from %s",
				l.Layer, Percent(l.WaitShare), l.BusiestRank, l.RankMaxOverMean, expertList(l.HotExperts)))
		}
	}
	return lines
}
