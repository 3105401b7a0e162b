package gating

import (
	"slices"

	"moesim/skew"
)

// Moves visits each expert of a layer whose weights must travel to a rank for
// one placement to become another. A rank needs them once however many copies it
// will hold, and not at all if it holds one already. formerly has each rank's place in from, or -1 if it is new.
func Moves(from, to *skew.Placement, layer int, formerly []int, visit func(expert, toRank int)) {
	for r := range to.Ranks {
		var held []int32
		if formerly[r] >= 0 {
			held = onRank(from, layer, formerly[r])
		}
		wanted := onRank(to, layer, r)
		for i, e := range wanted {
			if !slices.Contains(held, e) && !slices.Contains(wanted[:i], e) {
				visit(int(e), r)
			}
		}
	}
}

func onRank(p *skew.Placement, layer, rank int) []int32 {
	return p.Slots[layer][p.First[rank]:p.First[rank+1]]
}
