package gating

import (
	"cmp"
	"math"
	"slices"

	"moesim/skew"
)

const (
	// A [Leveler] stops when a sweep moves no copy's load by this share of a rank's mean load.
	settledShare = 2e-4
	maxSweeps    = 200
)

// A Leveler divides each expert's rows among its copies so that the busiest rank has
// as few as it can, which is the linear programme that LPLB solves. The zero value is ready.
//
// It pours one expert after another onto the lightest of the ranks that hold it, until none
// moves. That minimises the sum of the loads' squares, whose optimum also has the least maximum.
type Leveler struct {
	loads  []float64 // of each rank
	copies []levelCopy
	starts []int // in copies, of each expert that several ranks hold
	floors []float64
}

// A levelCopy is the first slot in which a rank holds an expert.
type levelCopy struct {
	slot, rank int
	rows       float64
}

// Level changes rows, which has some division of each expert's count among its slots. slotRank has each slot's rank.
func (l *Leveler) Level(p *skew.Placement, layer int, counts, rows []int64, slotRank []int) {
	total := l.start(p, layer, counts, rows, slotRank)
	for sweep, moved := 0, math.Inf(1); sweep < maxSweeps && moved > settledShare*total/float64(p.Ranks); sweep++ {
		moved = 0
		for i := 1; i < len(l.starts); i++ {
			moved = max(moved, l.pour(l.copies[l.starts[i-1]:l.starts[i]]))
		}
	}
	for i := 1; i < len(l.starts); i++ {
		copies := l.copies[l.starts[i-1]:l.starts[i]]
		l.round(copies, counts[p.Slots[layer][copies[0].slot]], rows)
	}
}

// start takes the rows of the experts that have copies out of rows, and returns all ranks' load.
func (l *Leveler) start(p *skew.Placement, layer int, counts, rows []int64, slotRank []int) (total float64) {
	l.loads, l.copies, l.starts = slices.Grow(l.loads[:0], p.Ranks)[:p.Ranks], l.copies[:0], append(l.starts[:0], 0)
	clear(l.loads)
	for slot, n := range rows[:len(slotRank)] {
		l.loads[slotRank[slot]] += float64(n)
		total += float64(n)
	}
	for expert, count := range counts {
		slots := p.Copies(layer, expert)
		if len(slots) < 2 || count == 0 {
			continue
		}
		for i, slot := range slots {
			if i == 0 || slotRank[slot] != slotRank[slots[i-1]] {
				l.copies = append(l.copies, levelCopy{slot: int(slot), rank: slotRank[slot]})
			}
			l.copies[len(l.copies)-1].rows += float64(rows[slot])
			rows[slot] = 0
		}
		l.starts = append(l.starts, len(l.copies))
	}
	return total
}

// pour divides one expert afresh, and returns the most that a copy's rows changed.
func (l *Leveler) pour(copies []levelCopy) (moved float64) {
	var count float64
	l.floors = l.floors[:0]
	for _, c := range copies {
		count, l.floors = count+c.rows, append(l.floors, l.loads[c.rank]-c.rows)
	}
	level := WaterLevel(l.floors, count)
	for i, floor := range l.floors {
		c, rows := &copies[i], max(level-floor, 0)
		moved = max(moved, math.Abs(rows-c.rows))
		c.rows, l.loads[c.rank] = rows, floor+rows
	}
	return moved
}

// round gives each copy its whole rows, and the rest one by one to the lightest rank.
func (l *Leveler) round(copies []levelCopy, count int64, rows []int64) {
	for _, c := range copies {
		rows[c.slot] = min(int64(c.rows), count)
		count -= rows[c.slot]
		l.loads[c.rank] -= c.rows - float64(rows[c.slot])
	}
	for ; count > 0; count-- {
		lightest := slices.MinFunc(copies, func(a, b levelCopy) int { return cmp.Compare(l.loads[a.rank], l.loads[b.rank]) })
		rows[lightest.slot]++
		l.loads[lightest.rank]++
	}
}

// WaterLevel returns the level to which an amount fills some floors, the lowest first.
func WaterLevel(floors []float64, amount float64) float64 {
	for level := math.Inf(1); ; {
		sum, under := amount, 0
		for _, floor := range floors {
			if floor <= level {
				sum, under = sum+floor, under+1
			}
		}
		lower := sum / float64(under)
		if !(lower < level) {
			return level
		}
		level = lower
	}
}
