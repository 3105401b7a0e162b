package sim

import (
	"context"
	"math/rand/v2"
	"time"

	"moesim/input"
	"moesim/sim/internal/event"
	"moesim/sim/internal/scheduler"
	"moesim/sim/internal/step"
	"moesim/workload"
)

// pollEvents is how many events pass between reports of progress, when steps are pooled.
const pollEvents = 256

// A happening is an event of the simulation.
type happening struct {
	replica *replica
	request *scheduler.Request
	number  uint32 // tells an event that a fault has voided
	index   int32  // of a lane or a fault
	kind    kind
}

type kind uint8

const (
	requestArrives kind = iota
	replicaWakes
	stepEnds
	transferEnds
	faultStarts
	faultEnds
	windowOpens
	windowCloses
)

// A simulation is the state of one run.
type simulation struct {
	*deployment
	now    time.Duration
	events event.Queue[time.Duration, happening]
	meter  *meter
	steady *steadyState // nil unless the steady state is measured
	books  books

	capacity         float64 // requests a second, or 0 if unknown
	probing, stopped bool    // a run that finds a capacity stops as soon as its window closes
	swamped          bool    // a run of open length was ended by its backlog
	stepped          int64   // the effort of all steps
	backlog          backlog

	stream  *workload.Stream
	next    workload.Request // the next to be sent
	more    bool             // whether there is one
	clients int              // of a closed loop, that have no request out
	room    int              // the most requests in flight; later arrivals wait outside, and keep their times
	outside bool             // the next request has arrived, and waits for room
	spilled bool             // some request has had to
	spare   []*scheduler.Request

	inFlight, running, blocks, totalBlocks int

	transfers  transfers
	active     []bool // for each fault
	acceptance *rand.Rand
	timeline   []TimedStep

	step    step.Step
	outcome scheduler.Outcome
}

// Run simulates a workload to its end. An error is either a fault in the
// configuration, which [input.IsProblem] reports, or the context's.
func Run(ctx context.Context, c Config) (*Result, error) {
	probes := !c.SkipCapacity && (c.Workload.Rate > 0 || c.Workload.Schedule != nil)
	if probes && c.Workload.Endless() && c.Pools == nil { // the two runs share their routed samples
		c.Pools = new(Pools)
	}
	d, err := deploy(&c)
	if err != nil {
		return nil, err
	}
	if err := d.checkRoom(); err != nil {
		return nil, err
	}
	stream, err := workload.Open(c.Workload, c.Seed)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	var capacity float64
	if probes && c.Workload.Endless() { // it decides how long the run is
		if capacity, err = d.findCapacity(ctx); err != nil {
			return nil, err
		}
	}
	s := newSimulation(d, stream, capacity)
	if err := s.run(ctx); err != nil {
		return nil, err
	}
	if probes && !c.Workload.Endless() {
		if s.capacity, err = s.capacityAfterRun(ctx); err != nil {
			return nil, err
		}
	}
	return s.result(), nil
}

func newSimulation(d *deployment, stream *workload.Stream, capacity float64) *simulation {
	const acceptanceStream = 0x6d7470
	s := &simulation{
		deployment: d, stream: stream, meter: newMeter(d.Config), room: workload.MaxInFlight, capacity: capacity,
		active: make([]bool, len(d.Faults)), acceptance: rand.New(rand.NewPCG(d.Seed, acceptanceStream)),
	}
	replicas, gpus := 0, 0
	for _, side := range d.sides() {
		side.start(d, replicas, gpus)
		replicas, gpus = replicas+side.Plan.Replicas, gpus+side.Plan.GPUs()
		s.totalBlocks += side.Plan.Replicas * side.Plan.DP * side.replicas[0].memories[0].Blocks
	}
	if d.prefill != nil {
		s.transfers = newTransfers(d)
	}
	s.scheduleFaults()
	s.scheduleWindow()
	s.more = stream.Next(&s.next)
	if d.Workload.Closed() {
		s.clients = d.Workload.Concurrency
	} else if s.more {
		s.events.Schedule(s.next.Arrival, happening{kind: requestArrives})
	}
	return s
}

func (s *simulation) run(ctx context.Context) error {
	poll := pollEvents
	if s.Fidelity == Exact {
		poll = 1
	}
	for n := 0; (s.more || s.inFlight > 0) && !s.stopped; n++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		if n%poll == 0 {
			s.reportProgress()
		}
		if !s.more && s.stream.Err() != nil {
			break
		}
		if s.outside && s.inFlight < s.room {
			s.arrive()
			continue
		}
		if s.clients > 0 && s.more {
			s.clients--
			s.next.Arrival = s.now
			s.send()
			continue
		}
		e := s.events.Next()
		if at := s.events.Now(); at > horizon {
			return input.Problemf("workload", "the run would last over ten simulated years").Try("send fewer or shorter requests, or check the units of the rates")
		} else if at > s.now {
			s.meter.series.Hold(s.now, at, float64(max(s.inFlight-s.running, 0)), float64(s.running), float64(s.blocks)/float64(max(s.totalBlocks, 1)))
			s.now = at
		}
		s.handle(&e)
	}
	return s.stream.Err()
}

