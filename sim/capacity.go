package sim

import (
	"context"
	"math"
	"slices"
	"time"

	"moesim/sim/metrics"
	"moesim/workload"
)

const (
	// A saturated replica has half as many requests waiting as it can run, so
	// that no DP rank's queue runs dry.
	saturation = 1.5
	// spareClients are for the requests that are on their way to a rank.
	spareClients = 4
	// probeBatches is how many batches a capacity probe cuts a turnover into.
	// Throughput alone settles much sooner than latency.
	probeBatches = 4
	// maxProbedReplicas is the most that are probed together where they differ from each other.
	maxProbedReplicas = 32
	probeEffort       = maxEffort / 6

	// longBacklog is a wait in the queue beyond which a trace or a schedule is not kept up with.
	longBacklog = time.Minute
)

// probeGoal is the precision of a capacity.
var probeGoal = metrics.Precision{Throughput: 0.015, TPOTP50: math.Inf(1), TPOTP99: math.Inf(1), TTFTP99: math.Inf(1)}

// findCapacity returns the requests a second that a deployment serves when its
// queue is never empty, which is the highest rate at which an open loop is stable.
// It returns 0 if a trace is too short to show that.
func (d *deployment) findCapacity(ctx context.Context) (float64, error) {
	if d.KnownCapacity > 0 {
		return d.KnownCapacity, nil
	}
	c, copies := d.probeConfig()
	each, err := c.Pools.capacity(c, func() (float64, error) { return probe(ctx, c) })
	return each * float64(copies), err
}

// A backlog is the latest stretch of arrivals that all found a queue at every DP rank.
type backlog struct {
	since          time.Duration
	before         int64 // the requests that had ended by then
	ended, running int64 // within it, and at its last arrival
}

func (b *backlog) note(s *simulation) {
	const queuedShare = 8 // one request waits for this many that run
	ended := s.meter.requests.Offered - int64(s.inFlight)
	if s.inFlight-s.running < s.running/queuedShare+spareClients*len(s.serve.router.targets) {
		b.since, b.before = s.now, ended
	}
	b.ended, b.running = ended-b.before, int64(s.running)
}

// capacityAfterRun saves the probe if the run itself ended with a long stretch of clear overload.
func (s *simulation) capacityAfterRun(ctx context.Context) (float64, error) {
	const clearly = 1.1
	b, w := &s.backlog, &s.Workload
	if _, lastChange := s.changes(); lastChange == 0 && b.ended >= max(warmupTurnovers*b.running, usualRequests) {
		if served := float64(b.ended) / (s.meter.lastArrival - b.since).Seconds(); w.Rate > clearly*served {
			return served, nil
		}
	}
	return s.findCapacity(ctx)
}

// probeConfig returns the smallest part of a deployment that stands for all of
// it, without the changes that come at set times, and how many such parts there are.
func (d *deployment) probeConfig() (c Config, copies int) {
	c = *d.Config
	c.OnRequest, c.OnProgress, c.TimelineSteps, c.script = nil, nil, nil, nil
	c.SLO, c.Measure = SLO{}, Measure{Phase: c.Measure.Phase, Steady: true}
	w := &c.Workload
	w.Requests, w.Rate, w.Burstiness, w.Schedule = 0, 0, 0, nil

	c.Faults = slices.DeleteFunc(slices.Clone(c.Faults), func(f Fault) bool { return !f.lasting() })
	for i := range c.Faults {
		c.Faults[i].At = 0
	}
	copies = d.serve.Plan.Replicas
	if d.prefill != nil {
		copies = gcd(copies, d.prefill.Plan.Replicas)
	}
	if copies <= maxProbedReplicas && (len(c.Faults) > 0 || d.routesByPrefix()) {
		return c, 1
	}
	c.Faults, c.Serve.Layout.Replicas = nil, d.serve.Plan.Replicas/copies
	if d.prefill != nil {
		c.Prefill = new(*c.Prefill)
		c.Prefill.Layout.Replicas = d.prefill.Plan.Replicas / copies
	}
	return c, copies
}

