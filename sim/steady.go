package sim

import (
	"cmp"
	"math"
	"math/rand/v2"
	"time"

	"moesim/internal/metrics"
	"moesim/sim/internal/scheduler"
)

// A turnover is as many requests as are in flight, which takes one request's lifetime.
const (
	warmupTurnovers = 2 // the least that a warm-up lasts
	// enoughTurnovers ends a warm-up whose series still wanders when its time is
	// up. A closed loop with fewer in all is measured whole.
	enoughTurnovers = 6
	windowTurnovers = 3 // the least that a run of open length measures

	fewestRequests = 100  // with fewer, a run is measured whole
	batchRequests  = 200  // so that each batch has two beyond its 99th percentile
	usualRequests  = 2000 // of a run of open length that cannot converge
	// mostOverloaded bounds such a run when it is overloaded, as its backlog is held in memory.
	mostOverloaded = 200_000
	// coldMultiple keeps the cold caches at the start of such a run to a small part of it.
	coldMultiple = 20
)

// Effort is counted in DP ranks' steps, which take about 40 ns each, so that a
// run's length never depends on the machine. So does an expert in a routed sample.
const (
	stepEffort    = 7 // beside that of its ranks
	requestEffort = 20
	exactEffort   = 400 // of a step that routes every token; far less than it takes, as such a run is asked to be slow
	// maxEffort stops a run that has not converged, after about a fifth of a CPU second.
	maxEffort = 3_200_000
	// furtherEffort is how many times that a run of several nodes may take, while it is far from converging.
	furtherEffort = 4
	// patientEffort is allowed for reaching a fault, a change of rate or a first rebalance.
	patientEffort = 25 * maxEffort
)

// A run has converged at the first precision, and earns a warning beyond the second.
var (
	goal      = metrics.Precision{Throughput: 0.02, TPOTP50: 0.02, TPOTP99: 0.02, TTFTP99: 0.04}
	tolerable = metrics.Precision{Throughput: 0.05, TPOTP50: 0.05, TPOTP99: 0.05, TTFTP99: 0.15}
)

type stage uint8

const (
	warming    stage = iota
	measuring        // the window is open
	finishing        // it has closed, and the load stays on until its requests end
	unwindowed       // no window will open, so the run is measured whole
)

// A steadyState finds a run's measuring window and, if the workload has no
// number of requests, its length. It measures the requests that arrive within the
// window and follows each to its end, so that long ones are neither lost nor favoured.
type steadyState struct {
	*simulation
	stage     stage
	why       Unsteady // if unwindowed
	goal      metrics.Precision
	maxEffort int64
	endless   bool

	staggered int64 // the first requests, whose outputs are cut short
	phases    *rand.Rand

	warmup               metrics.Warmup
	batches              *metrics.Batches
	startup              latencies
	turnover             int64 // when the window opened
	converged, tolerable bool  // as of the last batch
	swamped              bool  // a run of open length was ended by its backlog

	lastChange time.Duration // of those that come at set times; 0 if there are none
	stopAfter  int64         // requests, in a run of open length that cannot converge
}

func newSteadyState(s *simulation) *steadyState {
	const phaseStream = 0x7068617365
	w := &s.Workload
	st := &steadyState{
		simulation: s, goal: goal, maxEffort: maxEffort, endless: w.Endless(), startup: newLatencies(), phases: rand.New(rand.NewPCG(s.Seed, phaseStream)),
	}
	st.lastChange = s.lastChange()
	switch {
	case s.script != nil:
		st.staggered, st.why, st.endless = s.script.staggered, s.script.why, st.endless || s.script.brief
		if s.script.first == 0 {
			st.stage = unwindowed
		}
	case s.overCapacity() && st.lastChange == 0:
		st.stage, st.why = unwindowed, Overload
		st.stopAfter = int64(min(max(windowTurnovers*s.saturatingClients(), coldMultiple*s.coldRequests(), usualRequests), mostOverloaded))
	case w.Requests > 0 && w.Requests < max(enoughTurnovers*w.Concurrency, fewestRequests):
		st.stage, st.why = unwindowed, TooFewRequests
	case st.lastChange > 0 && !w.Closed():
		st.stage, st.why = unwindowed, Changing
	case w.Trace == "":
		st.staggered = int64(w.Concurrency)
	}
	return st
}

