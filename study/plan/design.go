package plan

import (
	"moesim/internal/layout"
	"moesim/sim"
	"moesim/units"
)

// noticeable is the gain for which a larger or more intricate deployment is preferred.
const noticeable = 1.01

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
	case l.DWDP > 1:
		return DPWithEP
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

func (g group) wholeLayout() layout.Layout {
	l := g.layout
	l.Replicas *= g.replicas
	return l
}

// A design is a deployment. Its prefill side is empty unless it is disaggregated.
type design struct {
	serve, prefill group
	caching        caching
	spares         int     // further replicas of each side, which are paid for and carry nothing
	glanced        bool    // its run is not one that confirms it, and may be shorter
	doubled        bool    // its run has proved too short
	rate           float64 // requests a second that it is meant to carry
}

func (d *design) groups() []*group {
	if d.prefill.bracket == nil {
		return []*group{&d.serve}
	}
	return []*group{&d.serve, &d.prefill}
}

// gpus returns those that carry the load.
func (d *design) gpus() (n int) {
	for _, g := range d.groups() {
		n += g.replicas * g.gpus
	}
	return n
}

// bought returns the GPUs that are paid for, of the serving side's type and of another that prefills.
// A deployment that needs more than one node pays for whole ones.
func (d *design) bought() (own, other int) {
	wholeNodes := func(g *group, gpus int) int { return units.CeilDiv(gpus, g.gpu().GPUsPerNode) * g.gpu().GPUsPerNode }
	own = (d.serve.replicas + d.spares) * d.serve.gpus
	if d.prefill.bracket != nil {
		other = (d.prefill.replicas + d.spares) * d.prefill.gpus
	}
	switch {
	case d.mixed():
		return wholeNodes(&d.serve, own), wholeNodes(&d.prefill, other)
	case own+other > d.serve.gpu().GPUsPerNode:
		return wholeNodes(&d.serve, own+other), 0
	}
	return own + other, 0
}

// mixed reports whether its sides have different GPUs.
func (d *design) mixed() bool {
	return d.prefill.bracket != nil && d.prefill.platform != d.serve.platform
}

// total adds up some figure of each GPU that is bought.
func (d *design) total(each func(*platform) float64) float64 {
	own, other := d.bought()
	sum := float64(own) * each(d.serve.platform)
	if other > 0 {
		sum += float64(other) * each(d.prefill.platform)
	}
	return sum
}

func (d *design) hourly() float64 { return d.total(func(pf *platform) float64 { return pf.price }) }

func (d *design) kilowatts() float64 {
	return d.total(func(pf *platform) float64 { return pf.gpu().PowerW / 1000 })
}

// cost is what a request a second costs an hour.
func (d *design) cost() float64 { return d.hourly() / d.rate }

func (d *design) kind() Kind {
	if d.prefill.bracket != nil {
		return Disaggregated
	}
	return kindOf(d.serve.layout)
}

func (d *design) pipelined() bool {
	return d.serve.layout.PP > 1 || d.prefill.bracket != nil && d.prefill.layout.PP > 1
}

// intricacy orders designs by how hard they are to run: a pipeline is worst, then two
// types of GPU, two sides, a replica over several nodes, and batch limits of its own.
func (d *design) intricacy() (n int) {
	split := d.prefill.bracket != nil
	spansNodes := d.serve.gpus > d.serve.gpu().GPUsPerNode || split && d.prefill.gpus > d.prefill.gpu().GPUsPerNode
	for _, has := range []bool{d.pipelined(), d.mixed(), split, spansNodes, d.serve.limits > 0} {
		n *= 2
		if has {
			n++
		}
	}
	return n
}

// capacity returns the rate of the slower side.
func (d *design) capacity(rateOf func(*bracket) float64) float64 {
	rate := float64(d.serve.replicas) * rateOf(d.serve.bracket)
	if d.prefill.bracket != nil {
		rate = min(rate, float64(d.prefill.replicas)*rateOf(d.prefill.bracket))
	}
	return rate
}

// fill adds replicas while they fit in the nodes that are paid for, to the slower side first.
func (d *design) fill(rateOf func(*bracket) float64) {
	for added := true; added; {
		first, second := &d.serve, &d.prefill
		if second.bracket != nil && float64(second.replicas)*rateOf(second.bracket) < float64(first.replicas)*rateOf(first.bracket) {
			first, second = second, first
		}
		added = d.addFree(first) || second.bracket != nil && d.addFree(second)
	}
}

// addFree gives a side one more replica if that costs nothing, and reports whether it did.
func (d *design) addFree(g *group) bool {
	own, other := d.bought()
	g.replicas++
	if a, b := d.bought(); a == own && b == other {
		return true
	}
	g.replicas--
	return false
}

// config returns a design under its scenario's workload. One side alone runs only its own phase.
func (d *design) config() sim.Config {
	c := d.serve.base.Config
	c.Serve, c.Serve.Layout = d.serve.side, d.serve.wholeLayout()
	c.Measure = sim.Measure{Phase: map[sim.Role]sim.Phase{sim.Prefill: sim.PrefillOnly, sim.Decode: sim.DecodeOnly}[d.serve.role]}
	if g := &d.prefill; g.bracket != nil {
		c.Prefill, c.Measure.Phase = new(g.side), sim.BothPhases
		c.Prefill.Layout = g.wholeLayout()
	}
	d.cache(&c)
	return c
}
