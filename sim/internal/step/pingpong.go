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

// expose charges the two sides with the time that they would take if transfers took none, and the links with the rest.
func (pingPong) expose(p *stageParts) exposure {
	m, layers := units.Micros(p.microBatches), units.Micros(max(p.layers, 1))
	ffn := p.experts + p.padding
	trip, extra := criticalPath(p.own+ffn, max(p.own, ffn), m, layers)
	e := exposure{own: trip + extra, experts: trip}
	if ffn > p.own {
		e.own, e.experts = e.experts, e.own
	}
	out, back := p.exchange.directions(p.inFlight()) // latency does not occupy a link
	all, busiest := p.own+ffn+p.links, max(p.own, ffn, out, back)
	trip, extra = criticalPath(all, busiest, m, layers)
	e.links = max(trip*all+extra*busiest-e.own*p.own-e.experts*ffn, 0) / p.links
	return e
}

// criticalPath returns the time of m micro-batches in equal layers, as a share of the work of all stations and
// a further share of the busiest's. The first micro-batch makes one round trip, and the rest follow it through that
// station. Each further layer takes a round trip, or all micro-batches' turns at that station if those are longer.
func criticalPath(all, busiest, m, layers units.Micros) (ofAll, ofBusiest units.Micros) {
	trips, turns := layers, m-1
	if m*busiest > all {
		trips, turns = 1, layers*m-1
	}
	return trips / (layers * m), turns / (layers * m)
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
		last, free := l.Ranks[l.Straggler], slices.Max(t.clocks[first:])
		for i, r := range l.Ranks {
			t.spend(first+i, Wait, free-t.clocks[first+i])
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
