package gating

import "math"

// A Run is consecutive tokens of one request within a batch.
type Run struct {
	Request  int64
	Position int // of the first token within the request
	Tokens   int
	Prefill  bool
}

// A Router picks each token's experts. It is not safe for concurrent use.
type Router struct {
	popularity *Popularity
	seed       uint64
	rng        stream
	gate       *gate // nil unless routing from scores

	// A request has this many favourite sets of experts in each layer, each routed
	// like any token, and a token takes one of them with probability reuse. The
	// shares stay as they are, and two tokens coincide with probability
	// reuse^2 / favourites, which is the correlation.
	favourites uint64
	reuse      float64

	layers [][2]routedLayer // decode, then prefill
}

// A routedLayer is what routing needs of a layer in the epoch last asked for.
type routedLayer struct {
	ready   bool
	epoch   int
	sampler *sampler
	odds    []float64 // instead, when routing from scores
}

// NewRouter returns a router whose choices follow from the seed and the order of the calls.
func (p *Popularity) NewRouter(seed uint64) *Router {
	r := &Router{popularity: p, seed: seed, rng: newStream(seed), layers: make([][2]routedLayer, len(p.shape.Layers))}
	if p.config.Routing == "scores" {
		r.gate, _ = newGate(p.shape) // New has checked it
	}
	if c := p.config.Correlation; c > 0 {
		r.favourites = uint64(min(1/c, 1<<32))
		r.reuse = math.Sqrt(c * float64(r.favourites))
	}
	return r
}

// Route appends k distinct experts to out for each token of a run.
func (r *Router) Route(epoch, layer int, run Run, out []int32) []int32 {
	if r.popularity.replays() {
		return r.replay(layer, run, out)
	}
	l := r.layer(epoch, layer, run.Prefill && r.popularity.Phased())
	for range run.Tokens {
		rng := &r.rng
		if r.reuse > 0 && rng.uniform() < r.reuse {
			favourite := newStream(r.seed, uint64(run.Request), uint64(layer), rng.Uint64()%r.favourites)
			rng = &favourite
		}
		if r.gate != nil {
			out = r.gate.pickSynthetic(rng, l.odds, out)
		} else {
			out = l.sampler.pick(rng, out)
		}
	}
	return out
}

func (r *Router) layer(epoch, layer int, prefill bool) *routedLayer {
	l := &r.layers[layer][0]
	if prefill {
		l = &r.layers[layer][1]
	}
	if l.ready && l.epoch == epoch {
		return l
	}
	*l = routedLayer{ready: true, epoch: epoch}
	shares, topK := r.popularity.layerShares(epoch, layer, prefill), r.popularity.shape.TopK
	if r.gate == nil {
		l.sampler = newSampler(newDesign(shares, topK))
		return l
	}
	l.odds = make([]float64, len(shares))
	for e, share := range shares {
		chance := share * float64(topK)
		l.odds[e] = chance / max(1-chance, 1e-9)
	}
	return l
}

// replay starts each request at a place of its own in the log, the same in every
// layer, and reads on from there, wrapping round at the end.
func (r *Router) replay(layer int, run Run, out []int32) []int32 {
	tuples, topK := r.popularity.skewOf(layer, run.Prefill).tuples, r.popularity.shape.TopK
	logged := len(tuples) / topK
	start := int(uint64(newStream(r.seed, uint64(run.Request))) % uint64(logged))
	for i := range run.Tokens {
		token := (start + run.Position + i) % logged
		out = append(out, tuples[token*topK:][:topK]...)
	}
	return out
}
