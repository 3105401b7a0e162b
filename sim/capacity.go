package sim

import (
	"context"
	"math"
	"slices"
	"time"

	"moesim/internal/metrics"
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
	if s.inFlight-s.cluster.Running < s.cluster.Running/queuedShare+spareClients*s.cluster.Roles[0].Queues() {
		b.since, b.before = s.now(), ended
	}
	b.ended, b.running = ended-b.before, int64(s.cluster.Running)
}

// capacityAfterRun saves the probe if the run itself ended with a long stretch of clear overload.
func (s *simulation) capacityAfterRun(ctx context.Context) (float64, error) {
	const clearly = 1.1
	b, w := &s.backlog, &s.Workload
	if s.lastChange() == 0 && b.ended >= max(warmupTurnovers*b.running, usualRequests) {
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
	c.Autoscale = nil
	if n := len(c.Resizes); n > 0 { // at the size at which it ends
		c.Serve, c.Resizes = c.Serve.withDP(c.Resizes[n-1].DP, c.Model.Experts), nil
		c.Faults = nil
	}
	c.SLO, c.Measure = SLO{}, Measure{Phase: c.Measure.Phase, Steady: true, Rebalanced: c.Measure.Rebalanced}
	w := &c.Workload
	w.Requests, w.Duration, w.Rate, w.Burstiness, w.Schedule, w.Speedup = 0, 0, 0, 0, nil, 0

	c.Faults = slices.DeleteFunc(slices.Clone(c.Faults), func(f Fault) bool { return !f.lasting() })
	for i := range c.Faults {
		c.Faults[i].At = 0
	}
	for _, s := range d.sides {
		copies = gcd(copies, s.Plan.Replicas)
	}
	routesByCache := d.Policies.Router != nil || d.Serve.Engine.RequestRouter.ReadsCaches() || d.Cache.Shared
	if copies <= maxProbedReplicas && (len(c.Faults) > 0 || routesByCache) {
		return c, 1
	}
	c.Faults = nil
	c.changeSides(func(s *Side) { s.Layout.Replicas = max(s.Layout.Replicas, 1) / copies })
	return c, copies
}

func gcd(a, b int) int {
	for b > 0 {
		a, b = b, a%b
	}
	return a
}

// probe finds the most that a closed loop gets out of a deployment. That is with
// every queue full, unless full caches then preempt so much that fewer clients get more.
func probe(ctx context.Context, c Config) (float64, error) {
	const thrashing, belowFull = 0.02, 0.9 // preemptions for each request, and the share of those that ran
	full, err := runProbe(ctx, c, 0)
	if err != nil {
		return 0, err
	}
	var preemptions int64
	for _, r := range full.cluster.Roles[0].Replicas {
		preemptions += r.Preemptions()
	}
	if float64(preemptions) <= thrashing*float64(full.meter.requests.Offered) {
		return full.probedRate(), nil
	}
	eased, err := runProbe(ctx, c, max(int(belowFull*float64(full.cluster.Running)), 1))
	if err != nil {
		return 0, err
	}
	return max(full.probedRate(), eased.probedRate()), nil
}

// runProbe runs a closed loop until its throughput is known. With 0 clients, it has enough to fill every queue.
func runProbe(ctx context.Context, c Config, clients int) (*simulation, error) {
	c.Workload.Concurrency = max(clients, 1)
	d, err := deploy(&c)
	if err != nil {
		return nil, err
	}
	running := clients
	if clients == 0 {
		c.Workload.Concurrency = d.saturatingClients()
		running = int(float64(c.Workload.Concurrency) / saturation)
	}
	s, err := newSimulation(d, 0)
	if err != nil {
		return nil, err
	}
	s.probing = true
	st := s.steady
	st.goal, st.maxEffort, st.lastChange, st.staggered = probeGoal, probeEffort, 0, min(st.staggered, int64(running))
	return s, s.run(ctx)
}

// probedRate returns the requests a second in a probe's window, or 0 if it had
// none. Rejected requests count, as they are part of the rate too.
func (s *simulation) probedRate() float64 {
	m := s.meter
	if !s.stopped || m.until == m.from {
		return 0
	}
	return float64(m.endID-m.firstID) / (m.until - m.from).Seconds()
}

// saturatingClients returns how many clients keep every DP rank's queue from emptying.
func (d *deployment) saturatingClients() int {
	var clients float64
	for _, s := range d.sides {
		running := min(float64(s.Profile.MaxRunningRequests), d.requestsInCache(s))
		if d.Workload.PrefixTokens == 0 && d.Workload.Classes == nil && d.Workload.Trace == "" && s.role != Decode {
			// Each step starts a budget's worth of prompts at most, and each of those then stays for its output.
			steps := map[Role]float64{Aggregated: d.lengths.MeanOutput + 1, Prefill: 2}[s.role]
			running = min(running, steps*max(float64(s.Profile.MaxBatchedTokens*s.Plan.PP)/d.lengths.MeanInput, 1))
		}
		clients += (saturation*running + spareClients) * float64(s.Plan.Replicas*s.Plan.DP)
	}
	return int(min(clients, workload.MaxInFlight))
}

// requestsInCache returns about how many running requests a DP rank's KV cache holds. They share their
// prefixes only as far as all of the rank's fit, and too many clients would leave a router's choices stale.
func (d *deployment) requestsInCache(s *side) float64 {
	w, l := &d.Workload, &d.lengths
	room, prefix := float64(s.KVTokens(int(l.MeanInput+l.MeanOutput))), float64(w.PrefixTokens)
	own, prefixes := max(l.MeanInput-prefix, 1)+l.MeanOutput/2, float64(max(w.Prefixes, 1))
	if s.Profile.RequestRouter.ReadsCaches() {
		prefixes = math.Ceil(prefixes / float64(s.Plan.Replicas*s.Plan.DP))
	}
	return max(room/(own+prefix), (room-prefixes*prefix)/own)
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
	case s.spilled || s.steady != nil && s.steady.swamped || s.overCapacity():
		return true
	case s.capacity > 0 && s.lastChange() == 0:
		return false
	case w.HasSessions(): // one long prompt can hold others up for a minute, on a deployment that keeps up
		queued := s.meter.queuedMS / float64(max(s.meter.completed, 1))
		return queued > metrics.Milliseconds(longBacklog) || backlogGrows(series, s.meter.lastArrival, s.meter.requests.Offered)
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
