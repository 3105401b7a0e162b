package collective

import (
	"fmt"
	"math"

	"moesim/internal/fitted"
	"moesim/topology"
	"moesim/units"
)

var (
	exchangeVariants = []string{"deepep-ht", "deepep-ll", "nvl-one-sided", "deepep-ht network", "deepep-ll network"}
	exchangeTerms    = []fitted.Term{
		fitted.Cost("floor", 15),       // with high-throughput mode's exchange of counts
		fitted.Cost("hop", 2),          // us for each doubling of the ranks, or of the domains if there are several
		fitted.Efficiency("wire", 0.7), // of the scale-up link, or of the NIC if there are several domains
		fitted.Cost("copy", 0.5),       // ps for the SMs to move a byte
	}
)

// The coefficients of [Exchange.Dispatch] and [Exchange.Combine].
var (
	DispatchFormula = &fitted.Formula{Name: "dispatch", Terms: exchangeTerms, Variants: exchangeVariants}
	CombineFormula  = &fitted.Formula{Name: "combine", Terms: exchangeTerms, Variants: exchangeVariants}
)

// forwardingEfficiency is the share of the scale-up link that copies reach
// while others cross the network. It is assumed, and binds only on slow links.
const forwardingEfficiency = 0.8

// Traffic is the busier direction of one rank, in copies of a token.
type Traffic struct {
	// Copies are those sent or received, local ones included: one for each
	// expert or for each distinct rank, as [Traits.PerExpert] says, and every
	// token of the group under AllGather.
	Copies float64
	// Remote are those that cross the NIC: one for each expert, or
	// for each distinct domain if they are forwarded. AllGather ignores them.
	Remote float64
}

// An Exchange is the dispatch and combine of one expert group.
type Exchange struct {
	Traits
	fabric            *Fabric
	group             topology.Group
	backend           Backend
	dispatch, combine leg
}

// A leg is one direction of an exchange. Times are for one copy.
type leg struct {
	bytes                       float64
	latencyUS                   float64
	linkUS, networkUS, movingUS float64
}

// Exchange returns the exchange of tokens with hidden elements. They go out in
// the dispatch format, if activations can take it, and come back in 16 bits.
func (f *Fabric) Exchange(b Backend, g topology.Group, hidden int, dispatch units.Precision) Exchange {
	e := Exchange{Traits: b.Traits(g), fabric: f, group: g, backend: b}
	e.dispatch.bytes, e.combine.bytes = dispatchBytes(b, float64(hidden), dispatch), 2*float64(hidden)
	if b != AllGather && g.GPUs > 1 {
		e.dispatch = e.price(DispatchFormula, e.dispatch.bytes)
		e.combine = e.price(CombineFormula, e.combine.bytes)
	}
	return e
}

// dispatchBytes returns the size of one token with its scales.
func dispatchBytes(b Backend, hidden float64, p units.Precision) float64 {
	const lowLatencyHeader = 16
	switch p {
	case units.FP8:
		bytes := hidden * (1 + 4.0/128)
		if b == DeepEPLL {
			bytes += lowLatencyHeader
		}
		return bytes
	case units.FP8Tensor, units.NVFP4:
		return hidden * p.WeightBytes()
	default:
		return 2 * hidden
	}
}

func (e *Exchange) price(formula *fitted.Formula, bytes float64) leg {
	f, g := e.fabric, e.group
	c := f.table.Find(formula, f.generation, f.engine, e.backend.Variant(g))
	t := e.backend.amend(legTerms{c[0], c[1], c[2], c[3]}, g)
	floor, hop, wire, moving := t.floorUS, t.hopUS, t.wire, t.copyPS
	local := perDomain(g)
	link := bytes * others(local) * byteUS(f.scaleUp(local))
	l := leg{bytes: bytes, movingUS: bytes * moving * 1e-6}
	if g.Domains <= 1 {
		l.latencyUS, l.linkUS = floor+hop*log2(g.GPUs), link/wire
		return l
	}
	l.latencyUS = floor + hop*log2(g.Domains) + networkHopUS*(switchLevels(g)-1)
	l.linkUS, l.networkUS = link/forwardingEfficiency, bytes*f.networkByteUS(g)/wire
	return l
}

// Dispatch returns the time for one rank's tokens to reach their experts.
func (e Exchange) Dispatch(t Traffic) units.Micros {
	if e.backend == AllGather {
		return e.fabric.AllGather(e.group, t.Copies*e.dispatch.bytes)
	}
	return e.time(&e.dispatch, t)
}

// Combine returns the time for the experts' outputs to return.
func (e Exchange) Combine(t Traffic) units.Micros {
	if e.backend == AllGather {
		return e.fabric.ReduceScatter(e.group, t.Copies*e.combine.bytes)
	}
	return e.time(&e.combine, t)
}

// time overlaps the two wires fully, and the SMs' copying with them nearly so.
func (e *Exchange) time(l *leg, t Traffic) units.Micros {
	overLink := t.Copies
	if !e.Forwarded { // the others send remote copies straight to their rank
		overLink -= t.Remote
	}
	moving := t.Copies * l.movingUS
	withMoving := func(wire float64) float64 { return math.Sqrt(wire*wire + moving*moving) }
	if e.group.Domains <= 1 {
		return e.fabric.time(l.latencyUS, withMoving(overLink*l.linkUS), 0)
	}
	return e.fabric.time(l.latencyUS, 0, withMoving(max(overLink*l.linkUS, t.Remote*l.networkUS)))
}

// Latency returns the time of a dispatch and a combine that carry nothing.
func (e Exchange) Latency() units.Micros { return e.Dispatch(Traffic{}) + e.Combine(Traffic{}) }

// CopyBytes returns the size of one copy of a token in each direction.
func (e Exchange) CopyBytes() (dispatch, combine float64) { return e.dispatch.bytes, e.combine.bytes }

// Identity is the same for exchanges that are not [AllGather] only if they take the same times.
func (e Exchange) Identity() string {
	return fmt.Sprint(e.Traits, e.group, e.backend, e.dispatch, e.combine, e.fabric.scale)
}
