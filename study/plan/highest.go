package plan

import (
	"context"
	"math"

	"moesim/sim"
)

const (
	// A highest rate is bracketed this closely: that of a candidate that might win, and any other.
	fineStep, coarseStep = 1.03, 1.06
	// smoothSpan is the widest bracket, and the widest ratio of latencies at its ends, within which interpolating is good enough.
	smoothSpan = 1.12
	// longestStride bounds what one run's latency makes of the next rate, and maxRateRuns the runs of one search.
	longestStride, maxRateRuns = 1.2, 12
)

// A reading is a rate, and its worst latency over the limit. That is 0 if the run could not tell.
type reading struct{ rate, margin float64 }

// A rateSearch finds the highest rate at which one deployment meets its SLO, on one seed or several.
type rateSearch struct {
	*planner
	step float64
	// capacity is the highest stable rate, once a run has found it. It hardly depends on the
	// seed, so later runs need not find it again, and higher rates need not be run.
	capacity float64
	failed   *sim.Result // the nearest run above the latest rate found, if any ended
	atLimit  bool        // the capacity is what stopped that search
}

// highest returns the highest rate, or 0. It strides away from a guess, and then interpolates.
func (s *rateSearch) highest(ctx context.Context, c sim.Config, guess float64) (float64, error) {
	low, high := reading{}, reading{rate: math.Inf(1)}
	rate, stride := guess, s.step
	for range maxRateRuns {
		if s.capacity > 0 {
			rate = min(rate, s.capacity)
		}
		c = s.traffic.atRate(c, rate)
		c.KnownCapacity = s.capacity
		r, err := s.try(ctx, c, searchAbortShare)
		if err != nil {
			return 0, err
		}
		if holds(r) {
			low = reading{rate, r.SLO.Margin}
		} else {
			high = s.noteFailure(rate, r)
		}
		if r != nil && r.CapacityPerS != nil && s.capacity == 0 {
			s.capacity = *r.CapacityPerS
		}
		s.atLimit = s.capacity > 0 && low.rate*s.step >= s.capacity && high.margin == 0
		smooth := low.margin > 0 && high.margin > 0 && max(high.rate/low.rate, high.margin/low.margin) < smoothSpan
		switch {
		case low.rate == s.capacity && low.rate > 0, high.rate <= low.rate*s.step*justBelow, smooth:
			return crossing(low, high, 0, 0), nil
		case low.rate == 0:
			rate, stride = rate/max(stride, min(high.margin, longestStride)), stride*stride
		case math.IsInf(high.rate, 1):
			rate, stride = rate*max(stride, min(1/low.margin, longestStride)), stride*stride
		default:
			rate = crossing(low, high, 0.25, 0.5)
		}
	}
	return low.rate, nil
}

func (s *rateSearch) noteFailure(rate float64, r *sim.Result) reading {
	if r == nil {
		return reading{rate: rate}
	}
	s.failed = r
	if r.Overloaded || r.SLO.Margin <= 1 {
		return reading{rate: rate}
	}
	return reading{rate, r.SLO.Margin}
}

// crossing returns the rate between two readings at which latency meets its limit, on log scales and at least
// some share of the way from either. If the higher has no margin, it returns the rate at the blind share of the way.
func crossing(low, high reading, least, blind float64) float64 {
	share := blind
	if low.margin > 0 && high.margin > 0 {
		share = min(max(-math.Log(low.margin)/math.Log(high.margin/low.margin), least), 1-least)
	}
	return low.rate * math.Pow(high.rate/low.rate, share)
}

// roughlyHighest returns a deployment's highest rate on one seed, to within a coarse step.
func (p *planner) roughlyHighest(ctx context.Context, c sim.Config, guess float64) (float64, error) {
	return (&rateSearch{planner: p, step: coarseStep}).highest(ctx, c, guess)
}
