package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"moesim/internal/metrics"
	"moesim/sim"
)

func byIdleness(a, b sim.Rank) int {
	return cmp.Compare(a.IdleFraction+a.Time.Down, b.IdleFraction+b.Time.Down)
}

// RankTable returns the ranks' time by account: all of a few ranks, or the least and most idle of many.
func (r *Run) RankTable() (header []string, rows [][]string) {
	header = []string{"Rank", "attention", "experts", "comms", "wait", "padding", "host", "no work", "idle"}
	if r.Skew == nil {
		header[2] = "MLP"
	}
	anyDown := slices.ContainsFunc(r.Ranks, func(rank sim.Rank) bool { return rank.Time.Down > 0 })
	if anyDown {
		header = append(header, "down")
	}
	add := func(ranks []sim.Rank) {
		for _, rank := range ranks {
			row := []string{strconv.Itoa(rank.Rank)}
			if len(r.Sides) > 1 {
				row[0] += " " + string(rank.Role)
			}
			if rank.FFN {
				row[0] += " FFN"
			}
			shares := rank.Time.List()[:metrics.Down]
			shares = append(shares, rank.IdleFraction)
			if anyDown {
				shares = append(shares, rank.Time.Down)
			}
			for _, share := range shares {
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
	var wait, noWork float64
	for _, rank := range r.Ranks {
		n := float64(len(r.Ranks))
		wait, noWork = wait+rank.Time.Wait/n, noWork+rank.Time.NoWork/n
	}
	c, shares := &r.Resolved.Config, r.Sides[0].StepShares
	idle, layout := "Ranks idle "+Percent(wait+noWork)+" of the time, mostly ", c.Serve.Layout
	last, lastShare := stragglers(r.Ranks)
	switch {
	case r.Sides[0].Bubbles != nil && wait > noWork:
		return bubbles(&r.Sides[0])
	case wait+noWork < negligibleShare && c.FaultyRanks(sim.Outage) != nil:
		return "No rank idles much while it is up."
	case wait+noWork < negligibleShare:
		return "No rank idles much."
	case noWork > wait && layout.PP > 1:
		return idle + "in pipeline bubbles or with no request to run."
	case noWork > wait && r.Scaling != nil:
		return idle + "starting up or with no request to run."
	case noWork > wait:
		return idle + "with no request to run."
	case shares[sim.SlowRank] > wait/3:
		return idle + "waiting for " + faultyRanks(c, sim.SlowRank) + ", which a fault slows."
	case faultyRanks(c, sim.Links) != "" && r.Limit.Bottleneck == sim.Links:
		return idle + "waiting for each other, and the slow links of " + faultyRanks(c, sim.Links) + " lengthen every exchange."
	case shares[sim.DPImbalance] > wait/2:
		return idle + "waiting for the DP rank with the largest batch."
	case len(last) == 1:
		return idle + fmt.Sprintf("waiting for rank %d's experts, the last in %s of layers.", last[0], Percent(lastShare))
	case last != nil:
		return idle + fmt.Sprintf("waiting for the experts of %s, one of which is last in %s of layers.", rankSpan(last), Percent(lastShare))
	default:
		return idle + "waiting for the busiest experts, whose rank varies by layer."
	}
}

// stragglers returns the rank, or else the few ranks of one replica, whose experts
// finish last in most layers, and in what share of them. There may be none.
func stragglers(all []sim.Rank) (ranks []int, share float64) {
	top := slices.MaxFunc(all, func(a, b sim.Rank) int { return cmp.Compare(a.StragglerShare, b.StragglerShare) })
	if top.StragglerShare > 0.5 {
		return []int{top.Rank}, top.StragglerShare
	}
	const often, most = 1.5, 0.75 // times an even share; of the layers
	peers := slices.DeleteFunc(slices.Clone(all), func(r sim.Rank) bool {
		return r.Role != top.Role || r.Replica != top.Replica || r.FFN != top.FFN
	})
	for _, r := range peers {
		if r.StragglerShare > often/float64(len(peers)) {
			ranks, share = append(ranks, r.Rank), share+r.StragglerShare
		}
	}
	if share < most || len(ranks) > listedRanks && !consecutive(ranks) {
		return nil, 0
	}
	return ranks, share
}

func consecutive(ranks []int) bool { return ranks[len(ranks)-1]-ranks[0] == len(ranks)-1 }

// rankSpan names some rising ranks, by their ends if none is missing between those.
func rankSpan(ranks []int) string {
	if len(ranks) > 2 && consecutive(ranks) {
		return fmt.Sprintf("ranks %d to %d", ranks[0], ranks[len(ranks)-1])
	}
	return numbered("rank", ranks)
}

// faultLines say which ranks each fault struck, and when.
func (r *Run) faultLines() (lines []string) {
	for _, f := range r.Faults[:min(len(r.Faults), listedFaults)] {
		lines = append(lines, fmt.Sprintf("%s for %s s, from %s to %s s.", f, Number(f.UntilS-f.FromS), Number(f.FromS), Number(f.UntilS)))
	}
	if more := len(r.Faults) - listedFaults; more > 0 {
		lines = append(lines, "The result lists "+Plural(more, "more fault")+".")
	}
	return lines
}
