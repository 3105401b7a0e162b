package plan

import (
	"cmp"
	"context"
	"math"

	"moesim/input"
	"moesim/sim"
)

const (
	// Rates are tried on a ladder, so that a result does not depend on where its
	// search began. The fine one is for candidates that might win.
	fineStep, coarseStep = 1.01, 1.025
	// maxRateSteps is how far a search for the highest rate strays from its guess.
	maxRateSteps = 256
	// A run is given up once this share of its requests has missed a limit on a 99th percentile.
	abortShare = 0.03
)

// A length says how long a kind of run is.
type length struct {
	lifetimes     float64 // of a request, for a queue to show
	usual, fewest int     // requests, for a 99th percentile to show
}

var (
	shortRun  = length{6, 800, 200}
	mediumRun = length{7, 2000, 600}
	longRun   = length{15, 2000, 600}
)

// requests returns the size of a run at some rate. It is below the usual only where
// long outputs under a light load, which share few steps, would make that slow.
func (l length) requests(e *bracket, rate float64) int {
	const stepsEach, most = 200, 1_000_000 // steps that a usual request costs, and requests in any run
	inFlight := rate * e.lifetime()
	least := float64(l.usual) * min(stepsEach*max(inFlight, 1)/e.tokens, 1)
	return int(min(max(l.lifetimes*inFlight, least, float64(l.fewest)), most))
}

// simulate runs a configuration, and counts the run.
func (p *planner) simulate(ctx context.Context, c sim.Config) (*sim.Result, error) {
	p.runs.Add(1)
	c.Pools = p.pools
	return sim.Run(ctx, c)
}

// met reports whether a run measured something and kept within its SLO, if it has one.
func met(r *sim.Result) bool {
	return r != nil && r.E2E.Count > 0 && !r.Overloaded && (r.SLO == nil || r.SLO.Met)
}

// try is simulate for a run that matters only if it meets its SLO. It returns
// no result if the run was given up early, or cannot be made.
func (p *planner) try(ctx context.Context, c sim.Config) (*sim.Result, error) {
	run, giveUp := context.WithCancel(ctx)
	defer giveUp()
	allowed, slo := int(abortShare*float64(c.Workload.Requests)), c.SLO
	c.OnRequest = func(r sim.Record) {
		late := slo.TTFTP99 > 0 && r.TTFT > slo.TTFTP99.Std() || slo.TPOTP99 > 0 && r.TPOT > slo.TPOTP99.Std()
		if late {
			allowed--
			if allowed < 0 {
				giveUp()
			}
		}
	}
	r, err := p.simulate(run, c)
	if run.Err() != nil || input.IsProblem(err) {
		return nil, ctx.Err()
	}
	return r, err
}

// A rateSearch finds the highest rate at which one deployment meets its SLO, on one seed or several.
type rateSearch struct {
	*planner
	rateStep float64
	// capacity is the highest stable rate, once a run has found it. It hardly depends on the
	// seed, so later runs need not find it again, and higher rates need not be run.
	capacity float64
	failed   *sim.Result // the nearest run above the latest rate found, if any ended
	atLimit  bool        // the capacity is what stopped that search
}

// highest returns the highest rate, or 0. It strides away from a guess, and then bisects.
func (s *rateSearch) highest(ctx context.Context, c sim.Config, guess float64) (rate float64, err error) {
	start := int(math.Round(math.Log(guess) / math.Log(s.rateStep)))
	low, high := math.MinInt32, math.MaxInt32
	for at, stride := start, 1; high-low > 1 && at >= start-maxRateSteps && at <= start+maxRateSteps; stride *= 2 {
		c.Workload.Rate = math.Pow(s.rateStep, float64(at))
		r, err := s.tryBelowCapacity(ctx, c)
		switch {
		case err != nil:
			return 0, err
		case met(r):
			low, rate = at, c.Workload.Rate
		case r != nil:
			high, s.failed, s.atLimit = at, r, false
		case c.Workload.Rate > cmp.Or(s.capacity, math.Inf(1)):
			high, s.atLimit = at, true
		default:
			high, stride, s.atLimit = at, max(stride, 2), false
		}
		switch {
		case high == math.MaxInt32:
			at += stride
		case low == math.MinInt32:
			at -= stride
		default:
			at = low + (high-low)/2
		}
	}
	return rate, nil
}

// tryBelowCapacity is try, but returns no result for a rate that is known to overload the deployment.
func (s *rateSearch) tryBelowCapacity(ctx context.Context, c sim.Config) (*sim.Result, error) {
	c.KnownCapacity = s.capacity
	if s.capacity > 0 && c.Workload.Rate > s.capacity {
		return nil, nil
	}
	r, err := s.try(ctx, c)
	if r != nil && r.CapacityPerS != nil {
		s.capacity = *r.CapacityPerS
	}
	return r, err
}

// roughlyHighest returns a deployment's highest rate on one seed, to within a coarse step.
func (p *planner) roughlyHighest(ctx context.Context, c sim.Config, guess float64) (float64, error) {
	return (&rateSearch{planner: p, rateStep: coarseStep}).highest(ctx, c, guess)
}
