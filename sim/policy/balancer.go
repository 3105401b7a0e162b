package policy

import (
	"time"

	"moesim/skew"
)

// A Balancer decides where experts live. With balance.eplb = "periodic" it is
// asked every balance.interval steps, and the weights then move at their real
// cost. With "static" it is asked once, before the run.
type Balancer interface {
	// Place returns the next placement, which may be the present one, changed.
	// It must keep the number of slots, and give every expert at least one.
	Place(loads Loads, present Placement) Placement
}

// Loads are what a [Balancer] has seen.
type Loads struct {
	Now time.Duration
	// Counts has the tokens that chose each expert in the last balance.window
	// steps, by MoE layer. Before the run it has their expected shares.
	Counts [][]float64
}

// A Placement says which expert each slot holds. An expert's tokens are divided evenly among its copies.
type Placement struct {
	Ranks int
	// Slots has an expert for each MoE layer and slot. Each rank has an equal run of slots, in order.
	Slots [][]int32
}

// EPLB is DeepSeek's expert-parallel load balancer. It copies the hottest experts
// into the spare slots, and packs the copies so that the ranks' loads are even.
type EPLB struct {
	// If Nodes divides Groups, each group of consecutive experts stays within a node.
	Groups, Nodes int
}

// Place implements [Balancer].
func (e EPLB) Place(loads Loads, present Placement) Placement {
	present.Slots = skew.Balance(loads.Counts, len(present.Slots[0]), present.Ranks, e.Groups, e.Nodes).Slots
	return present
}
