package step

import (
	"moesim/engine"
	"moesim/internal/gating"
	"moesim/internal/metrics"
	"moesim/skew"
	"moesim/units"
)

// A tokenRouter makes a step's passes by routing every token in every layer.
type tokenRouter struct {
	*Experts
	router *gating.Router

	stepCounts [][]int64 // the last step's, by layer and expert
	passes     []*pass
	choices    []int32 // k for each token of the step
	lastSeen   []int   // for each rank, then each domain: the last token that reached it, from 1
	slotRank   []int
}

// route appends a pass for each part of a step. Part i has every parts-th
// token.
func (x *tokenRouter) route(v *view, m mode, runs []gating.Run, tokens, parts int, out []draw) []draw {
	for len(x.passes) < parts {
		x.passes = append(x.passes, newPass(x.timer, x.layers))
	}
	for part, p := range x.passes[:parts] {
		p.reset(int64(units.CeilDiv(tokens-part, parts)))
		out = append(out, draw{p, 1})
	}
	for stage, s := range x.timer.plan.Stages {
		for layer := s.FirstMoE; layer < s.FirstMoE+s.MoE; layer++ {
			x.choices = x.choices[:0]
			clear(x.stepCounts[layer])
			for _, run := range runs {
				x.choices = x.router.Route(v.epoch, layer, run, x.choices)
			}
			for part, p := range x.passes[:parts] {
				x.count(v.placement, m, layer, part, parts, p.tokens)
				metrics.AddCounts(x.stepCounts[layer], x.counts)
				x.scratch.load(v.placement, layer, p.tokens, x.counts)
				x.scratch.send(m, v.placement, p.tokens, x.timer.dispatch() != engine.ByLP) // count does not know its choices
				p.add(x.scratch, stage, layer, v.slowdown)
			}
		}
	}
	for _, p := range x.passes[:parts] {
		x.chargeSkew(p, m)
	}
	return out
}

// count tallies one part's assignments and, for a backend that merges copies,
// the distinct tokens that reach each rank and domain.
func (x *tokenRouter) count(placement *skew.Placement, m mode, layer, part, parts int, tokens int64) {
	k, reach := x.timer.model.TopK, &x.scratch.reach
	merged := x.timer.allToAll() && !x.timer.exchanges[m].perExpert()
	clear(x.counts)
	if merged {
		x.startReach(placement)
	}
	capacity := x.scratch.capacity(tokens)
	for token := part; token*k < len(x.choices); token += parts {
		for choice, expert := range x.choices[token*k:][:k] {
			x.counts[expert]++
			if !merged || x.counts[expert] > capacity {
				continue
			}
			copies := placement.Copies(layer, int(expert))
			if len(copies) == 0 { // it was on a lost rank
				continue
			}
			rank := x.slotRank[copies[(token*k+choice)%len(copies)]]
			if seen := &x.lastSeen[rank]; *seen <= token {
				*seen = token + 1
				reach.ranks[rank]++
			}
			domain := reach.domainOf(rank)
			if seen := &x.lastSeen[len(reach.ranks)+domain]; *seen <= token {
				*seen = token + 1
				reach.domains[domain]++
			}
		}
	}
}

func (x *tokenRouter) startReach(placement *skew.Placement) {
	reach := &x.scratch.reach
	if x.lastSeen == nil {
		x.lastSeen = make([]int, len(reach.ranks)+len(reach.domains))
		x.slotRank = slotRanks(placement)
	}
	clear(x.lastSeen)
	clear(reach.ranks)
	clear(reach.domains)
}
