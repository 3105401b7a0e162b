package step

import (
	"math"
	"slices"

	"moesim/internal/gating"
	"moesim/internal/kernel"
	"moesim/skew"
	"moesim/units"
)

// balancedExperts is how many experts' counts are drawn to time a layer under
// uniform routing. The fewer experts a layer has, the more its busiest rank varies.
const balancedExperts = 512

// A balancedLayer times a MoE layer as it would be if every expert were equally
// popular. Chance still makes some rank the last, and that wait is no fault of skew.
type balancedLayer struct {
	placement *skew.Placement
	drawer    *gating.Drawer
	known     [modes]map[int]units.Micros // by point of the fine grid
}

// balancedTime returns the time of one such layer's experts and all-to-all.
func (e *Experts) balancedTime(m mode, tokens int64) units.Micros {
	b, plan, experts := &e.balanced, e.timer.plan, e.timer.model.Experts
	if b.drawer == nil {
		even := slices.Repeat([]float64{1 / float64(experts)}, experts)
		b.drawer, b.placement = gating.NewDrawer(even, e.timer.model.TopK), skew.Linear(1, experts, plan.EP, plan.Slots-experts)
		if plan.Slots > experts && plan.Slots%plan.EP == 0 {
			b.placement = skew.Balance([][]float64{even}, plan.Slots, plan.EP, 1, 1)
		}
		b.known = [modes]map[int]units.Micros{{}, {}}
	}
	point := gridPoint(int(tokens))
	if t, ok := b.known[m][point]; ok {
		return t
	}
	draws, rng, size := min(max(balancedExperts/experts, 2), 16), e.pool.stream(-1, point), int64(gridTokens(point))
	var sum units.Micros
	for range draws {
		b.drawer.Draw(rng, size, e.counts)
		e.scratch.load(b.placement, 0, size, e.counts)
		e.scratch.send(m, b.placement, size, false)
		var slowest rankWork
		for _, w := range e.scratch.ranks {
			slowest.dispatch, slowest.combine = max(slowest.dispatch, w.dispatch), max(slowest.combine, w.combine)
			slowest.experts = max(slowest.experts, w.experts)
		}
		sum += slowest.dispatch + slowest.experts + slowest.combine
	}
	b.known[m][point] = sum / units.Micros(draws)
	return b.known[m][point]
}

// chargeSkew works out what a finished pass takes beyond balanced layers. It is
// negative where skew helps, as it does when fewer experts' weights are read.
func (e *Experts) chargeSkew(p *pass, m mode) {
	if e.timer.plan.EP == 1 { // every GPU has a slice of every expert
		return
	}
	balanced := e.balancedTime(m, p.tokens)
	for i := range p.stages {
		s := &p.stages[i]
		s.skew = s.experts - s.slow + s.links - units.Micros(e.timer.plan.Stages[i].MoE)*balanced
	}
}

// evenExperts returns the average rank's time for one of a batch's parts, under uniform routing. It is a closed form, and draws nothing.
func (t *Timer) evenExperts(tokens, parts int) units.Micros {
	c := t.byRouted.at(units.CeilDiv(tokens, parts))
	if c.Attention == 0 {
		n, share := float64(units.CeilDiv(tokens, parts)), float64(t.model.TopK)/float64(t.model.Experts)
		slots := float64(t.plan.ExpertsPerRank())
		hit, rows := slots*(1-math.Pow(1-share, n)), slots*share*n
		padded := max(hit*kernel.Tile, rows+hit*kernel.Tile/2) // each expert's last tile is half empty
		fewer, fraction := math.Modf(hit)
		c.Attention = units.Micros(1-fraction)*t.expertKernel.Time(int(fewer), rows, padded) + units.Micros(fraction)*t.expertKernel.Time(int(fewer)+1, rows, padded)
	}
	return c.Attention
}
