package step

import "moesim/units"

// prefetch is the schedule of a DWDP rank. It meets no other rank: while it computes one layer,
// its copy engine fetches the experts that it lacks for the next. A layer takes the longer of the two.
type prefetch struct {
	fetch units.Micros // for one layer
}

// newPrefetch times a fetch from each peer in turn.
func newPrefetch(t *Timer) prefetch {
	peers := float64(t.plan.DWDP - 1)
	each := t.fabric.Send(t.plan.GPU.Group(0, t.plan.DWDP, 1), float64(t.plan.FetchBytes())/peers)
	return prefetch{units.Micros(peers) * each}
}

func (prefetch) microBatches(bool) int { return 1 }

func (s prefetch) expose(p *stageParts) exposure {
	e := inTurn
	e.stall = max(units.Micros(p.layers)*s.fetch*p.slowLinks-p.own-p.experts-p.padding, 0)
	return e
}

func (s prefetch) layOut(t *timeline) {
	t.attend()
	t.spend(0, Fetch, t.fetched+s.fetch*units.Micros(t.step.LinkSlowdown)-t.clocks[0])
	t.fetched = t.clocks[0]
	l := t.routed()
	t.exchange(&l)
}
