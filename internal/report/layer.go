package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"moesim/sim"
)

// layerRanks is the most ranks that a layer's summary lists.
const layerRanks = 16

// Summary returns one layer rank by rank, and what its skew costs.
func (l *Layer) Summary() string {
	var t Text
	t.Line("%s", Deployment(&l.Resolved.Config))
	t.Line("Layer %d, %s tokens, top-%d: mean load %s, max/mean %.2f", l.Layer, Count(l.Tokens), l.Resolved.Config.Model.TopK, Number(l.MeanLoad), l.MaxOverMean)
	t.Gap()
	ranks := l.Ranks
	if len(ranks) > layerRanks {
		ranks = slices.SortedStableFunc(slices.Values(ranks), func(a, b sim.LayerRank) int { return cmp.Compare(a.IdleUS, b.IdleUS) })
		ranks = slices.Concat(ranks[:layerRanks/2], ranks[len(ranks)-layerRanks/2:])
	}
	var rows [][]string
	for i, r := range ranks {
		if i == layerRanks/2 && len(l.Ranks) > layerRanks {
			rows = append(rows, []string{Count(len(l.Ranks)-layerRanks) + " more"})
		}
		rows = append(rows, []string{strconv.Itoa(r.Rank), Count(r.Assignments), Number(r.DispatchUS), Number(r.ExpertsUS), Number(r.IdleUS), Number(r.CombineUS)})
	}
	t.Table("lr", []string{"Rank", "assignments", "dispatch us", "experts us", "idle us", "combine us"}, rows)
	t.Gap()
	for _, line := range l.Findings() {
		t.Line("%s", line)
	}
	return t.String()
}

// Findings says which experts are overloaded, which rank the others wait for, and what that costs.
func (l *Layer) Findings() []string {
	straggler := "No rank straggles: all have the same work."
	if slices.ContainsFunc(l.Ranks, func(r sim.LayerRank) bool { return r.IdleUS > 0 }) {
		straggler = fmt.Sprintf("Rank %d is the straggler.", l.StragglerRank)
	}
	return append([]string{
		fmt.Sprintf("Overloaded (above %gx the mean): %s", l.OverloadedAbove, numbered("expert", l.OverloadedExperts)),
		straggler,
		fmt.Sprintf("The layer takes %s us, %.2f times the %s us of balanced loads.", Number(l.LayerUS), l.LayerUS/l.BalancedLayerUS, Number(l.BalancedLayerUS)),
		map[sim.Resource]string{
			sim.HBM:     "The busiest GEMMs are memory-bound: reading their weights hides part of any skew.",
			sim.Compute: "The busiest GEMMs are compute-bound: more rows take longer, and at large batches in proportion.",
		}[l.Regime],
	}, designFindings(l.LayerResult)...)
}
