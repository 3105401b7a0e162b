package step

import (
	"moesim/engine"
	"moesim/internal/block"
	"moesim/units"
)

// twoBatch runs two micro-batches in lockstep, so that one computes while the other communicates.
type twoBatch struct{ lockstep }

func (twoBatch) microBatches(large bool) int {
	if large {
		return 2
	}
	return 1
}

func (o twoBatch) expose(p *stageParts) exposure {
	if p.microBatches == 1 {
		return o.lockstep.expose(p)
	}
	dispatch, combine := p.exchange.directions(p.inFlight())
	hidden := hiddenByHalves(o.profile.OverlapOrder, p.exchange.perExpert(), dispatch, combine, p.experts, &p.beside)
	return p.hiding(max(hidden-o.withoutSMs(p.beside.Work()+p.experts, p.exchange.SMs), 0))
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

// streamingSMs is how many SMs send an expert's outputs while the others still multiply. It is assumed.
const streamingSMs = 3

// singleBatch overlaps within one batch: shared experts run beside the transfers,
// and each expert's outputs leave as soon as its down GEMM has made them.
type singleBatch struct{ lockstep }

func (o singleBatch) expose(p *stageParts) exposure {
	if !p.exchange.perExpert() { // a step with prompts, in high-throughput mode
		return o.lockstep.expose(p)
	}
	dispatch, combine := o.hidden(p.exchange, p.inFlight(), p.beside.Shared, p.experts)
	return p.hiding(dispatch + combine)
}

// hidden returns what each direction saves of some time in flight. The combine's
// saving is less what the down GEMM loses with its SMs, and so may be negative.
func (o singleBatch) hidden(x *exchange, inFlight, shared, experts units.Micros) (dispatch, combine units.Micros) {
	expert := o.plan.Expert()
	down := experts * units.Micros(block.Params(expert[len(expert)-1])) / units.Micros(block.Params(expert...))
	early := 1 - 1/units.Micros(o.plan.ExpertsPerRank()) // the last expert's outputs have nothing to hide behind
	out, back := x.directions(inFlight)
	dispatch = min(out, shared)
	combine = min(back, early*min(back, down)+shared-dispatch)
	return dispatch, combine - o.withoutSMs(down, streamingSMs)
}

func (o singleBatch) layOut(t *timeline) {
	shared := t.attend()
	l, x := t.routed(), &o.exchanges[t.shape.mode]
	if last := l.Ranks[l.Straggler]; x.perExpert() {
		dispatch, combine := o.hidden(x, last.Dispatch+last.Combine-x.Latency(), shared, last.Experts)
		for i := range l.Ranks {
			r := &l.Ranks[i]
			r.Dispatch, r.Combine = max(r.Dispatch-dispatch, 0), max(r.Combine-combine, 0)
		}
		last = l.Ranks[l.Straggler]
		l.Time = last.Dispatch + last.Experts + last.Combine
	}
	t.exchange(&l)
}
