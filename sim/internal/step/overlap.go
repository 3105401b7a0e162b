package step

import (
	"moesim/engine"
	"moesim/internal/block"
	"moesim/units"
)

// hidden returns how much of an all-to-all's time in flight is saved by
// computing beside it: the other micro-batch, or else the shared experts.
func (f *Forward) hidden(s *shape, inFlight, experts units.Micros, beside *block.Cost) units.Micros {
	x := &f.exchanges[s.mode]
	var hidden, slowed units.Micros // slowed is the computation that gives up SMs
	switch {
	case x.Fused: // its kernel has every SM, and its own experts have hidden what they can
	case s.halves > 1:
		out, back := x.CopyBytes()
		dispatch := inFlight * units.Micros(out/(out+back))
		hidden = hiddenByHalves(f.profile.OverlapOrder, x.perExpert(), dispatch, inFlight-dispatch, experts, beside)
		slowed = beside.Work() + experts
	case f.profile.OverlapSharedExperts:
		hidden = min(inFlight, beside.Shared)
		slowed = hidden
	}
	hidden -= slowed * units.Micros(x.SMs) / units.Micros(max(f.plan.GPU.SMs-x.SMs, 1))
	return max(hidden, 0)
}

// hiddenByHalves returns how much of two micro-batches' transfers runs beside the other's computation.
// Every time is that of both halves together.
func hiddenByHalves(order engine.OverlapOrder, lowLatency bool, dispatch, combine, experts units.Micros, beside *block.Cost) units.Micros {
	own := beside.Work()
	switch {
	case order == engine.Alternating:
		// One dispatch meets attention and the other the routed experts. Each combine meets the shared experts too.
		return (min(dispatch, own-beside.Shared) + min(dispatch, experts) + min(combine, beside.Shared+experts) + min(combine, own)) / 2
	case lowLatency:
		return min(dispatch+combine, own)
	}
	// The micro-batches run one stage apart, so each transfer meets each computation once.
	return (min(dispatch, own) + min(dispatch, experts) + min(combine, own) + min(combine, experts)) / 2
}
