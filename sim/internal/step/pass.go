package step

import (
	"moesim/internal/collective"
	"moesim/units"
)

// A pass is one routed batch, taken through all MoE layers and summed. It is
// all that a step needs to know of its routing.
type pass struct {
	id     int // among the passes of a view
	tokens int64
	stages []stageLoad
	ranks  []rankLoad     // for each stage and EP rank
	waits  []units.Micros // for each layer, how far the slowest rank is behind the average

	imbalance float64 // the sum over layers of the rank loads' max/mean
	dropped   int64
}

// stageLoad is the path through one stage's MoE layers.
type stageLoad struct {
	experts      units.Micros // the slowest rank's, in each layer
	links        units.Micros // the slowest dispatch and combine
	slow         units.Micros // how much of the experts' time slow GPUs add
	skew         units.Micros // how much of the rest is beyond that of uniform routing
	computeBound units.Micros
	sent         collective.Traffic // by the average rank
}

func (s *stageLoad) add(o *stageLoad, weight float64) {
	w := units.Micros(weight)
	s.experts += w * o.experts
	s.links += w * o.links
	s.slow += w * o.slow
	s.skew += w * o.skew
	s.computeBound += w * o.computeBound
	s.sent.Copies += weight * o.sent.Copies
	s.sent.Remote += weight * o.sent.Remote
}

// scaleExperts makes the experts take so many times longer.
func (s *stageLoad) scaleExperts(factor float64) {
	if factor == 1 {
		return
	}
	by, before := units.Micros(factor), s.experts-s.slow+s.links
	s.experts, s.slow, s.computeBound = by*s.experts, by*s.slow, by*s.computeBound
	s.skew *= (s.experts - s.slow + s.links) / before
}

// rankLoad is one EP rank's own part.
type rankLoad struct {
	experts, links units.Micros
	last           float64 // layers in which it finished last, with ties split
}

func newPass(t *Timer, layers int) *pass {
	return &pass{
		stages: make([]stageLoad, t.plan.PP),
		ranks:  make([]rankLoad, t.plan.PP*t.plan.EP),
		waits:  make([]units.Micros, layers),
	}
}

func (p *pass) reset(tokens int64) {
	clear(p.stages)
	clear(p.ranks)
	p.tokens, p.imbalance, p.dropped = tokens, 0, 0
}

// add takes in the layer that e holds. slowdown is by stage and EP rank.
func (p *pass) add(e *expertLayer, stage, layer int, slowdown []units.Micros) {
	n := len(e.ranks)
	ranks, slowdown := p.ranks[stage*n:][:n], slowdown[stage*n:][:n]
	var slowest, healthy, dispatch, combine, sum units.Micros
	var rows, mostRows int64
	straggler, ties := 0, 0
	for r := range e.ranks {
		w := &e.ranks[r]
		ranks[r].experts += w.experts
		ranks[r].links += w.dispatch + w.combine
		switch t := w.experts * slowdown[r]; {
		case t > slowest:
			slowest, straggler, ties = t, r, 1
		case t == slowest:
			ties++
		}
		sum += w.experts + w.dispatch + w.combine
		healthy = max(healthy, w.experts)
		dispatch, combine = max(dispatch, w.dispatch), max(combine, w.combine)
		load := w.rows
		if e.profile.Waterfill { // shared rows then even the ranks out
			load += w.shared
		}
		rows, mostRows = rows+load, max(mostRows, load)
	}
	for r := straggler; r < n; r++ {
		if e.ranks[r].experts*slowdown[r] == slowest {
			ranks[r].last += 1 / float64(ties)
		}
	}
	load := stageLoad{experts: slowest, links: dispatch + combine, slow: slowest - healthy, sent: e.sent}
	if w := &e.ranks[straggler]; e.expertKernel.ComputeBound(w.hit, w.paddedRows) {
		load.computeBound = healthy
	}
	p.stages[stage].add(&load, 1)
	p.waits[layer] = max(0, healthy+load.links-sum/units.Micros(n))
	p.imbalance += float64(mostRows) * float64(n) / float64(max(rows, 1))
	p.dropped += e.dropped
}
