package step

import (
	"moesim/internal/block"
	"moesim/internal/collective"
	"moesim/units"
)

// deepEPSMs is how many SMs DeepEP's high-throughput kernels take from the
// micro-batch that computes beside them.
const deepEPSMs = 20

// hidden returns how much of an all-to-all's time in flight is saved by
// computing beside it: the other micro-batch, or else the shared experts.
func (f *Forward) hidden(s *shape, inFlight, experts units.Micros, beside *block.Cost) units.Micros {
	x := &f.exchanges[s.mode]
	var hidden, slowed units.Micros // slowed is the computation that gives up SMs
	switch {
	case s.halves > 1 && x.perExpert(): // both transfers are staged beside attention
		hidden = min(inFlight, beside.Work())
	case s.halves > 1:
		// The micro-batches run one stage apart, so each of a layer's two
		// transfers meets each of its two computations once.
		out, back := x.CopyBytes()
		dispatch := inFlight * units.Micros(out/(out+back))
		for _, transfer := range [...]units.Micros{dispatch, inFlight - dispatch} {
			hidden += (min(transfer, beside.Work()) + min(transfer, experts)) / 2
		}
		slowed = beside.Work() + experts
	case f.profile.OverlapSharedExperts:
		hidden = min(inFlight, beside.Shared)
		slowed = hidden
	}
	if x.backend == collective.DeepEPHT {
		hidden -= slowed * deepEPSMs / units.Micros(max(f.plan.GPU.SMs-deepEPSMs, 1))
	}
	return max(hidden, 0)
}
