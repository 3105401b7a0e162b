package sim

import (
	"moesim/input"
	"moesim/model"
)

// Limits on what is simulated. The first two keep a run within about a gigabyte.
const (
	// maxModelExperts is over all MoE layers. The largest preset has 30,720.
	maxModelExperts = 1 << 18
	// maxCounters bounds the tables that each replica keeps for itself, over all replicas.
	maxCounters = 1 << 26
	// MaxFaults keeps their starts cheap, as each looks at all the others.
	MaxFaults = 4096
)

func checkExperts(m *model.Model) error {
	if layers := len(m.MoELayers()); layers*m.Experts > maxModelExperts {
		return input.Problemf("model.experts", "%d layers of %d experts are above the limit of %d experts in all", layers, m.Experts, maxModelExperts).
			Try("simulate fewer layers; place has no such limit")
	}
	return nil
}

func (d *deployment) checkCounters() error {
	for _, s := range d.sides {
		tables := int64(0) // each with a count for every expert
		if d.Fidelity == Exact {
			tables++
		}
		if b := &s.Balance; b.EPLB == PeriodicEPLB { // the totals, two placements, and the start of each open window
			tables += 4 + b.window()/b.interval()
		}
		each := tables*int64(len(d.Model.MoELayers())*s.Plan.Slots) + int64(s.Plan.DP*s.Plan.PP*s.Profile.BlockTokens)
		if all := each * int64(s.Plan.Replicas); all > maxCounters {
			return input.Problemf("layout.replicas", "the replicas would keep %d counters for experts and KV blocks, above the limit of %d", all, maxCounters).
				Try("simulate fewer replicas under their share of the load, or with periodic EPLB shorten balance.window")
		}
	}
	return nil
}