// lastChange returns when the last change comes that has a set time: a fault, a new
// rate or a shift of popularity, and the replicas' answer to it. It is 0 if there are none.
func (c *Config) lastChange() time.Duration {
	last := c.Skew.ShiftAt
	for _, f := range c.Faults {
		last = max(last, f.At+f.For+f.DownFor)
	}
	for _, resize := range c.Resizes {
		last = max(last, resize.At+2*cmp.Or(c.Serve.Balance.Regroup, defaultRegroup)) // and as long again for the weights
	}
	for _, step := range c.Workload.Schedule {
		last = max(last, step.At)
	}
	if c.Autoscale != nil {
		last = c.Autoscale.settled(last)
	}
	if c.scales() {
		last = max(last, 1)
	}
	return last.Std()
}

// sent moves the run on, after a request has been offered.
func (st *steadyState) sent(r *scheduler.Request, accepted bool) {
	if r.ID < st.staggered && accepted {
		// Clients that start together would finish together, and send their
		// prompts in waves. So each one's first output is cut to a random part.
		r.Output = 1 + st.phases.IntN(r.Output)
	}
	if st.script != nil {
		st.follow(st.script)
		return
	}
	switch st.stage {
	case warming:
		st.openIfWarm()
	case measuring:
		if st.converged || st.measuredEnough() {
			st.close()
		}
	case unwindowed:
		if st.endless && st.ranLongEnough() {
			st.clients.Stop()
		}
	}
	if st.endless && st.hopeless(accepted) {
		st.clients.Stop()
	}
}

// effort returns the work of the run so far.
func (s *simulation) effort() int64 {
	effort := s.stepped + requestEffort*s.meter.requests.Offered
	if experts := s.cluster.Roles[0].Experts; experts != nil {
		effort += experts.Sampled
	}
	return effort
}

// hopeless reports whether a run would never settle: it rejects everything, or
// its backlog is many times what saturates it.
func (st *steadyState) hopeless(accepted bool) bool {
	counts := &st.meter.requests
	if counts.Offered%usualRequests != 0 {
		return false
	}
	settling := st.stage != unwindowed && !st.Workload.Closed()
	st.swamped = settling && st.inFlight > enoughTurnovers*st.saturatingClients()+usualRequests
	return st.swamped || !accepted && counts.Rejected == counts.Offered-1
}

// ended takes in a request that has ended.
func (st *steadyState) ended(r *Record) {
	m := st.meter
	if r.Fate == Completed {
		early := st.stage == warming || r.ID < m.firstID
		if early && (!st.Workload.Closed() || r.ID < int64(st.Workload.Concurrency)) {
			st.startup.add(r)
		}
		switch {
		case st.stage == warming:
			st.warmup.Add(math.Log(float64(r.E2E+1) / float64(r.Output)))
		case st.stage == measuring && st.batches.Add(st.now(), r.TTFT, r.TPOT, r.Output) && (st.endless || st.probing):
			precision := st.batches.Precision()
			st.converged, st.tolerable = st.mayEnd() && precision.Within(st.goal), precision.Within(tolerable)
		}
	}
	if st.stage == finishing && st.endless && m.ended == m.endID-m.firstID {
		st.clients.Stop()
	}
}

func (st *steadyState) openIfWarm() {
	turnovers := float64(st.meter.requests.Completed) / float64(max(st.inFlight, 1))
	warm := st.warmup.Over() && st.meter.requests.Completed >= int64(st.coldRequests()) && turnovers >= st.leastWarmup() && !st.awaitsRebalance()
	late := st.effort() > st.maxEffort/2 && !st.awaitsRebalance()
	if !st.endless {
		late = st.clients.Progress() >= 0.5
	}
	switch {
	case st.lastChange > 0:
		st.skipBurst()
	case warm || late && (turnovers >= enoughTurnovers || st.staggered > 0 && turnovers >= 1 && !st.endless):
		st.open()
	case late && !st.endless:
		st.stage, st.why = unwindowed, TooFewRequests
	}
}