func (s *simulation) reportProgress() {
	offered := s.meter.requests.Offered
	switch {
	case s.OnProgress == nil || offered == 0:
	case s.Workload.Endless(): // its length is not known, but its effort seldom passes the limit by much
		s.OnProgress(float64(s.effort()) / float64(s.effort()+maxEffort))
	default:
		s.OnProgress(s.stream.Progress() * (1 - float64(s.inFlight)/float64(offered)))
	}
}

func (s *simulation) handle(e *happening) {
	switch r := e.replica; e.kind {
	case requestArrives:
		s.arrive()
	case replicaWakes:
		if r.wakeAt == s.now {
			r.wakeAt = 0
		}
		s.launch(r)
	case stepEnds:
		if l := &r.lanes[e.index]; l.number == e.number {
			s.endStep(r, l)
			s.launch(r)
		}
	case transferEnds:
		s.endTransfer(e)
	case faultStarts, faultEnds:
		s.switchFault(int(e.index), e.kind == faultStarts)
	case windowOpens:
		s.openAccounts()
	case windowCloses:
		s.closeAccounts()
	}
}

// arrive sends an open loop's next request, if there is room for it.
func (s *simulation) arrive() {
	s.outside = s.more && s.inFlight >= s.room
	s.spilled = s.spilled || s.outside
	if s.outside || !s.more {
		return
	}
	s.send()
	if s.more {
		s.events.Schedule(max(s.next.Arrival, s.now), happening{kind: requestArrives})
	}
}

// send offers the next request of the workload.
func (s *simulation) send() {
	var req *scheduler.Request
	if n := len(s.spare); n > 0 {
		req, s.spare = s.spare[n-1], s.spare[:n-1]
	} else {
		req = new(scheduler.Request)
	}
	if s.Measure.Phase == PrefillOnly {
		s.next.Output = 1
	}
	req.Reset(s.meter.requests.Offered, s.next)
	s.inFlight++
	s.more = s.stream.Next(&s.next)
	s.meter.offered(s.now)
	s.backlog.note(s)
	accepted := s.accepts(req)
	if s.steady != nil {
		s.steady.sent(req, accepted)
	}
	if accepted {
		s.submit(req)
	} else {
		s.end(req, Rejected, nil)
	}
}

// accepts reports whether a request could run on an idle deployment.
func (s *simulation) accepts(req *scheduler.Request) bool {
	if req.Input+req.Output > s.Model.MaxContext {
		return false
	}
	if s.prefill != nil && !s.prefill.router.targets[0].scheduler.Accepts(req, false) {
		return false
	}
	return s.serve.router.targets[0].scheduler.Accepts(req, s.serve.role == Decode)
}

// submit takes a request through a front end, to the queue of the DP rank that the router picks.
func (s *simulation) submit(req *scheduler.Request) {
	entry := s.serve
	if s.prefill != nil {
		entry = s.prefill
	}
	t := entry.router.assign(req)
	r := t.replica
	if entry.role == Decode {
		t.scheduler.Expect(req)
		req.Ready = s.now
	} else {
		req.Ready = r.frontEnds.take(s.now, req.Input, float64(s.running)/float64(entry.Plan.Replicas), entry.timer.Terms())
		t.scheduler.Add(req)
	}
	if !t.lane.busy {
		s.wake(r, max(req.Ready, 1))
	}
}

// leave ends a request that a side's router had assigned.
func (s *simulation) leave(from *side, req *scheduler.Request, fate Fate) {
	from.router.count(req, -1)
	s.end(req, fate, &from.router.targets[req.Target])
}

func (s *simulation) end(req *scheduler.Request, fate Fate, at *target) {
	record := Record{
		ID: req.ID, Fate: fate, Arrival: req.Arrival, Input: req.Input, Output: req.Output, Class: req.Class,
		Replica: -1, DPRank: -1, Preemptions: req.Preempted, Retries: int(req.Retries), Prefix: req.Prefix,
	}
	if at != nil {
		record.Replica, record.DPRank = at.replica.index, at.dpRank
	}
	if fate == Completed {
		record.Cached, record.Queue = req.Cached, req.Started-req.Arrival
		record.TTFT, record.E2E = req.FirstToken-req.Arrival, s.now-req.Arrival
		if req.Output > 1 {
			record.TPOT = (s.now - req.FirstToken) / time.Duration(req.Output-1)
		}
	}
	s.meter.record(s.now, &record)
	if s.steady != nil {
		s.steady.ended(&record)
	}
	if s.OnRequest != nil {
		s.OnRequest(record)
	}
	s.inFlight--
	if s.Workload.Closed() {
		s.clients++
	}
	s.spare = append(s.spare, req)
}
