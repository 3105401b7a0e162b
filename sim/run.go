package sim

import (
	"context"
	"slices"
	"time"

	"moesim/input"
	"moesim/internal/metrics"
	"moesim/sim/internal/cluster"
	"moesim/sim/internal/kv"
	"moesim/sim/internal/scheduler"
	"moesim/sim/internal/step"
	"moesim/units"
	"moesim/workload"
)

// pollEvents is how many events pass between looks at the context and reports of progress, when steps are pooled.
const pollEvents = 256

// A simulation joins a workload's clients to a cluster, and measures what passes between them.
type simulation struct {
	*deployment
	cluster *cluster.Cluster
	clients workload.Clients
	meter   *meter
	steady  *steadyState // nil unless the steady state is measured
	books   books
	caches  cacheMeter

	sessionRun *sessionRun // nil unless the workload has sessions

	inFlight int
	room     int           // the most requests in flight; later arrivals wait outside, and keep their times
	spilled  bool          // some request has had to
	wakeAt   time.Duration // of the latest event that was scheduled for an arrival
	spare    []*scheduler.Request

	capacity         float64 // requests a second, or 0 if unknown
	probing, stopped bool    // a run that finds a capacity stops as soon as its window closes
	backlog          backlog
	stepped          int64 // the effort of all steps

	timeline []TimedStep
}

// Run simulates a workload to its end. An error is a fault in the configuration,
// which [input.Problems] lists, a mistake of one of its [Policies], or the context's.
func Run(ctx context.Context, c Config) (*Result, error) {
	probes := !c.SkipCapacity && !c.scales() && !c.Workload.HasSessions() && (c.Workload.Rate > 0 || c.Workload.Schedule != nil)
	if (probes && c.Workload.Endless() || c.Autoscale != nil) && c.Pools == nil { // the runs share their routed samples
		c.Pools = new(Pools)
	}
	d, err := deploy(&c)
	if err != nil {
		return nil, err
	}
	if err := d.checkRoom(); err != nil {
		return nil, err
	}
	if err := d.findGoals(ctx); err != nil {
		return nil, err
	}
	var capacity float64
	if probes && c.Workload.Endless() { // it decides how long the run is
		capacity, err = d.findCapacity(ctx)
		if err != nil {
			return nil, err
		}
	}
	s, err := newSimulation(d, capacity)
	if err != nil {
		return nil, err
	}
	if err := s.run(ctx); err != nil {
		return nil, err
	}
	if probes && !c.Workload.Endless() {
		s.capacity, err = s.capacityAfterRun(ctx)
		if err != nil {
			return nil, err
		}
	}
	return s.result(), nil
}

// newSimulation starts a workload's clients. The caller must run it, which closes them.
func newSimulation(d *deployment, capacity float64) (*simulation, error) {
	s := &simulation{deployment: d, meter: newMeter(d.Config), room: workload.MaxInFlight, capacity: capacity}
	s.cluster = cluster.New(d.roles(), d.Seed, s)
	if err := s.startClients(); err != nil {
		return nil, err
	}
	s.caches.ideal = kv.NewIdeal()
	scheduleFaults(s.cluster, d.Faults)
	s.scheduleResizes()
	s.scheduleWindow()
	if d.scales() {
		scaler, startup := d.scaler()
		s.cluster.Scale(scaler, startup, d.Autoscale != nil)
	}
	return s, nil
}

func (s *simulation) now() time.Duration { return s.cluster.Now }

func (s *simulation) run(ctx context.Context) error {
	defer s.clients.Close()
	return s.cluster.Guarded(func() error { return s.loop(ctx) })
}

func (s *simulation) loop(ctx context.Context) error {
	c, poll := s.cluster, pollEvents
	if s.Fidelity == Exact {
		poll = 1
	}
	for n := 0; !s.stopped && (!s.clients.Done() || s.inFlight > 0 && s.clients.Err() == nil); n++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		if n%poll == 0 {
			s.reportProgress()
		}
		if s.sendIfDue() {
			continue
		}
		at := c.NextTime()
		if at > horizon {
			return input.Problemf("workload", "the run would last over ten simulated years").Try("send fewer or shorter requests, or check the units of the rates")
		}
		if at > c.Now {
			s.meter.series.Hold(c.Now, at, float64(max(s.inFlight-c.Running, 0)), float64(c.Running), float64(c.Blocks)/float64(max(c.AllBlocks, 1)))
		}
		c.Advance()
	}
	return s.clients.Err()
}

func (s *simulation) reportProgress() {
	offered := s.meter.requests.Offered
	switch {
	case s.OnProgress == nil || offered == 0:
	case s.Workload.Endless() && s.sessionRun != nil:
		s.OnProgress(s.sessionRun.progress())
	case s.Workload.Endless(): // its length is not known, but its effort seldom passes the limit by much
		s.OnProgress(float64(s.effort()) / float64(s.effort()+maxEffort))
	default:
		s.OnProgress(s.clients.Progress() * (1 - float64(s.inFlight)/float64(offered)))
	}
}

