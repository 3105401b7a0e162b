package step

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/stat/distuv"

	"moesim/engine"
	"moesim/internal/gating"
	"moesim/skew"
	"moesim/units"
)

const (
	// solveTime is a layer's linear programme, in a kernel of its own. It is a round figure, as no measurement was at hand.
	solveTime units.Micros = 100
	// countBytes is the size of one expert's count, in the all-reduce.
	countBytes int = 4
)

// A dispatcher is the scratch space for dividing a layer's rows among its experts' copies.
type dispatcher struct {
	// divide changes an even division. It is nil if that stands.
	divide   func(placement *skew.Placement, layer int, counts []int64)
	slotRank []int
	nearest
	leveler gating.Leveler
	hashes  rand.PCG
	floors  []float64
}

// dispatch returns how the plan's tokens are divided. Only a hash needs no all-to-all to steer them.
func (t *Timer) dispatch() engine.Dispatch {
	if d := t.profile.Dispatch; t.plan.Slots > t.model.Experts && (t.allToAll() || d == engine.ByHash) {
		return d
	}
	return engine.Evenly
}

func (e *expertLayer) chooseDispatch() {
	switch e.dispatch() {
	case engine.ToNearest:
		e.nearest, e.divide = newNearest(e.plan), e.divideByDistance
	case engine.ByHash:
		e.divide = e.divideByHash
	case engine.ByLP:
		e.divide = func(placement *skew.Placement, layer int, counts []int64) {
			e.leveler.Level(placement, layer, counts, e.slotRows, e.slotRank)
		}
	default:
		return
	}
	e.slotRank = slotRanks(skew.Linear(1, e.model.Experts, e.plan.EP, e.plan.Slots-e.model.Experts))
}

// spread overwrites slotRows with each slot's part of its expert's count.
func (e *expertLayer) spread(placement *skew.Placement, layer int, counts []int64) {
	placement.Spread(layer, counts, e.slotRows)
	if e.divide != nil {
		e.divide(placement, layer, counts)
	}
}

// divideByHash sends each token to any copy with the same chance. The counts seed it, so a batch always falls alike.
func (e *expertLayer) divideByHash(placement *skew.Placement, layer int, counts []int64) {
	var seed uint64
	for _, count := range counts {
		seed = seed*31 + uint64(count)
	}
	e.hashes.Seed(seed, uint64(layer))
	for expert, left := range counts {
		copies := placement.Copies(layer, expert)
		for i, slot := range copies {
			rows := left
			if others := len(copies) - i; others > 1 && left > 0 {
				rows = int64(distuv.Binomial{N: float64(left), P: 1 / float64(others), Src: &e.hashes}.Rand())
			}
			e.slotRows[slot], left = rows, left-rows
		}
	}
}

// placeShared gives each rank the tokens on which it runs a fused shared expert. That is all of
// them, unless they are sent: then each token goes to one rank, and the lightest ranks fill up first.
func (e *expertLayer) placeShared(tokens int64) {
	if !e.profile.Waterfill {
		for rank := range e.ranks {
			e.ranks[rank].shared = tokens
		}
		return
	}
	e.floors = e.floors[:0]
	for _, w := range e.ranks {
		e.floors = append(e.floors, float64(w.rows))
	}
	level, poured, dealt := gating.WaterLevel(e.floors, float64(tokens)), 0.0, int64(0)
	for rank, floor := range e.floors {
		w := &e.ranks[rank]
		poured += max(level-floor, 0)
		w.shared = int64(math.Round(poured)) - dealt
		dealt += w.shared
		w.received = max(float64(w.shared)-float64(tokens)/float64(len(e.ranks)), 0) // its own tokens stay
	}
}

// balancing returns the time in which the ranks add up a layer's counts and work out where its tokens go.
func (t *Timer) balancing() (links, solving units.Micros) {
	if t.dispatch() == engine.ByLP {
		solving = solveTime
	}
	if solving > 0 || t.profile.Waterfill {
		links = t.fabric.AllReduce(t.plan.ExpertGroup, float64(countBytes*t.model.Experts))
	}
	return links, solving
}
