package step

import (
	"slices"

	"moesim/units"
)

// pingPong is the schedule of attention-FFN disaggregation. In every layer each micro-batch passes four
// stations, which serve one at a time: the attention GPUs, the links out, the FFN GPUs and the links back.
// Transfers take no SMs, so a GPU that waits for one is idle.
type pingPong struct{ parts int }

func (s pingPong) microBatches(bool) int { return s.parts }

// expose follows the critical path through equal layers. The first micro-batch makes one round trip, and the rest
// follow it through the busiest station. Each further layer takes a round trip, or else
// all micro-batches' turns at that station if those are longer.
func (pingPong) expose(p *stageParts) exposure {
	m, layers := units.Micros(p.microBatches), units.Micros(max(p.layers, 1))
	ffn := p.experts + p.padding
	out, back := p.exchange.directions(p.inFlight()) // latency does not occupy a link
	wire := max(out, back)
	busiest := max(p.own, ffn, wire)

	trips, turns := layers, m-1
	if m*busiest > p.own+ffn+p.links {
		trips, turns = 1, layers*m-1
	}
	share, extra := trips/(layers*m), turns/(layers*m)
	e := exposure{own: share, experts: share, links: share}
	switch busiest {
	case p.own:
		e.own += extra
	case ffn:
		e.experts += extra
	default:
		e.links += extra * wire / p.links
	}
	return e
}

// layOut shows what a GPU idles for: a micro-batch's transfer, or else the other side.
func (pingPong) layOut(t *timeline) {
	m, first := t.shape.microBatches, t.plan.AttentionRanks()
	if t.returned == nil {
		t.returned = make([]trip, m)
	}
	slow := units.Micros(t.step.LinkSlowdown)
	for part := range m {
		for rank := range first {
			t.await(rank, Combine, t.returned[part])
		}
		t.attendPart(m)
		l, sent := t.routedPart(part, m), slices.Max(t.clocks[:first])
		last := l.Ranks[l.Straggler]
		for i, r := range l.Ranks {
			t.await(first+i, Dispatch, trip{sent, sent + slow*last.Dispatch})
			t.spend(first+i, GEMMs, r.Experts)
		}
		done := slices.Max(t.clocks[first:])
		t.returned[part] = trip{done, done + slow*last.Combine}
	}
}

// A trip is a micro-batch's time on the links between the two sides.
type trip struct{ left, arrived units.Micros }

// await holds a rank until a micro-batch has arrived.
func (t *timeline) await(rank int, transfer Phase, batch trip) {
	t.spend(rank, Wait, batch.left-t.clocks[rank])
	t.spend(rank, transfer, batch.arrived-t.clocks[rank])
}
