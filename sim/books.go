package sim

import (
	"time"

	"moesim/sim/internal/scheduler"
	"moesim/sim/metrics"
	"moesim/units"
)

// The books are the accounts of ranks, experts and sides over the measuring
// window. They are read when it closes, as the run may go on after that.
type books struct {
	opened time.Duration
	closed bool

	ranks []Rank
	sides []sideBook
	skew  *SkewResult
}

// A sideBook is what a side's replicas did, added up.
type sideBook struct {
	*side
	usage
	path     metrics.Path
	frontEnd time.Duration
	span     time.Duration
}

// scheduleWindow prepares for the kind of window that the run has.
func (s *simulation) scheduleWindow() {
	if s.Measure.Steady {
		s.steady = newSteadyState(s)
	}
	if from := s.Measure.From.Std(); from > 0 {
		s.events.Schedule(from, happening{kind: windowOpens})
	}
	if until := s.Measure.Until.Std(); until > 0 {
		s.events.Schedule(until, happening{kind: windowCloses})
	}
}

// openAccounts forgets the steps so far.
func (s *simulation) openAccounts() {
	s.books.opened = s.now
	for _, side := range s.sides() {
		for _, r := range side.replicas {
			r.forward.Restart()
			r.usage, r.frontEnds.busy = usage{}, 0
		}
		if side.experts != nil {
			side.experts.Loads.Clear()
		}
	}
}

// closeAccounts reads the accounts, unless that has been done.
func (s *simulation) closeAccounts() {
	b := &s.books
	if b.closed || s.probing {
		return
	}
	b.closed = true
	for _, side := range s.sides() {
		book := sideBook{side: side, span: max(s.now-b.opened, 1)}
		for _, r := range side.replicas {
			r.forward.Settle()
			book.add(r)
			b.ranks = append(b.ranks, r.ranks(s.now-b.opened)...)
		}
		b.sides = append(b.sides, book)
	}
	if s.popularity != nil {
		path := &b.sides[0].path
		b.skew = s.skewResult(float64(max(path.Skew, 0) / max(path.Total(), 1e-9)))
	}
}

func (b *sideBook) add(r *replica) {
	b.path.Add(&r.forward.Path, 1)
	b.frontEnd += r.frontEnds.busy / time.Duration(r.frontEnds.count*b.Plan.Replicas)
	b.windowSteps, b.tokens = b.windowSteps+r.windowSteps, b.tokens+r.tokens
	b.decodes, b.context = b.decodes+r.decodes, b.context+r.context
	b.peakBlocks = max(b.peakBlocks, r.peakBlocks)
	for stall, t := range r.stalled {
		b.stalled[stall] += t / time.Duration(len(b.router.targets))
	}
}

// stalledShare returns the part of the window in which the average DP rank held requests back for a reason.
func (b *sideBook) stalledShare(reason scheduler.Stall) float64 {
	return min(float64(b.stalled[reason])/float64(b.span), 1)
}

func (r *replica) ranks(span time.Duration) []Rank {
	var layerSteps float64
	for _, gpu := range r.forward.GPUs {
		layerSteps += gpu.Last
	}
	ranks := make([]Rank, len(r.forward.GPUs))
	for i, gpu := range r.forward.GPUs {
		shares := gpu.Time.Shares(r.forward.Busy[r.side.Plan.Seat(i).Stage], units.ToMicros(span))
		ranks[i] = Rank{
			Rank: r.firstGPU + i, Replica: r.index, Role: r.side.role, Assignments: gpu.Assignments,
			IdleFraction: shares.Wait + shares.NoWork, StragglerShare: gpu.Last / max(layerSteps, 1), Time: shares,
		}
	}
	return ranks
}
