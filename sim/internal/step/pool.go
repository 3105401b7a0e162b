package step

import (
	"iter"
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
	drawers map[blendKey]gating.Layers
	samples map[sampleKey][]uint16 // by layer, before they are dealt
	room    int                    // how many samples it keeps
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
		drawers: map[blendKey]gating.Layers{}, samples: map[sampleKey][]uint16{},
	}
}

// Popularity returns the shares that the pool draws from.
func (p *Pool) Popularity() *gating.Popularity { return p.popularity }

// layers returns a drawer for each layer.
func (p *Pool) layers(epoch, blend int) gating.Layers {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := blendKey{epoch, blend}
	if p.drawers[key] == nil {
		if len(p.drawers) > 2*blends { // earlier epochs do not come back
			clear(p.drawers)
		}
		p.drawers[key] = p.popularity.Layers(epoch, float64(blend)/blends)
	}
	return p.drawers[key]
}

// sample yields the counts, by expert, of the layers at multiples of a stride. It keeps all layers' in 16 bits, if they fit and there is room.
func (p *Pool) sample(key sampleKey, stride int, scratch *drawScratch) iter.Seq2[int, []int64] {
	layers := p.layers(key.epoch, key.blend)
	if !p.popularity.Mixes(float64(key.blend) / blends) { // epochs take turns with the same few samples
		key.epoch, key.number = 0, (key.number+key.epoch)%maxSamples
	}
	tokens, rng := int64(gridTokens(key.point)), p.stream(key.epoch, key.blend, key.point, key.number)
	p.mu.Lock()
	kept, keep := p.samples[key], len(p.samples) < p.room && tokens <= math.MaxUint16
	p.mu.Unlock()
	if kept == nil && !keep {
		return scratch.draw(layers, rng, tokens, stride)
	}
	if kept == nil {
		kept = make([]uint16, 0, len(layers)*p.shape.Experts)
		for _, drawn := range layers.Draws(rng, tokens, scratch.drawn) {
			for _, n := range drawn {
				kept = append(kept, uint16(n))
			}
		}
		p.mu.Lock()
		p.samples[key] = kept
		p.mu.Unlock()
	}
	return func(yield func(int, []int64) bool) {
		for layer := 0; layer < len(layers); layer += stride {
			gating.Deal(layers[layer], kept[layer*p.shape.Experts:], scratch.counts)
			if !yield(layer, scratch.counts) {
				return
			}
		}
	}
}

// drawScratch holds one layer's counts, as they are drawn and by expert.
type drawScratch struct{ drawn, counts []int64 }

// draw is [Pool.sample] for a new batch.
func (s *drawScratch) draw(layers gating.Layers, rng *rand.Rand, tokens int64, stride int) iter.Seq2[int, []int64] {
	return func(yield func(int, []int64) bool) {
		for layer, drawn := range layers.Draws(rng, tokens, s.drawn) {
			if layer%stride != 0 {
				continue
			}
			gating.Deal(layers[layer], drawn, s.counts)
			if !yield(layer, s.counts) {
				return
			}
		}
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