// leastWarmup returns the turnovers that pass before long outputs are present in
// their due share, which is half of the longest one's life. Latency hardly shows that.
func (st *steadyState) leastWarmup() float64 {
	return min(max(st.outputSpread()/2, warmupTurnovers), 2*enoughTurnovers)
}

// skipBurst measures a closed loop that has timed changes from the end of its
// opening burst, unless an outage comes first and ends the burst's own requests.
func (st *steadyState) skipBurst() {
	early := st.meter.requests.Failed+st.meter.requests.Retried > 0
	if !early && st.startup.ttft.Count()+st.meter.requests.Rejected < int64(st.Workload.Concurrency) {
		return
	}
	if !early {
		st.open()
	}
	st.stage, st.why = unwindowed, Changing
}

// awaitsRebalance reports whether periodic EPLB has yet to replace its first placement.
func (st *steadyState) awaitsRebalance() bool {
	b := st.first().Rebalancer
	return b != nil && b.Placed == 0 && !st.Measure.Rebalanced && st.effort() < patientEffort
}

func (st *steadyState) open() {
	st.stage, st.turnover = measuring, int64(max(st.inFlight, 1))
	st.meter.restart(st.now())
	st.openAccounts()
	size := max(st.turnover, batchRequests)
	if st.probing {
		size = max(st.turnover/probeBatches, batchRequests)
	}
	st.batches = metrics.NewBatches(st.now(), size)
}

func (st *steadyState) close() {
	st.stage = finishing
	st.meter.until, st.meter.endID = st.now(), st.meter.requests.Offered
	st.closeAccounts()
	st.stopped = st.probing
}

// mayEnd reports whether the window has seen what periodic EPLB costs.
func (st *steadyState) mayEnd() bool {
	b := st.first().Rebalancer
	return b == nil || b.Placed > 1
}

// measuredEnough reports whether the window must close, converged or not.
func (st *steadyState) measuredEnough() bool {
	m := st.meter
	if !st.endless { // the rest keep the load on for as long as the longest output takes
		done := st.clients.Progress()
		all := float64(m.requests.Offered) / done
		return (1-done)*all <= min(float64(st.turnover)*st.outputSpread(), all/4)
	}
	allowed := st.maxEffort
	if !st.probing && !st.tolerable && st.GPUs() > st.Serve.GPU.GPUsPerNode {
		allowed *= furtherEffort
	}
	return st.effort() > allowed && m.requests.Offered-m.firstID >= max(windowTurnovers*st.turnover, reliableSamples)
}

// ranLongEnough ends a run that is overloaded, or that has outlasted its timed
// changes by a quarter. Its figures depend on its length, so they cannot converge.
func (st *steadyState) ranLongEnough() bool {
	offered := st.meter.requests.Offered
	if st.stopAfter == 0 && (st.now() > st.lastChange || st.effort() > patientEffort) {
		st.stopAfter = max(offered+max(offered/4, windowTurnovers*int64(st.inFlight)), usualRequests)
	}
	return st.stopAfter > 0 && offered >= st.stopAfter
}

// turnedOver reports whether a run that was measured whole is mostly more than its ramp-up and drain.
func (st *steadyState) turnedOver() bool {
	m := st.meter
	return st.endless || m.completedByLastArrival >= (enoughTurnovers-1)*(m.requests.Completed-m.completedByLastArrival)
}

// describe adds the window to a result.
func (st *steadyState) describe(r *Result) {
	w := &r.Window
	switch {
	case r.Overloaded:
		w.Unsteady = Overload
	case st.why == "" && st.stage == warming, st.why == Changing && !st.turnedOver():
		w.Unsteady = TooFewRequests
	case st.why != "":
		w.Unsteady = st.why
	default:
		w.Steady, w.Precision = true, st.batches.Precision()
		w.Converged = w.Precision.Within(st.goal)
	}
	m := st.meter
	r.script = &script{staggered: st.staggered, offered: m.requests.Offered, why: w.Unsteady, effort: st.effort(), turnover: st.turnover, goals: st.goals}
	if st.batches != nil {
		r.Startup = new(st.startup.named("startup"))
		r.script.first, r.script.end = m.firstID, m.endID
	}
}
