package step

import (
	"math"

	"moesim/internal/layout"
	"moesim/skew"
)

// goldenRatio spreads the multiples of any number evenly over the unit interval.
const goldenRatio = 0.6180339887498949

func (e *expertLayer) divideByDistance(placement *skew.Placement, layer int, counts []int64) {
	clear(e.keptLocal)
	for expert, count := range counts {
		if copies := placement.Copies(layer, expert); len(copies) > 1 && count > 0 {
			e.sendToNearest(copies, count, float64(count+int64(layer+expert)))
		}
	}
}

// sendToNearest divides an expert's rows as SGLang does under an all-to-all (eplb/expert_location.py). A rank
// uses its own copy, or else those in its domain, or else any. Every rank is taken to send as many.
// Odd rows fall by seed, which may be any whole number.
func (e *expertLayer) sendToNearest(copies []int32, count int64, seed float64) {
	ranks, domains := float64(e.plan.EP), float64(len(e.reach.domains))
	clear(e.copiesOnRank)
	clear(e.inDomain)
	uncovered := domains
	for _, slot := range copies {
		rank := e.slotRank[slot]
		d := &e.inDomain[e.reach.domainOf(rank)]
		if d.copies == 0 {
			uncovered--
		}
		if e.copiesOnRank[rank] == 0 {
			d.holders++
		}
		d.copies++
		e.copiesOnRank[rank]++
	}
	far := uncovered / domains / float64(len(copies))
	_, dealt := math.Modf(seed * goldenRatio)
	left := count
	for i, slot := range copies {
		rank := e.slotRank[slot]
		d := e.inDomain[e.reach.domainOf(rank)]
		near := (1/e.copiesOnRank[rank] + max(ranks/domains-d.holders, 0)/d.copies) / ranks
		dealt += (near + far) * float64(count)
		rows := min(int64(dealt), left)
		if i == len(copies)-1 {
			rows = left
		}
		dealt, left = dealt-float64(rows), left-rows
		e.slotRows[slot] = rows
		e.keptLocal[rank] += float64(rows) * (near/(near+far) - 1/domains)
	}
}

// nearest is the scratch space of [expertLayer.sendToNearest]. It is empty under any other dispatch.
type nearest struct {
	keptLocal    []float64 // each rank's rows that do not cross the network, and would if copies were used in turn
	copiesOnRank []float64
	inDomain     []struct{ copies, holders float64 }
}

func newNearest(plan *layout.Plan) (n nearest) {
	n.keptLocal, n.copiesOnRank = make([]float64, plan.EP), make([]float64, plan.EP)
	n.inDomain = make([]struct{ copies, holders float64 }, plan.ExpertGroup.Domains)
	return n
}

// slotRanks returns the rank of each slot, which is the same under every placement of a plan.
func slotRanks(placement *skew.Placement) (ranks []int) {
	for rank := range placement.Ranks {
		for range placement.First[rank+1] - placement.First[rank] {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}
