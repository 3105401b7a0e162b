package step

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"sync"

	"moesim/internal/gating"
)

// blends is the number of steps from all decode to all prefill, where the two
// phases have different skews.
const blends = 8

// A Pool draws routed samples of logical experts. A sample depends only on
// its key and the seed, never on the GPU or the placement, so runs that are
// compared see the same ones, and can share a pool. It is safe for concurrent use.
type Pool struct {
	popularity *gating.Popularity
	shape      gating.Shape
	seed       uint64

	mu      sync.Mutex
	drawers map[blendKey][]*gating.Drawer // for each layer
	samples map[sampleKey][]uint16        // by layer, then expert
	room    int                           // how many samples it keeps
}

type blendKey struct{ epoch, blend int }

type sampleKey struct {
	blendKey
	point, number int
}

// NewPool returns a pool that keeps about keepBytes of samples for later runs.
func NewPool(popularity *gating.Popularity, shape gating.Shape, seed uint64, keepBytes int) *Pool {
	return &Pool{
		popularity: popularity, shape: shape, seed: seed, room: keepBytes / (2 * len(shape.Layers) * shape.Experts),
		drawers: map[blendKey][]*gating.Drawer{}, samples: map[sampleKey][]uint16{},
	}
}

// Popularity returns the shares that the pool draws from.
func (p *Pool) Popularity() *gating.Popularity { return p.popularity }

// layers returns a drawer for each layer.
func (p *Pool) layers(epoch, blend int) []*gating.Drawer {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := blendKey{epoch, blend}
	if p.drawers[key] == nil {
		if len(p.drawers) > 2*blends { // earlier epochs do not come back
			clear(p.drawers)
		}
		for _, shares := range p.popularity.Shares(epoch, float64(blend)/blends) {
			p.drawers[key] = append(p.drawers[key], gating.NewDrawer(shares, p.shape.TopK))
		}
	}
	return p.drawers[key]
}

// sample fills counts, by layer and expert. It keeps them in 16 bits, if they
// fit and there is room.
func (p *Pool) sample(key sampleKey, counts [][]int64) {
	tokens, experts := int64(gridTokens(key.point)), p.shape.Experts
	p.mu.Lock()
	kept, keep := p.samples[key], len(p.samples) < p.room && tokens <= math.MaxUint16
	p.mu.Unlock()
	if kept != nil {
		for layer, row := range counts {
			convert(row, kept[layer*experts:])
		}
		return
	}
	rng := p.stream(key.epoch, key.blend, key.point, key.number)
	for layer, drawer := range p.layers(key.epoch, key.blend) {
		drawer.Draw(rng, tokens, counts[layer])
	}
	if keep {
		kept = make([]uint16, len(counts)*experts)
		for layer, row := range counts {
			convert(kept[layer*experts:][:experts], row)
		}
		p.mu.Lock()
		p.samples[key] = kept
		p.mu.Unlock()
	}
}

func convert[To, From int64 | uint16](to []To, from []From) {
	for i, n := range from[:len(to)] {
		to[i] = To(n)
	}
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
