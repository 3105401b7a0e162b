package step

import (
	"moesim/internal/block"
	"moesim/units"
)

// A schedule is how a layer's attention, transfers and experts share time. Each part
// is costed without it; it says which of them run side by side.
type schedule interface {
	// microBatches returns how many parts a step is cut into. large says that every rank has the tokens that the engine's overlap needs.
	microBatches(large bool) int
	// expose returns how much of each part of a stage holds the step up.
	expose(*stageParts) exposure
	// layOut adds one MoE layer to a timeline.
	layOut(*timeline)
}

func newSchedule(t *Timer) schedule {
	switch plain := (lockstep{t}); {
	case t.plan.FFN > 0:
		return pingPong{t.plan.FFNMicroBatches()}
	case t.plan.DWDP > 1:
		return newPrefetch(t)
	case t.plan.Overlap:
		return twoBatch{plain}
	case t.plan.SingleBatchOverlap:
		return singleBatch{plain}
	default:
		return plain
	}
}

// stageParts are the times in a stage, each on its slowest rank, and summed over layers and micro-batches.
type stageParts struct {
	own              units.Micros // all that a DP rank does without the others
	beside           block.Cost   // the same by kind, on healthy GPUs
	experts, padding units.Micros // routed experts: for real tokens, and for the rest
	links            units.Micros // dispatches and combines
	computeBound     units.Micros // the part of own and experts that FLOPs limit

	exchange     *exchange
	calls        units.Micros // of the exchange
	layers       float64      // MoE layers
	microBatches int
	slowLinks    units.Micros // how many times longer transfers take; links includes it
}

// An exposure is the share of each of the [stageParts] that lies on the step's critical path.
type exposure struct {
	own, experts, links units.Micros
	charged             units.Micros // the share of links that GPUs spend communicating, and not computing or idle
	stall               units.Micros // further time, in which they wait for weights or for a division of tokens
}

// inFlight returns the time of an all-to-all's transfers without its fixed costs, which nothing hides.
func (p *stageParts) inFlight() units.Micros { return p.links - p.calls*p.exchange.Latency() }

// inTurn has all parts run one after another.
var inTurn = exposure{own: 1, experts: 1, links: 1, charged: 1}

// hiding is inTurn, but for some time of the links that passes while GPUs compute.
func (p *stageParts) hiding(hidden units.Micros) exposure {
	share := 1 - hidden/p.links
	return exposure{own: 1, experts: 1, links: share, charged: share}
}

// lockstep takes all ranks through each part together. Only shared experts may run beside an all-to-all.
type lockstep struct{ *Timer }

func (lockstep) microBatches(bool) int { return 1 }

func (l lockstep) expose(p *stageParts) exposure {
	// A fused kernel has every SM, and its own experts have hidden what they can.
	if !l.allToAll() || p.exchange.Fused || !l.profile.OverlapSharedExperts {
		return inTurn
	}
	hidden := min(p.inFlight(), p.beside.Shared)
	return p.hiding(max(hidden-l.withoutSMs(hidden, p.exchange.SMs), 0))
}

// withoutSMs returns how much longer some computation takes when it gives up so many SMs.
func (l lockstep) withoutSMs(work units.Micros, sms int) units.Micros {
	return work * units.Micros(sms) / units.Micros(max(l.plan.GPU.SMs-sms, 1))
}

func (lockstep) layOut(t *timeline) {
	t.attend()
	l := t.routed()
	t.exchange(&l)
}
