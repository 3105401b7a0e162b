package cluster

import (
	"slices"
	"time"

	"moesim/internal/metrics"
	"moesim/sim/policy"
	"moesim/skew"
	"moesim/units"
)

// gpus returns those of some DP ranks. Each is an EP rank too.
func (g *group) gpus(ranks []int) (gpus []int) {
	tp := g.replica.role.Plan.TP
	for _, dp := range ranks {
		for i := range tp {
			gpus = append(gpus, dp*tp+i)
		}
	}
	return gpus
}

// keptBy returns the part of the placement that some of the members hold.
func (g *group) keptBy(survivors []int) *skew.Placement {
	plan, present := g.replica.role.Plan, g.replica.Forward.Placement()
	each := plan.ExpertsPerRank() * plan.TP
	rows := make([][]int32, len(present.Slots))
	for layer, row := range present.Slots {
		for _, dp := range survivors {
			rows[layer] = append(rows[layer], row[slices.Index(g.members, dp)*each:][:each]...)
		}
	}
	return skew.NewPlacement(rows, plan.Model.Experts, len(survivors)*plan.TP)
}

// placeOn asks the balancer for a placement over some DP ranks.
func (g *group) placeOn(ranks []int) *skew.Placement {
	r := g.replica
	settings, plan, now := r.role.Elasticity, r.role.Plan, r.cluster.Now
	shares, ep := metrics.CloneGrid(settings.Shares(now)), len(ranks)*plan.TP
	linear := skew.Linear(len(shares), plan.Model.Experts, ep, ep*plan.ExpertsPerRank()-plan.Model.Experts)
	return r.cluster.guard.place(settings.NewBalancer(), policy.Loads{Now: now, Counts: shares}, linear)
}

// moveTime returns how long the weights take to reach the target's ranks, and records their size.
// A GPU that joins first copies all but the routed experts from a member.
func (g *group) moveTime(to *skew.Placement, record *Regrouping) time.Duration {
	r := g.replica
	plan, from, before, after := r.role.Plan, r.Forward.Placement(), g.gpus(g.members), g.gpus(g.target)
	total, moved, loaded := r.role.moveTime(seating{from, before}, seating{to, after})
	dense := plan.Fullest().Weights - plan.ExpertBytes()*units.Bytes(plan.ExpertsPerRank()*len(to.Slots))
	if joining := len(slices.DeleteFunc(after, func(gpu int) bool { return slices.Contains(before, gpu) })); joining > 0 {
		total += units.Micros(units.CeilDiv(joining, len(before))) * r.role.Timer.Fabric().Bandwidth(plan.ExpertGroup).Transfer(dense)
		moved += units.Bytes(joining) * dense
	}
	record.Moved, record.Loaded = moved, loaded
	for layer := range from.Slots {
		record.Missing += len(from.Missing(layer))
	}
	if r.role.Elasticity.Free {
		return 0
	}
	return min(total*units.Micros(r.linkSlowdown), units.ToMicros(Horizon)).Duration()
}
