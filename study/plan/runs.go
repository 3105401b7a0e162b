package plan

import (
	"context"
	"slices"

	"moesim/input"
	"moesim/sim"
)

// A run is given up once this share of its requests has missed a limit on a 99th
// percentile. A search for the highest rate learns from a miss, and so waits longer.
const probeAbortShare, searchAbortShare = 0.03, 0.3

// A length says how long a kind of run is.
type length struct {
	// Lifetimes of a request, for a queue to show, and as many as will do in a run of over plentyRequests.
	lifetimes, enough float64
	usual, fewest     int // requests, for a 99th percentile to show
}

var (
	shortRun  = length{4, 2.5, 800, 200}
	mediumRun = length{13, 2.5, 2000, 600}
	longRun   = length{15, 4, 3000, 600}
)

const (
	plentyRequests, mostRequests = 10_000, 1_000_000
	// rampLifetimes pass before the window opens, in a run that is too short to find its steady state.
	rampLifetimes = 1.5
	// fullShare is the share of the time for which requests may wait for KV cache space or a place in the batch.
	fullShare = 0.05
)

// requests returns the size of a run at some rate. It is below the usual only where
// long outputs under a light load, which share few steps, would make that slow.
func (l length) requests(e *bracket, rate float64) int {
	const stepsEach = 200 // steps that a usual request costs
	inFlight := rate * e.lifetime()
	least := float64(l.usual) * min(stepsEach*max(inFlight, 1)/e.tokens, 1)
	lasting := min(l.lifetimes*inFlight, max(plentyRequests, l.enough*inFlight))
	return int(min(max(lasting, least, float64(l.fewest)), mostRequests))
}

// window returns how to measure so many requests of a workload that arrive at some rate.
func (t *traffic) window(e *bracket, rate float64, requests int) sim.Measure {
	if t.perSession > 0 || requests <= t.most && requests >= longRun.fewest && float64(requests+1) >= mediumRun.lifetimes*rate*e.lifetime() {
		return sim.Measure{Steady: true}
	}
	return t.timedWindow(e, rate, requests)
}

func (t *traffic) timedWindow(e *bracket, rate float64, requests int) (m sim.Measure) {
	span := float64(min(requests, t.most)) / rate
	m.From = seconds(min(rampLifetimes*e.lifetime(), span/2))
	if requests <= t.most { // those of a shorter trace might all end after the last arrives
		m.Until = seconds(span)
	}
	return m
}

// settled returns a configuration in which static EPLB stands in for periodic, which takes several times as long to simulate.
func settled(c sim.Config) sim.Config {
	if c.Prefill != nil {
		c.Prefill = new(*c.Prefill)
	}
	for _, side := range c.Sides() {
		side.Balance = side.Balance.Settled()
	}
	c.Measure.Rebalanced = false
	return c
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

// holds is met for a run that decides. Where none has found the capacity, a deployment must also
// have had room for its requests, since a queue for that can take far longer to build up than the run lasts.
func holds(r *sim.Result) bool {
	return met(r) && (r.CapacityPerS != nil || r.Sessions != nil || r.Limit.KVStalled+r.Limit.SlotsStalled < fullShare)
}

// tooShort reports whether a run missed its SLO only because it ended before it could settle.
func tooShort(r *sim.Result) bool {
	return r != nil && r.SLO != nil && slices.Equal(r.SLO.Misses, []sim.Miss{sim.MissedTooShort})
}

// simulateEnough is simulate, but doubles a run that is too short.
func (p *planner) simulateEnough(ctx context.Context, c sim.Config) (*sim.Result, error) {
	r, err := p.simulate(ctx, c)
	if err != nil || !tooShort(r) || c.Workload.Requests == 0 || c.Workload.Requests == p.traffic.most {
		return r, err
	}
	c.Workload.Requests = min(2*c.Workload.Requests, p.traffic.most)
	return p.simulate(ctx, c)
}

// try is simulateEnough for a run that is not shown. It returns no result if it
// was given up once some share of its requests were late, or if it cannot be made.
func (p *planner) try(ctx context.Context, c sim.Config, abortShare float64) (*sim.Result, error) {
	run, giveUp := context.WithCancel(ctx)
	defer giveUp()
	allowed, slo, sessions := abortShare*p.traffic.requestsIn(&c.Workload), c.SLO, c.Workload.HasSessions()
	c = settled(c)
	c.SkipSkew = true
	c.OnRequest = func(r sim.Record) {
		late := slo.TTFTP99 > 0 && r.TTFT > slo.TTFTP99.Std() || slo.TPOTP99 > 0 && r.TPOT > slo.TPOTP99.Std()
		warming := sessions && r.Output == 1
		if late && !warming {
			allowed--
			if allowed < 0 {
				giveUp()
			}
		}
	}
	r, err := p.simulateEnough(run, c)
	if run.Err() != nil || input.IsProblem(err) {
		return nil, ctx.Err()
	}
	return r, err
}
