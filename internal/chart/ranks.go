package chart

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/plot/vg"

	"moesim/internal/metrics"
	"moesim/sim"
)

// maxRankBars is the most ranks that get a bar each: about one a point.
const maxRankBars = 512

func rankTime(r *sim.Result) Figure {
	const waiting = "Waiting for other ranks"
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
	c := chart{x: cellAxis("Rank", len(ranks)), y: axis{label: "Share of time (%)", max: 100}}
	firsts := column(slices.Collect(slices.Chunk(ranks, group)), func(chunk []sim.Rank) float64 { return float64(chunk[0].Rank) })
	keys, _ := c.stack(upward, firsts, []segment{
		{feedForward, blue, percent(metrics.Experts)},
		{"Attention", skyBlue, percent(metrics.Attention)},
		{"Communication", green, percent(metrics.Communication)},
		{"Padding", yellow, percent(metrics.Padding)},
		{"Host", purple, percent(metrics.Host)},
		{waiting, vermilion, percent(metrics.Wait)},
		{"No work", lightGrey, percent(metrics.NoWork)},
		{"Down", ink, percent(metrics.Down)},
	})
	if group > 1 {
		c.x.label = fmt.Sprintf("Rank (each bar is the mean of %d)", group)
	}
	c.divideByJob(ranks)
	caption := "A rank is idle while it waits for other ranks or has no work."
	if slices.ContainsFunc(keys, func(k key) bool { return k.label == waiting }) {
		caption += " The rank that waits least is the one that the others wait for."
	}
	if r.Scaling != nil {
		caption += " Each bar covers the time that its rank was paid for, and a start-up counts as no work."
	}
	return Figure{Name: RankTime, Title: "Where each rank's time goes", sheet: single(c, keys...), Caption: caption}
}

// divideByJob rules lines between the sides, and between attention and FFN GPUs, and says where each first comes.
func (c *chart) divideByJob(ranks []sim.Rank) {
	split := map[sim.Role]bool{}
	for _, r := range ranks {
		split[r.Role] = split[r.Role] || r.FFN
	}
	jobs := column(ranks, func(r sim.Rank) string {
		if r.FFN {
			return "FFN"
		} else if split[r.Role] {
			return "attention"
		}
		return string(r.Role)
	})
	for i := 1; i < len(jobs); i++ {
		if jobs[i] != jobs[i-1] {
			c.marks = append(c.marks, vline(solid(ink), float64(i)-0.5))
		}
	}
	if kinds := distinct(jobs); len(kinds) > 1 {
		c.note = strings.Join(column(kinds, func(job string) string { return fmt.Sprintf("%s from rank %d", job, slices.Index(jobs, job)) }), "; ")
	}
}

func layerTimeline(l *sim.LayerResult) Figure {
	numbers := column(l.Ranks, func(r sim.LayerRank) int { return r.Rank })
	c := chart{y: namedAxis("Rank", column(numbers, strconv.Itoa)).downward()}
	keys, ends := c.stack(rightward, column(numbers, func(n int) float64 { return float64(n) }), []segment{
		{"Balancing", orange, slices.Repeat([]float64{l.BalancingUS}, len(l.Ranks))},
		{"Dispatch", green, column(l.Ranks, func(r sim.LayerRank) float64 { return r.DispatchUS - l.BalancingUS })},
		{"Expert GEMMs", blue, column(l.Ranks, func(r sim.LayerRank) float64 { return r.ExpertsUS })},
		{"Waiting for the straggler", vermilion, column(l.Ranks, func(r sim.LayerRank) float64 { return r.IdleUS })},
		{"Combine", tint(green), column(l.Ranks, func(r sim.LayerRank) float64 { return r.CombineUS })},
	})
	if len(keys) == 0 {
		return Figure{}
	}
	c.x, c.note = zeroAxis("Time (µs)", append(ends, l.BalancedLayerUS)), digits(l.LayerUS, 3)+" µs"
	waits := slices.ContainsFunc(l.Ranks, func(r sim.LayerRank) bool { return r.IdleUS > 0 })
	if waits {
		c.note = fmt.Sprintf("rank %d is last in this step; %s", l.StragglerRank, c.note)
	}
	if waits && l.BalancedLayerUS > 0 {
		balanced := guide(ink, dashed)
		c.note += fmt.Sprintf(", against %s µs if balanced", digits(l.BalancedLayerUS, 3))
		c.marks, keys = append(c.marks, vline(balanced, l.BalancedLayerUS)), append(keys, key{"End if balanced", balanced})
	}
	s := single(c, keys...)
	s.rowHeight = min(max(vg.Length(xAxisHeight+16*len(l.Ranks)), 90), 290)
	f := Figure{
		Name: LayerTimeline, Title: fmt.Sprintf("Layer %d, rank by rank (batch of %d tokens)", l.Layer, l.Tokens), sheet: s,
		Caption: "Each rank dispatches its tokens, runs its experts, waits until the slowest rank is done, and combines the results.",
	}
	if len(l.Ranks) < l.GPUs {
		f.Title = fmt.Sprintf("Layer %d on %d of the %d ranks (batch of %d tokens)", l.Layer, len(l.Ranks), l.GPUs, l.Tokens)
		f.Caption += " These are the ranks that run this layer's experts in the first replica."
	}
	return f
}

func rankLoads(before, after []float64) Figure {
	if len(before) == 0 || len(after) == 0 {
		return Figure{}
	}
	y := zeroAxis("Load / mean", slices.Concat(before, after))
	panel := func(heading string, loads []float64, p pen) chart {
		return chart{
			heading: heading, note: "max/mean " + digits(slices.Max(loads), 3), x: cellAxis("EP rank", len(loads)), y: y,
			marks: []mark{bars(p.colour, upward, loads), hline(meanPen, 1)}, series: []Series{{X: counting(loads), Y: loads}},
		}
	}
	return Figure{
		Name: RankLoadsEPLB, Title: "Rank loads before and after EPLB",
		Caption: "The hottest layer's assignments on each rank, over their mean, without EPLB and with its last placement.",
		sheet:   grid([]chart{panel("Before", before, solid(orange)), panel("After", after, solid(blue))}, key{"Mean", meanPen}),
	}
}
