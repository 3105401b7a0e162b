package step

import (
	"math/bits"

	"moesim/skew"
	"moesim/units"
)

const (
	// A point of the grid has at most maxSamples passes, and no more once they
	// hold enoughLayers, since a pass already averages over its layers.
	maxSamples   = 24
	enoughLayers = 320
	// sampleCost weighs drawing against reuse: a point that n steps have used
	// has about sqrt(n * sampleCost / experts in all layers) samples.
	sampleCost = 1000
)

// The coarse grid has each batch size to 8, then four to an octave (10, 12, 14,
// 16, 20, ...). Tiles and capacities make time a staircase, so interpolating on
// it errs by a few percent either way. That averages out unless a run dwells on
// one size, so a span that many steps fall in is cut into eight.
const (
	coarseBits = 2 // a point's size has this many bits after its first
	fineBits   = 5
	dwellSteps = 8 // a span needs this many steps, and
	dwellShare = 4 // one in this many of all
)

// gridTokens returns the batch size of a point of the fine grid.
func gridTokens(point int) int {
	shift := max(point>>fineBits-1, 0)
	return (point - shift<<fineBits) << shift
}

// gridPoint returns the last point of the fine grid at or below a batch size.
func gridPoint(tokens int) int {
	shift := max(bits.Len(uint(tokens))-1-fineBits, 0)
	return shift<<fineBits + tokens>>shift
}

// span returns the neighbouring sizes of a grid that a batch size lies between.
func span(tokens, gridBits int) (low, high int) {
	width := 1 << max(bits.Len(uint(tokens))-1-gridBits, 0)
	low = tokens &^ (width - 1)
	return low, low + width
}

// A view is the pool as one placement sees it in one epoch: samples turned
// into passes, on demand. Replicas that are alike share one.
type view struct {
	*Experts
	epoch     int
	placement *skew.Placement
	slowdown  []units.Micros // for each stage and EP rank
	laggards  []float64      // likewise: how many of its slices are that slow

	points [modes][blends + 1][]point
	passes []*pass
	steps  int
}

type point struct {
	samples []*pass
	uses    int // by steps
	turn    int // the sample last picked
	steps   int // that fell in the coarse span that starts here
}

func (v *view) point(m mode, blend, at int) *point {
	points := &v.points[m][blend]
	if at >= len(*points) {
		*points = append(*points, make([]point, at+1-len(*points))...)
	}
	return &(*points)[at]
}

// pick returns the next of a grid point's samples. Points that are used more get more.
func (v *view) pick(m mode, blend, at, steps int) *pass {
	p := v.point(m, blend, at)
	p.uses += steps
	if n := len(p.samples); n < maxSamples && n*v.layers < enoughLayers && n*n*v.layers*v.timer.model.Experts < p.uses*sampleCost {
		p.samples = append(p.samples, v.sample(m, blend, at, n))
		return p.samples[n]
	}
	p.turn++
	if p.turn == len(p.samples) {
		p.turn = 0
	}
	return p.samples[p.turn]
}

func (v *view) sample(m mode, blend, at, number int) (p *pass) {
	key := passKey{sampleKey{blendKey{v.epoch, blend}, at, number}, m, v.stride}
	if v == v.common && v.epoch == 0 && v.kept != nil {
		p = v.kept.get(key, func() *pass { return v.cost(key) })
	} else {
		p = v.cost(key)
	}
	v.Sampled += int64(v.layers * v.timer.model.Experts)
	p.id, v.passes = len(v.passes), append(v.passes, p)
	return p
}

// cost takes one of the pool's samples through the layers.
func (v *view) cost(key passKey) *pass {
	p, m := newPass(v.timer, v.layers), key.mode
	p.tokens = int64(gridTokens(key.point))
	stage, stages := 0, v.timer.plan.Stages
	for timed, counts := range v.pool.sample(key.sampleKey, v.stride, &v.drawScratch) {
		v.scratch.load(v.placement, timed, p.tokens, counts)
		v.scratch.send(m, v.placement, p.tokens, false)
		for layer := timed; layer < min(timed+v.stride, v.layers); layer++ {
			for layer >= stages[stage].FirstMoE+stages[stage].MoE {
				stage++
			}
			p.add(v.scratch, stage, layer, v.slowdown)
		}
	}
	v.chargeSkew(p, m)
	return p
}

// A draw is a pass and how many times a step runs it.
type draw struct {
	*pass
	weight float64
}

// draws appends the two samples that a batch lies between. The batch runs in
// equal parts, one after another, and in so many steps.
func (v *view) draws(m mode, blend, tokens, parts, steps int, out []draw) []draw {
	size := max(tokens/parts, 1)
	low, high := span(size, coarseBits)
	coarse := v.point(m, blend, gridPoint(low))
	coarse.steps += steps
	v.steps += steps
	if coarse.steps >= max(dwellSteps, v.steps/dwellShare) {
		low, high = span(size, fineBits)
	}
	above := max(0, float64(tokens-low*parts)/float64(high-low))
	out = append(out, draw{v.pick(m, blend, gridPoint(low), steps), float64(parts) - above})
	if above > 0 {
		out = append(out, draw{v.pick(m, blend, gridPoint(high), steps), above})
	}
	return out
}