func gcd(a, b int) int {
	for b > 0 {
		a, b = b, a%b
	}
	return a
}

// probe runs a closed loop that saturates a deployment, until its throughput is known.
func probe(ctx context.Context, c Config) (float64, error) {
	w := &c.Workload
	w.Concurrency = 1
	d, err := deploy(&c)
	if err != nil {
		return 0, err
	}
	w.Concurrency = d.saturatingClients()
	stream, err := workload.Open(*w, c.Seed)
	if err != nil {
		return 0, err
	}
	defer stream.Close()
	s := newSimulation(d, stream, 0)
	s.probing = true
	st := s.steady
	st.goal, st.maxEffort, st.firstChange, st.lastChange = probeGoal, probeEffort, 0, 0
	st.staggered = int64(float64(st.staggered) / saturation)
	m := s.meter
	if err := s.run(ctx); err != nil || !s.stopped || m.until == m.from {
		return 0, err
	}
	taken := float64(m.endID - m.firstID) // rejected requests count, as they are part of the rate too
	return taken / (m.until - m.from).Seconds(), nil
}

// saturatingClients returns how many clients keep every DP rank's queue from emptying.
func (d *deployment) saturatingClients() int {
	var clients float64
	for _, s := range d.sides() {
		ownTokens := max(d.meanInput-float64(d.Workload.PrefixTokens), 1) + d.meanOutput/2
		running := min(float64(s.Profile.MaxRunningRequests), float64(s.KVTokens(int(d.meanInput+d.meanOutput)))/ownTokens)
		if d.Workload.PrefixTokens == 0 && d.Workload.Classes == nil && d.Workload.Trace == "" && s.role != Decode {
			// Each step starts a budget's worth of prompts at most, and each of those then stays for its output.
			steps := map[Role]float64{Aggregated: d.meanOutput + 1, Prefill: 2}[s.role]
			running = min(running, steps*max(float64(s.Profile.MaxBatchedTokens*s.Plan.PP)/d.meanInput, 1))
		}
		clients += (saturation*running + spareClients) * float64(s.Plan.Replicas*s.Plan.DP)
	}
	return int(min(clients, workload.MaxInFlight))
}

// overCapacity reports whether requests arrive faster than they can be served.
func (s *simulation) overCapacity() bool {
	return s.capacity > 0 && s.Workload.RateAt(s.meter.lastArrival) > s.capacity
}

// overloaded reports whether an open loop falls behind. A constant rate is judged
// by the capacity, whatever the run's length. Other arrivals are judged by their backlog too.
func (s *simulation) overloaded(series []metrics.Point) bool {
	switch w := &s.Workload; {
	case w.Closed():
		return false
	case s.spilled || s.swamped || s.overCapacity():
		return true
	case s.capacity > 0 && w.Schedule == nil:
		return false
	}
	return s.meter.longestQueue > longBacklog || backlogGrows(series, s.meter.lastArrival, s.meter.requests.Offered)
}

// backlogGrows reports whether the queue kept growing until the last arrival.
// It compares the queue's lowest levels, which bursts that drain leave alone.
// Under steady overload, that of the last quarter is 1.5 times that of the
// third and 3 times that of the second.
func backlogGrows(series []metrics.Point, lastArrival time.Duration, offered int64) bool {
	lows, peak := slices.Repeat([]float64{math.Inf(1)}, 4), 0.0
	for _, p := range series {
		if quarter := 4 * p.Seconds / max(lastArrival.Seconds(), 1e-9); quarter < 4 {
			lows[int(quarter)] = min(lows[int(quarter)], p.Queued)
		}
		peak = max(peak, p.Queued)
	}
	if math.IsInf(slices.Max(lows), 1) { // arrivals ended in the first moments of the run
		return peak > max(10, float64(offered)/4)
	}
	return lows[3] > max(10, 0.01*float64(offered)) && lows[3] > lows[2] && lows[3] > 1.5*lows[1]
}
