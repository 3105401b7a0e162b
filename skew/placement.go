package skew

import (
	"slices"

	"moesim/internal/splitmix"
)

// A Placement says which expert each slot holds, and which rank each slot is on.
// Get one from [Linear], [RoundRobin], [Balance] or [NewPlacement], and do not
// change it. It is then safe for concurrent use.
type Placement struct {
	Ranks int
	Slots [][]int32 // [layer][slot] is a logical expert
	First []int     // rank r holds the slots from First[r] up to First[r+1]
	Notes []string  // on what was ignored in the file that it came from

	copies []copyIndex // by layer
}

// A copyIndex lists a layer's slots by expert.
type copyIndex struct {
	slots   []int32
	start   []int32 // expert e is in slots[start[e]:start[e+1]]
	copied  []int32 // the experts that are in several slots
	missing []int32 // and those that are in none
}

func newCopyIndex(row []int32, experts int) copyIndex {
	c := copyIndex{slots: make([]int32, len(row)), start: make([]int32, experts+1)}
	for _, e := range row {
		c.start[e]++
	}
	for e := range experts {
		if c.start[e] > 1 {
			c.copied = append(c.copied, int32(e))
		} else if c.start[e] == 0 {
			c.missing = append(c.missing, int32(e))
		}
	}
	for e := range experts {
		c.start[e+1] += c.start[e]
	}
	for slot, e := range slices.Backward(row) {
		c.start[e]--
		c.slots[c.start[e]] = int32(slot)
	}
	return c
}

// firstSlots divides slots among ranks. The first slots%ranks ranks get one more.
func firstSlots(slots, ranks int) []int {
	first := make([]int, ranks+1)
	for r := range first {
		first[r] = r*(slots/ranks) + min(r, slots%ranks)
	}
	return first
}

// NewPlacement returns the placement in which rows[layer][slot] is a slot's expert, with the slots divided
// evenly among the ranks. Rows must be of one length, and hold experts from 0 to experts-1.
func NewPlacement(rows [][]int32, experts, ranks int) *Placement {
	return newPlacement(rows, experts, len(rows[0]), ranks)
}

func newPlacement(rows [][]int32, experts, slots, ranks int) *Placement {
	p := &Placement{Ranks: ranks, Slots: rows, First: firstSlots(slots, ranks), copies: make([]copyIndex, len(rows))}
	for layer, row := range rows {
		p.copies[layer] = newCopyIndex(row, experts)
	}
	return p
}

// Linear gives each rank a range of consecutive experts. Spare slots follow the
// last expert, and copy experts 0, 1, 2 and so on.
func Linear(layers, experts, ranks, spare int) *Placement {
	row := linearRow(experts, experts+spare)
	return newPlacement(slices.Repeat([][]int32{row}, layers), experts, len(row), ranks)
}

func linearRow(experts, slots int) []int32 {
	row := make([]int32, slots)
	for slot := range row {
		row[slot] = int32(slot % experts)
	}
	return row
}

// RoundRobin puts expert e on rank e mod ranks.
func RoundRobin(layers, experts, ranks int) *Placement {
	row := make([]int32, 0, experts)
	for r := range ranks {
		for e := r; e < experts; e += ranks {
			row = append(row, int32(e))
		}
	}
	return newPlacement(slices.Repeat([][]int32{row}, layers), experts, experts, ranks)
}

// Copies returns the slots that hold an expert, in order.
func (p *Placement) Copies(layer, expert int) []int32 {
	c := &p.copies[layer]
	return c.slots[c.start[expert]:c.start[expert+1]]
}

// Missing returns the experts that no slot holds, as when a rank has been lost.
func (p *Placement) Missing(layer int) []int32 { return p.copies[layer].missing }

// RankRows fills slotRows, and then rankRows, with their parts of one layer's
// counts, and returns rankRows.
func (p *Placement) RankRows(layer int, counts, slotRows, rankRows []int64) []int64 {
	p.Spread(layer, counts, slotRows)
	clear(rankRows)
	for rank := range rankRows {
		for _, n := range slotRows[p.First[rank]:p.First[rank+1]] {
			rankRows[rank] += n
		}
	}
	return rankRows
}

// Spread overwrites rows with each slot's part of its expert's count. Engines
// deal an expert's tokens to its copies in turn, blind to load and locality.
func (p *Placement) Spread(layer int, counts, rows []int64) {
	for slot, e := range p.Slots[layer] {
		rows[slot] = counts[e]
	}
	// Where the dealing starts is a hash of the batch, so that odd rows fall on
	// every copy alike without a generator being passed in.
	var turn uint64
	if len(p.copies[layer].copied) > 0 {
		for _, n := range rows[:len(p.Slots[layer])] {
			turn = turn*31 + uint64(n)
		}
	}
	for _, e := range p.copies[layer].copied {
		slots := p.Copies(layer, int(e))
		n := int64(len(slots))
		each, odd := counts[e]/n, counts[e]%n
		place := int64(splitmix.Next(&turn)>>32) * n >> 32
		for _, slot := range slots {
			rows[slot] = each
			if place < odd {
				rows[slot]++
			}
			place++
			if place == n {
				place = 0
			}
		}
	}
}