// sendIfDue sends the next request if its time has come, or else makes sure that the clock will stop at that time.
func (s *simulation) sendIfDue() bool {
	at, ok := s.clients.Due()
	switch {
	case !ok:
		return false
	case at > s.now():
		if at != s.wakeAt {
			s.wakeAt = at
			s.cluster.At(at, func() {})
		}
		return false
	case s.inFlight >= s.room:
		s.spilled = true
		return false
	}
	s.send(s.clients.Send(s.now()))
	return true
}

func (s *simulation) send(sent workload.Request) {
	var req *scheduler.Request
	if n := len(s.spare); n > 0 {
		req, s.spare = s.spare[n-1], s.spare[:n-1]
	} else {
		req = new(scheduler.Request)
	}
	if s.Measure.Phase == PrefillOnly {
		sent.Output = 1
	}
	req.Reset(s.meter.requests.Offered, sent)
	s.inFlight++
	s.meter.offered(s.now())
	s.backlog.note(s)
	accepted := req.Input+req.Output <= s.Model.MaxContext && s.cluster.Accepts(req)
	if s.steady != nil {
		s.steady.sent(req, accepted)
	} else if s.sessionRun != nil {
		s.sessionRun.sent()
	}
	if accepted {
		req.Ideal = s.idealHit(&req.Request)
		s.cluster.Submit(req)
		if s.sessionRun != nil {
			s.sessionRun.routed(req)
		}
	} else {
		s.end(req, Rejected, -1, -1)
	}
}

func (s *simulation) end(req *scheduler.Request, fate Fate, replica, dpRank int) {
	now := s.now()
	record := Record{
		ID: req.ID, Fate: fate, Arrival: req.Arrival, Input: req.Input, Output: req.Output, Class: req.Class,
		Replica: replica, DPRank: dpRank, Preemptions: req.Preempted, Retries: int(req.Retries), Prefix: req.Prefix,
		Session: req.Session, Turn: req.Turn,
	}
	if fate == Completed {
		record.Cached, record.Queue = req.Cached, req.Started-req.Arrival
		record.TTFT, record.E2E = req.FirstToken-req.Arrival, now-req.Arrival
		if req.Output > 1 {
			record.TPOT = (now - req.FirstToken) / time.Duration(req.Output-1)
		}
		record.cachedIn, record.ideal = req.CachedIn, req.Ideal
		s.followCaches(&record)
	}
	s.meter.record(now, &record)
	if s.steady != nil {
		s.steady.ended(&record)
	}
	if s.OnRequest != nil {
		s.OnRequest(record)
	}
	s.inFlight--
	if s.sessionRun != nil {
		s.sessionRun.ended(&req.Request, &record)
	} else {
		s.clients.Ended(now, &req.Request)
	}
	s.spare = append(s.spare, req)
}

// Stepped implements [cluster.Observer], as do the next five.
func (s *simulation) Stepped(r *cluster.Replica, work *step.Step, times []units.Micros) {
	s.stepped += int64(stepEffort + len(work.Batches))
	if r.Forward.Exact() {
		s.stepped += exactEffort
	}
	if r.Role().Finishes && s.popularity != nil {
		s.meter.series.Sample(metrics.Imbalance, work.Start, r.Forward.Imbalance, 1)
	}
	if r.Index == 0 && slices.Contains(s.TimelineSteps, r.Steps) {
		s.timeline = append(s.timeline, timedStep(r, work, times))
	}
}

func (s *simulation) Repeated(r *cluster.Replica, repeat cluster.Repeat, out *scheduler.Outcome) {
	first, last := repeat.Work.Start, repeat.Work.Start+time.Duration(repeat.Steps-1)*repeat.Length
	s.stepped += int64(stepEffort + len(repeat.Work.Batches))
	s.meter.emitted(first, last, out)
	if r.Role().Finishes && s.popularity != nil {
		s.meter.series.Spread(metrics.Imbalance, first, last, r.Forward.Imbalance, float64(repeat.Steps))
	}
	if r.Index == 0 && s.TimelineSteps != nil {
		s.timeline = append(s.timeline, repeatedSteps(r, repeat, s.TimelineSteps)...)
	}
}

func (s *simulation) Emitted(out *scheduler.Outcome) { s.meter.emitted(s.now(), s.now(), out) }

func (s *simulation) Interrupted(req *scheduler.Request, retried bool) {
	s.meter.lost(req.Generated(), req.FirstToken, s.now())
	if retried {
		s.meter.requests.Retried++
	}
}

func (s *simulation) LiveSessions() int {
	if s.sessionRun == nil {
		return 0
	}
	return s.sessionRun.sessions.Live()
}

func (s *simulation) Left(req *scheduler.Request, completed bool, replica, dpRank int) {
	fate := Failed
	if completed {
		fate = Completed
	}
	s.end(req, fate, replica, dpRank)
}

// first returns the replica that stands for all in timelines, placements and rebalances.
func (s *simulation) first() *cluster.Replica { return s.cluster.Roles[0].Replicas[0] }
