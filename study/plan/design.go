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
	// noticeable is the gain for which a larger or more intricate deployment is preferred.
	noticeable = 1.01
)

// A Kind is a family of deployments.
type Kind string

// The kinds.
const (
	TPHeavy       Kind = "tp"    // every GPU of a stage works on one batch
	DPWithEP      Kind = "dp+ep" // attention DP, and experts spread over the ranks
	DPSliced      Kind = "dp"    // attention DP, and every expert sliced
	Disaggregated Kind = "disaggregated"
)

func kindOf(l layout.Layout) Kind {
	switch {
	case l.DP == 1:
		return TPHeavy
	case l.EP > 1:
		return DPWithEP
	default:
		return DPSliced
	}
}

// A group is the replicas of one side.
type group struct {
	*bracket
	replicas int
}

func (g group) layout() layout.Layout {
	l := g.side.Layout
	l.Replicas = g.replicas
	return l
}

// A design is a deployment. Its prefill side is empty unless it is disaggregated.
type design struct {
	serve, prefill group
	rate           float64 // requests a second that it is meant to carry
	farBehind      bool    // short runs put it too far behind the best to win
}

func (d *design) groups() []*group {
	if d.prefill.bracket == nil {
		return []*group{&d.serve}
	}
	return []*group{&d.serve, &d.prefill}
}

func (d *design) gpus() int {
	n := d.serve.replicas * d.serve.gpus()
	if d.prefill.bracket != nil {
		n += d.prefill.replicas * d.prefill.gpus()
	}
	return n
}

func (d *design) kind() Kind {
	if d.prefill.bracket != nil {
		return Disaggregated
	}
	return kindOf(d.serve.side.Layout)
}

func (d *design) pipelined() bool {
	return slices.ContainsFunc(d.groups(), func(g *group) bool { return g.side.Layout.PP > 1 })
}

func (d *design) hourly() float64 { return float64(d.gpus()) * d.serve.price }

// cost is what a request a second costs an hour.
func (d *design) cost() float64 { return d.hourly() / d.rate }

// capacity returns the rate of the slower side.
func (d *design) capacity(rateOf func(*bracket) float64) float64 {
	rate := float64(d.serve.replicas) * rateOf(d.serve.bracket)
	if d.prefill.bracket != nil {
		rate = min(rate, float64(d.prefill.replicas)*rateOf(d.prefill.bracket))
	}
	return rate
}

// A sizer builds deployments from replicas whose rates it takes as given.
type sizer struct {
	demand  float64 // 0 to carry as much as can be
	maxGPUs int
	rateOf  func(*bracket) float64
}

// designs returns each aggregated bracket, and the pairs of the fastest prefill and
// decode brackets of each size, with and without a pipeline, cheapest first. Of equals, more room to spare wins.
func (c sizer) designs(brackets []*bracket) (designs []design) {
	type class struct {
		*gpuType
		role      sim.Role
		gpus      int
		pipelined bool
	}
	var fastest []*bracket
	index := map[class]int{}
	for _, e := range brackets {
		key := class{e.gpuType, e.role, e.gpus(), e.side.Layout.PP > 1}
		i, known := index[key]
		switch {
		case c.rateOf(e) == 0:
		case e.role == sim.Aggregated:
			designs = c.appendSized(designs, design{serve: group{bracket: e}})
		case !known:
			index[key], fastest = len(fastest), append(fastest, e)
		case c.rateOf(e) > c.rateOf(fastest[i]):
			fastest[i] = e
		}
	}
	for _, decode := range fastest {
		for _, prefill := range fastest {
			if decode.role == sim.Decode && prefill.role == sim.Prefill && decode.pairsWith(prefill.replicaSpec) {
				designs = c.appendSized(designs, design{serve: group{bracket: decode}, prefill: group{bracket: prefill}})
			}
		}
	}
	slices.SortStableFunc(designs, func(a, b design) int {
		return cmp.Or(cmp.Compare(a.cost(), b.cost()), cmp.Compare(b.capacity(c.rateOf), a.capacity(c.rateOf)))
	})
	return designs
}

// appendSized adds a design with its replicas chosen, if it fits in the GPUs.
func (c sizer) appendSized(designs []design, d design) []design {
	switch {
	case c.demand > 0:
		for _, g := range d.groups() {
			g.replicas = int(min(math.Ceil(c.demand/c.rateOf(g.bracket)), layout.MaxGPUs+1))
		}
		d.rate = c.demand
	case d.prefill.bracket == nil:
		d.serve.replicas = min(c.maxGPUs/d.serve.gpus(), pooledReplicas)
		d.rate = d.capacity(c.rateOf)
	default:
		d = c.matched(d)
	}
	if d.rate == 0 || d.gpus() > c.maxGPUs {
		return designs
	}
	return append(designs, d)
}

// matched gives two sides the replicas that waste least of either.
func (c sizer) matched(d design) design {
	best := d
	for d.serve.replicas = 1; d.serve.replicas <= pooledReplicas; d.serve.replicas++ {
		for d.prefill.replicas = 1; d.prefill.replicas <= pooledReplicas && d.gpus() <= c.maxGPUs; d.prefill.replicas++ {
			d.rate = d.capacity(c.rateOf)
			if best.rate == 0 || d.cost()*noticeable < best.cost() {
				best = d
			}
		}
	}
	return best
}
