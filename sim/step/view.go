package step

import (
	"math/bits"

	"moesim/skew"
	"moesim/units"
)

const (
	// maxSamples bounds the passes at one point of the grid.
	maxSamples = 24
	// sampleCost weighs drawing against reuse: a point that n steps have used
	// has about sqrt(n * sampleCost / experts in all layers) samples.
	sampleCost = 1000
)

// gridTokens returns the batch size of a grid point: each of 0 to 8, then four
// to an octave (10, 12, 14, 16, 20, ...).
func gridTokens(point int) int {
	if point < 8 {
		return point
	}
	return (4 + point%4) << (point/4 - 1)
}

// gridPoint returns the last point at or below a batch size.
func gridPoint(tokens int) int {
	if tokens < 8 {
		return tokens
	}
	octave := bits.Len(uint(tokens)) - 3
	return 4*octave + tokens>>octave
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
}

type point struct {
	samples []*pass
	uses    int
}

// pick returns the next of a grid point's samples. Points that are used more get more.
func (v *view) pick(m mode, blend, at int) *pass {
	points := &v.points[m][blend]
	if at >= len(*points) {
		*points = append(*points, make([]point, at+1-len(*points))...)
	}
	p := &(*points)[at]
	p.uses++
	if n := len(p.samples); n < maxSamples && n*n*v.layers*v.timer.model.Experts < p.uses*sampleCost {
		p.samples = append(p.samples, v.sample(m, blend, at, n))
		return p.samples[n]
	}
	return p.samples[p.uses%len(p.samples)]
}

func (v *view) sample(m mode, blend, at, number int) *pass {
	p := newPass(v.timer, v.layers)
	p.id, p.tokens = len(v.passes), int64(gridTokens(at))
	v.passes = append(v.passes, p)
	counts := v.pool.sample(sampleKey{blendKey{v.epoch, blend}, at, number}, v.drawn)
	for stage, s := range v.timer.plan.Stages {
		for layer := s.FirstMoE; layer < s.FirstMoE+s.MoE; layer++ {
			v.scratch.load(v.placement, layer, p.tokens, counts[layer])
			v.scratch.send(m, v.placement, p.tokens, false)
			p.add(v.scratch, stage, layer, v.slowdown)
		}
	}
	return p
}

// A draw is a pass and how many times a step runs it.
type draw struct {
	*pass
	weight float64
}

// draws appends the two samples that a batch lies between. The batch runs in
// equal parts, one after another.
func (v *view) draws(m mode, blend, tokens, parts int, out []draw) []draw {
	at := gridPoint(max(tokens/parts, 1))
	low, high := gridTokens(at), gridTokens(at+1)
	above := max(0, float64(tokens-low*parts)/float64(high-low))
	out = append(out, draw{v.pick(m, blend, at), float64(parts) - above})
	if above > 0 {
		out = append(out, draw{v.pick(m, blend, at+1), above})
	}
	return out
}
