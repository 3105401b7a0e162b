package htmlreport

import (
	"slices"

	"moesim/internal/report"
	"moesim/sim"
)

// A tile is a headline figure.
type tile struct{ Label, Value, Unit, Detail string }

// tiles returns the headline figures of the phases that a run simulated.
func tiles(r *sim.Result) (all []tile) {
	output := tile{"Throughput", report.Optional(r.OutputTokensPerSPerGPU), "", "output tokens/s a GPU"}
	switch r.Phase() {
	case sim.PrefillOnly:
		all = []tile{{"Throughput", report.Optional(r.Sides[0].InputTokensPerSPerGPU), "", "input tokens/s a GPU"}, latencyTile("TTFT", &r.TTFT)}
	case sim.DecodeOnly:
		all = []tile{output, latencyTile("TPOT", &r.TPOT), latencyTile("ITL", &r.ITL)}
	default:
		all = []tile{output, latencyTile("TTFT", &r.TTFT), latencyTile("TPOT", &r.TPOT)}
	}
	return slices.Concat(all, serviceTiles(r), []tile{rankTile(r)}, costTiles(r))
}

// serviceTiles are for an SLO, sessions, a prefix cache and a fleet that scales, in the runs that have them.
func serviceTiles(r *sim.Result) (all []tile) {
	if a := r.SLO; a != nil && a.GoodFraction != nil {
		all = append(all, tile{"SLO", report.SLOVerdict(a), "", report.Share(*a.GoodFraction) + " of requests within it"})
	}
	if s := r.Sessions; s != nil {
		all = append(all, tile{"Interactivity p90", report.Optional(s.Interactivity.EndToEndP90), "", "tokens/s a user, with TTFT"})
	}
	if r.Cache != nil && r.PrefixHitRate != nil && r.Cache.IdealHitRate > 0 && r.Phase() != sim.DecodeOnly {
		all = append(all, tile{"Cache hits", report.Share(*r.PrefixHitRate), "", "of prompt tokens; at best " + report.Share(r.Cache.IdealHitRate)})
	}
	if r.Scaling != nil && r.DurationS > 0 {
		all = append(all, tile{"GPU-hours", report.Number(r.GPUHours), "", report.Number(3600*r.GPUHours/r.DurationS) + " GPUs on average"})
	}
	return all
}

func latencyTile(name string, d *sim.Distribution) tile {
	const long = 10_000 // ms
	if d.P99 != nil && *d.P99 >= long {
		return tile{name + " p99", report.Number(*d.P99 / 1000), "s", "median " + report.Number(*d.P50/1000) + " s"}
	}
	return tile{name + " p99", report.Optional(d.P99), "ms", "median " + report.Optional(d.P50) + " ms"}
}

func rankTile(r *sim.Result) tile {
	var idle, down, most float64
	for _, rank := range r.Ranks {
		n := float64(len(r.Ranks))
		idle, down, most = idle+rank.IdleFraction/n, down+rank.Time.Down/n, max(most, rank.IdleFraction)
	}
	if down > 0 {
		return tile{"Ranks idle", report.Percent(idle), "", "and down " + report.Percent(down) + " of the time"}
	}
	return tile{"Ranks idle", report.Percent(idle), "", "the idlest " + report.Percent(most)}
}

// costTiles is empty if the price is unknown, or if output tokens would be priced without their prompts.
func costTiles(r *sim.Result) []tile {
	usd, tokens := report.USDPerMillion(r), "a million output tokens"
	if usd == nil || r.Phase() == sim.DecodeOnly {
		return nil
	}
	if r.Phase() == sim.PrefillOnly {
		tokens = "a million input tokens"
	}
	return []tile{{"Cost", report.Dollars(usd), "", tokens + report.AtPrice(r.PriceSource)}}
}
