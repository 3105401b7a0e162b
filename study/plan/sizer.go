package plan

import (
	"cmp"
	"math"
	"slices"

	"moesim/internal/layout"
	"moesim/sim"
)

const (
	// pooledReplicas is the most replicas that a side has when no rate is given.
	// Sharing a queue among more gains next to nothing, so larger fleets are copies.
	pooledReplicas = 8
	// mixedPrefills is how many of the cheapest prefill replicas are also paired with decode replicas on other GPUs.
	mixedPrefills = 4
)

// affords reports whether a design keeps within the limits on GPUs and power.
func (r *Request) affords(d *design) bool {
	own, other := d.bought()
	return own+other <= r.MaxGPUs && (r.MaxKW == 0 || d.kilowatts() <= r.MaxKW)
}

// A sizer builds deployments from a search's replicas, whose rates it takes as given.
type sizer struct {
	*search
	rateOf func(*bracket) float64
}

// A sizing is all that decides a design's replicas. Few change from one round of a search to the next.
type sizing struct {
	serve, prefill                 *bracket
	serveRate, prefillRate, demand float64
}

// A priced is a design, with what it is ranked by.
type priced struct {
	design
	cost, room float64
	intricacy  int
}

// designs returns each aggregated bracket, and the pairs of the fastest prefill and decode brackets of each
// size, with and without a pipeline, cheapest first. Of equals, the simplest wins, and then the highest ceiling.
func (s sizer) designs() []design {
	var all []*priced
	add := func(serve, prefill *bracket) {
		key := sizing{serve: serve, prefill: prefill, serveRate: s.rateOf(serve), demand: s.demand}
		if prefill != nil {
			key.prefillRate = s.rateOf(prefill)
		}
		known, ok := s.sizes[key]
		if !ok {
			d, affordable := s.sized(design{serve: group{bracket: serve}, prefill: group{bracket: prefill}, caching: s.caching, spares: s.Spares})
			if affordable && (prefill == nil || s.pairs(serve, prefill)) {
				known = &priced{d, d.cost(), d.capacity(ceilingOf), d.intricacy()}
			}
			s.sizes[key] = known
		}
		if known != nil {
			all = append(all, known)
		}
	}
	for _, e := range s.brackets {
		if e.role == sim.Aggregated && s.rateOf(e) > 0 {
			add(e, nil)
		}
	}
	prefills := s.fastest(sim.Prefill)
	for _, decode := range s.fastest(sim.Decode) {
		for place, prefill := range prefills {
			if place < mixedPrefills || prefill.platform == decode.platform {
				add(decode, prefill)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b *priced) int {
		return cmp.Or(cmp.Compare(a.cost, b.cost), a.intricacy-b.intricacy, cmp.Compare(b.room, a.room))
	})
	designs := make([]design, len(all))
	for i := range all {
		designs[i] = all[i].design
	}
	return designs
}

// fastest returns a role's fastest brackets of each platform and size, with and without a pipeline, cheapest first.
func (s sizer) fastest(role sim.Role) (fastest []*bracket) {
	type class struct {
		*platform
		gpus      int
		pipelined bool
	}
	index := map[class]int{}
	for _, e := range s.brackets {
		if e.role != role || s.rateOf(e) == 0 {
			continue
		}
		key := class{e.platform, e.gpus, e.layout.PP > 1}
		if i, known := index[key]; !known {
			index[key], fastest = len(fastest), append(fastest, e)
		} else if s.rateOf(e) > s.rateOf(fastest[i]) {
			fastest[i] = e
		}
	}
	cost := func(e *bracket) float64 { return float64(e.gpus) * e.price / s.rateOf(e) }
	slices.SortStableFunc(fastest, func(a, b *bracket) int { return cmp.Compare(cost(a), cost(b)) })
	return fastest
}

// pairs is [replicaSpec.pairsWith], asked once for each pair.
func (s *search) pairs(decode, prefill *bracket) bool {
	key := [2]*bracket{decode, prefill}
	ok, known := s.paired[key]
	if !known {
		ok = decode.pairsWith(prefill.replicaSpec)
		s.paired[key] = ok
	}
	return ok
}

// sized chooses a design's replicas, and reports whether it can then be afforded.
func (s sizer) sized(d design) (design, bool) {
	if s.demand == 0 {
		d = s.matched(d)
		return d, d.rate > 0
	}
	for _, g := range d.groups() {
		g.replicas = int(min(math.Ceil(s.demand/s.rateOf(g.bracket)), layout.MaxGPUs+1))
	}
	if !s.affords(&d) {
		return d, false
	}
	d.fill(s.rateOf)
	d.rate = s.demand
	return d, true
}

// matched gives a design the replicas that waste least of either side, and of its nodes. Its rate is 0 if none can be afforded.
func (s sizer) matched(d design) (best design) {
	try := func(d design, gain float64) {
		if !s.affords(&d) {
			return
		}
		d.fill(s.rateOf)
		d.rate = d.capacity(s.rateOf)
		if best.rate == 0 || d.cost()*gain < best.cost() {
			best = d
		}
	}
	for d.serve.replicas = 1; d.serve.replicas <= pooledReplicas; d.serve.replicas++ {
		if d.prefill.bracket == nil {
			try(d, 1/noticeable) // more replicas share a queue
			continue
		}
		needed := float64(d.serve.replicas) * s.rateOf(d.serve.bracket) / s.rateOf(d.prefill.bracket)
		most := min(needed, pooledReplicas, float64((s.MaxGPUs-d.serve.replicas*d.serve.gpus)/d.prefill.gpus))
		for d.prefill.replicas = max(int(most), 1); d.prefill.replicas < max(int(most), 1)+2; d.prefill.replicas++ {
			try(d, noticeable)
		}
	}
	return best
}
