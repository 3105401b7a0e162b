package step

import (
	"math/bits"
	"math/rand/v2"

	"moesim/skew"
	"moesim/units"
)

const (
	// blends is the number of steps from all decode to all prefill, where the
	// two phases have different skews.
	blends = 8
	// maxSamples bounds the passes at one point of the grid.
	maxSamples = 24
	// sampleCost weighs drawing against reuse: a point that n steps have used
	// has about sqrt(n * sampleCost / experts in all layers) samples.
	sampleCost = 1000
)

// A Pool draws routed samples of logical experts. A sample depends only on
// its key and the seed, never on the GPU or the placement, so runs that are
// compared see the same ones.
type Pool struct {
	popularity *skew.Popularity
	topK       int
	seed       uint64

	epoch   int
	drawers [blends + 1][]*skew.Drawer // of this epoch, for each layer
}

// NewPool returns a pool for one run.
func NewPool(popularity *skew.Popularity, topK int, seed uint64) *Pool {
	return &Pool{popularity: popularity, topK: topK, seed: seed}
}

// layers returns a drawer for each layer.
func (p *Pool) layers(epoch, blend int) []*skew.Drawer {
	if epoch != p.epoch {
		p.epoch, p.drawers = epoch, [blends + 1][]*skew.Drawer{}
	}
	if p.drawers[blend] == nil {
		for _, shares := range p.popularity.Shares(epoch, float64(blend)/blends) {
			p.drawers[blend] = append(p.drawers[blend], skew.NewDrawer(shares, p.topK))
		}
	}
	return p.drawers[blend]
}

// stream returns the random numbers that belong to a key.
func (p *Pool) stream(key ...int) *rand.Rand {
	const prime = 0x9e3779b97f4a7c15
	var hash uint64
	for _, part := range key {
		hash = bits.RotateLeft64((hash+uint64(part)+1)*prime, 29)
	}
	return rand.New(rand.NewPCG(p.seed, hash))
}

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
	rng, drawers := v.pool.stream(v.epoch, blend, at, number), v.pool.layers(v.epoch, blend)
	for stage, s := range v.timer.plan.Stages {
		for layer := s.FirstMoE; layer < s.FirstMoE+s.MoE; layer++ {
			drawers[layer].Draw(rng, p.tokens, v.counts)
			v.scratch.load(v.placement, layer, p.tokens, v.counts)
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
