package step

import "moesim/units"

// prefetch is the schedule of a DWDP rank. It meets no other rank: while it computes one layer,
// its copy engine fetches the experts that it lacks for the next. A layer takes the longer of the two.
type prefetch struct {
	fetch units.Micros // for one layer
	hbm   units.Micros // the part of that for which it has the rank's HBM
}

// newPrefetch counts each byte twice in HBM: a rank writes what it fetches, and its peers read as much from it.
func newPrefetch(t *Timer) prefetch {
	fetch := t.fetchTime()
	return prefetch{fetch, min(t.plan.GPU.HBMBandwidth.Transfer(2*t.plan.FetchBytes()), fetch)}
}

// fetchTime returns how long one layer's experts take to come from each peer in turn. It is 0 without DWDP.
func (t *Timer) fetchTime() units.Micros {
	if t.plan.DWDP <= 1 {
		return 0
	}
	peers := float64(t.plan.DWDP - 1)
	return units.Micros(peers) * t.fabric.Send(t.plan.GPU.Group(0, t.plan.DWDP, 1), float64(t.plan.FetchBytes())/peers)
}

func (prefetch) microBatches(bool) int { return 1 }

// expose has a rank wait for what is left of the fetch. One that is hidden still delays the kernels that HBM limits.
func (s prefetch) expose(p *stageParts) exposure {
	layers, work := units.Micros(p.layers), p.own+p.experts+p.padding
	memoryBound := 1 - p.computeBound/work
	e := inTurn
	e.stall = max(layers*s.fetch*p.slowLinks-work, layers*s.hbm*memoryBound)
	return e
}

func (s prefetch) layOut(t *timeline) {
	t.attend()
	t.spend(0, Fetch, t.fetched+s.fetch*units.Micros(t.step.LinkSlowdown)-t.clocks[0])
	t.fetched = t.clocks[0]
	l := t.routed()
	t.exchange(&l)
}
