package chart

import (
	"fmt"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/plot/vg"

	"moesim/internal/metrics"
	"moesim/sim"
)

// maxRankBars is the most ranks that get a bar each: about one a point.
const maxRankBars = 512

func rankTime(r *sim.Result) Figure {
	ranks, feedForward := r.Ranks, "Experts"
	if r.Skew == nil {
		feedForward = "MLP"
	}
	if len(ranks) == 0 {
		return Figure{}
	}
	group := 1
	for len(ranks) > group*maxRankBars {
		group *= 2
	}
	percent := func(a metrics.Account) []float64 {
		shares := column(ranks, func(r sim.Rank) float64 { return 100 * r.Time.List()[a] })
		return column(slices.Collect(slices.Chunk(shares, group)), func(chunk []float64) float64 { return stat.Mean(chunk, nil) })
	}
	marks, keys, _ := stack(upward, []segment{
		{feedForward, blue, percent(metrics.Experts)},
		{"Attention", skyBlue, percent(metrics.Attention)},
		{"Communication", green, percent(metrics.Communication)},
		{"Padding", yellow, percent(metrics.Padding)},
		{"Host", purple, percent(metrics.Host)},
		{"Waiting for a straggler", vermilion, percent(metrics.Wait)},
		{"No work", lightGrey, percent(metrics.NoWork)},
	})
	c := chart{x: cellAxis("Rank", len(ranks)), y: axis{label: "Share of the run (%)", max: 100}, marks: marks}
	if group > 1 {
		c.x.label = fmt.Sprintf("Rank (each bar is the mean of %d)", group)
	}
	if second := slices.IndexFunc(ranks, func(r sim.Rank) bool { return r.Role != ranks[0].Role }); second > 0 {
		c.note = fmt.Sprintf("%s on the left of the line, %s from rank %d", ranks[0].Role, ranks[second].Role, second)
		c.marks = append(c.marks, vline(solid(ink), float64(second)-0.5))
	}
	return Figure{
		Name: RankTime, Title: "Where each rank's time goes", sheet: single(c, keys...),
		Caption: "A rank is idle while it waits for a straggler or has no work. The rank that waits least is the one that the others wait for.",
	}
}

func layerTimeline(l *sim.LayerResult) Figure {
	segments := []segment{
		{"Balancing", orange, slices.Repeat([]float64{l.BalancingUS}, len(l.Ranks))},
		{"Dispatch", green, column(l.Ranks, func(r sim.LayerRank) float64 { return r.DispatchUS - l.BalancingUS })},
		{"Expert GEMMs", blue, column(l.Ranks, func(r sim.LayerRank) float64 { return r.ExpertsUS })},
		{"Waiting for the straggler", vermilion, column(l.Ranks, func(r sim.LayerRank) float64 { return r.IdleUS })},
		{"Combine", tint(green), column(l.Ranks, func(r sim.LayerRank) float64 { return r.CombineUS })},
	}
	if l.BalancingUS == 0 {
		segments = segments[1:]
	}
	marks, keys, ends := stack(rightward, segments)
	if len(marks) == 0 {
		return Figure{}
	}
	rows := "Rank"
	if first := l.Ranks[0].Rank; first > 0 { // FFN GPUs come after those of attention
		rows = fmt.Sprintf("Rank − %d", first)
	}
	c := chart{x: zeroAxis("Time (µs)", append(ends, l.BalancedLayerUS)), y: cellAxis(rows, len(l.Ranks)).downward(), marks: marks}
	c.note = fmt.Sprintf("%s µs", digits(l.LayerUS, 3))
	if slices.ContainsFunc(l.Ranks, func(r sim.LayerRank) bool { return r.IdleUS > 0 }) {
		c.note = fmt.Sprintf("rank %d is the straggler; %s", l.StragglerRank, c.note)
	}
	if l.BalancedLayerUS > 0 {
		balanced := guide(ink, dashed)
		c.note += fmt.Sprintf(", against %s µs if balanced", digits(l.BalancedLayerUS, 3))
		c.marks, keys = append(c.marks, vline(balanced, l.BalancedLayerUS)), append(keys, key{"End if balanced", balanced})
	}
	s := single(c, keys...)
	s.rowHeight = min(max(vg.Length(xAxisHeight+16*len(l.Ranks)), 90), 290)
	return Figure{
		Name: LayerTimeline, Title: fmt.Sprintf("Layer %d, rank by rank (batch of %d tokens)", l.Layer, l.Tokens), sheet: s,
		Caption: "Each rank dispatches its tokens, runs its experts, waits until the slowest rank is done, and combines the results.",
	}
}

func rankLoads(before, after []float64) Figure {
	if len(before) == 0 || len(after) == 0 {
		return Figure{}
	}
	y := zeroAxis("Load / mean", slices.Concat(before, after))
	panel := func(heading string, loads []float64, p pen) chart {
		return chart{
			heading: heading, note: "max/mean " + digits(slices.Max(loads), 3), x: cellAxis("EP rank", len(loads)), y: y,
			marks: []mark{bars(p.colour, upward, loads), hline(meanPen, 1)},
		}
	}
	return Figure{
		Name: RankLoadsEPLB, Title: "Rank loads before and after EPLB",
		Caption: "The hottest layer's assignments on each rank, over their mean, without EPLB and with its last placement.",
		sheet:   grid([]chart{panel("Before", before, solid(orange)), panel("After", after, solid(blue))}, key{"Mean", meanPen}),
	}
}
