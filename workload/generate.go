package workload

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strconv"

	"moesim/internal/trace"
)

// randomStream returns the named stream of a seed. Each kind of draw has its
// own, so that changing one setting leaves the other draws alone.
func randomStream(seed uint64, name string) rand.Source {
	h := fnv.New64a()
	h.Write([]byte("workload/" + name))
	return rand.NewPCG(seed, h.Sum64())
}

// A generator draws the content of requests.
type generator struct {
	classes    []classGenerator
	cumulative []float64 // the sums of shares that part one class from the next
	rng        *rand.Rand
}

type classGenerator struct {
	input, output sampler
	priority      int
	prefixes      *prefixPool // nil if there are none
	rng           *rand.Rand  // picks the prefix
}

func newGenerator(c Config, seed uint64) *generator {
	g := &generator{rng: rand.New(randomStream(seed, "classes"))}
	common := newPrefixPool("common", c.PrefixTokens, c.Prefixes)
	var share float64
	for i, k := range c.classes() {
		name := "class" + strconv.Itoa(i)
		class := classGenerator{
			input:    k.Input.sampler(randomStream(seed, name+"/input")),
			output:   k.Output.sampler(randomStream(seed, name+"/output")),
			prefixes: common,
			priority: k.Priority,
			rng:      rand.New(randomStream(seed, name+"/prefix")),
		}
		if k.PrefixTokens > 0 {
			class.prefixes = newPrefixPool(name, k.PrefixTokens, k.Prefixes)
		}
		if i > 0 {
			g.cumulative = append(g.cumulative, share)
		}
		g.classes, share = append(g.classes, class), share+k.Share
	}
	return g
}

func (g *generator) next(r *Request) {
	*r = Request{}
	if len(g.classes) > 1 {
		r.Class, _ = slices.BinarySearch(g.cumulative, g.rng.Float64())
	}
	class := &g.classes[r.Class]
	r.Input, r.Output = class.input.draw(), class.output.draw()
	r.Priority = class.priority
	if pool := class.prefixes; pool != nil {
		r.Prefix = pool.prefix(class.rng.IntN(pool.count), r.Input)
	}
}

// A prefixPool holds the hashes of shared prefixes of one length.
type prefixPool struct {
	count         int
	segments      int // in each prefix
	segmentTokens int
	hashes        []uint64
}

func newPrefixPool(name string, tokens, count int) *prefixPool {
	if tokens == 0 {
		return nil
	}
	p := &prefixPool{count: max(count, 1), segments: segmentsOf(tokens)}
	p.segmentTokens = tokens / p.segments
	p.hashes = make([]uint64, 0, p.count*p.segments)
	for i := range p.count {
		id := fmt.Sprintf("%s/%d", name, i)
		chain := uint64(p.segmentTokens)
		for range p.segments {
			chain = trace.Chain(chain, id)
			p.hashes = append(p.hashes, chain)
		}
	}
	return p
}

// segmentsOf cuts a prefix into enough segments for a cache to evict part of
// it, and few enough to look up quickly. It picks the count that leaves the
// fewest tokens over, which is at most 7.
func segmentsOf(tokens int) int {
	const fewest, most, blockTokens = 8, 32, 16
	best := min(most, max(1, tokens/blockTokens))
	for n, least := best-1, min(fewest, (best+1)/2); n >= least; n-- {
		if tokens%n < tokens%best {
			best = n
		}
	}
	return best
}

// prefix returns as much of prefix i as a prompt holds.
func (p *prefixPool) prefix(i, promptTokens int) Prefix {
	return evenSpans(p.hashes[i*p.segments:][:p.segments], p.segmentTokens).upTo(promptTokens)
}
