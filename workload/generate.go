package workload

import (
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
	common := newPrefixPool(0, c.PrefixTokens, c.Prefixes)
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
			class.prefixes = newPrefixPool(1+i, k.PrefixTokens, k.Prefixes)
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
		r.Prefix = pool.draw(class.rng, r.Input)
	}
}

// A prefixPool is a number of shared prefixes of one length.
type prefixPool struct {
	spans []Span // one for each
}

// newPrefixPool takes a number that tells it from other pools.
func newPrefixPool(number, tokens, count int) *prefixPool {
	if tokens == 0 {
		return nil
	}
	p := &prefixPool{make([]Span, max(count, 1))}
	for i := range p.spans {
		p.spans[i] = Span{ID: trace.Mix(uint64(number), uint64(i)), End: tokens}
	}
	return p
}

// draw returns as much of one prefix as a prompt holds.
func (p *prefixPool) draw(rng *rand.Rand, promptTokens int) Prefix {
	i := rng.IntN(len(p.spans))
	return trace.UpTo(p.spans[i:i+1:i+1], promptTokens)
}
