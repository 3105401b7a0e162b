package sim

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"

	"moesim/internal/metrics"
	"moesim/sim/internal/scheduler"
	"moesim/workload"
)

// SessionResult has the figures of a workload of sessions, within the measuring window. Sub-agents count with their session.
type SessionResult struct {
	Measured int64 `json:"measured"` // sessions that had a turn measured
	Finished int64 `json:"finished"`
	// MeanLive counts sessions in a pause too. MeanInFlight counts the turns that are queued or running.
	MeanLive     float64 `json:"mean_live"`
	MeanInFlight float64 `json:"mean_in_flight"`

	// TotalTokensPerSPerGPU counts outputs and whole prompts, cached or not, as AgentX does.
	TotalTokensPerSPerGPU *float64      `json:"total_tokens_per_s_per_gpu"`
	Interactivity         Interactivity `json:"interactivity"`

	// MovedTokens is the part of [CacheResult.RecomputedTokens] in turns that the router sent to another DP rank than the turn before.
	MovedTokens int64 `json:"moved_tokens"`

	// A first turn has its whole prompt to compute, and a later one only what the cache lacks.
	FirstTurnTTFT Distribution `json:"first_turn_ttft_ms"`
	LaterTurnTTFT Distribution `json:"later_turn_ttft_ms"`

	// These have one sample for each session, and are nil without any.
	Turns       *Spread `json:"turns"`
	HitRate     *Spread `json:"hit_rate"`
	MeanTTFTMS  *Spread `json:"mean_ttft_ms"`
	WorstTTFTMS *Spread `json:"worst_ttft_ms"`
	// DurationS is from first turn to last answer, of the finished sessions that did not start part-way.
	DurationS *Spread `json:"duration_s"`
}

// ThrashingShortfall is how far a hit rate may fall below the ideal before the caches count as thrashing.
// Agents, with an ideal near 97%, then have four times the tokens to compute.
const ThrashingShortfall = 0.1

// Thrashes reports whether sessions have to compute much of their history again.
func (r *Result) Thrashes() bool {
	return r.Sessions != nil && r.PrefixHitRate != nil && r.Cache.IdealHitRate-*r.PrefixHitRate > ThrashingShortfall
}

// Scatters reports whether sessions thrash mostly because the router moves them, and not for want of space.
func (r *Result) Scatters() bool {
	return r.Thrashes() && 2*r.Sessions.MovedTokens > r.Cache.RecomputedTokens
}

// Interactivity is the output tokens a second that nine turns in ten reach, as AgentX defines it.
type Interactivity struct {
	DecodeP90   *float64 `json:"p90_tokens_per_s"`     // one over the 90th percentile of TPOT
	EndToEndP90 *float64 `json:"e2e_p90_tokens_per_s"` // the same of a turn's whole time for each token, so with its TTFT
}

// A Spread sums up one figure over sessions.
type Spread struct {
	Mean float64 `json:"mean"`
	P10  float64 `json:"p10"`
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
}

func spreadOf(values []float64) *Spread {
	if len(values) == 0 {
		return nil
	}
	slices.Sort(values)
	at := func(p float64) float64 { return stat.Quantile(p, stat.Empirical, values, nil) }
	return &Spread{stat.Mean(values, nil), at(0.1), at(0.5), at(0.9)}
}

// usualSessionWindow is for how long AgentX measures, and the least that sessions without an end are measured.
const usualSessionWindow = time.Hour

// A sessionRun measures a workload of sessions. They last too long to settle within a run, so
// they start part-way, and the window opens as soon as the requests that fill the caches have ended.
type sessionRun struct {
	*simulation
	sessions *workload.SessionClients
	closing  time.Duration // the earliest end of a run of open length
	batches  *metrics.Batches

	lived              [2]float64 // session-seconds, at the window's opening and close
	closed             bool
	first, later, each *metrics.Histogram // TTFTs, and whole times for each token
	inFlightS          float64            // summed over turns
	tallies            map[int64]*sessionTally
	samples            struct{ turns, hitRate, meanTTFT, worstTTFT, duration []float64 }
	finished           int64
	unserved           int64 // measured turns that had no token yet when the window closed

	places      map[int64]map[int64]place // by session, then by agent
	movedTokens int64
}

// A place is where an agent's latest turn was sent.
type place struct {
	target int32
	moved  bool // the turn before went elsewhere
}

// A sessionTally is what was measured of one session.
type sessionTally struct {
	turns, input, cached int
	ttft, worstTTFT      time.Duration
}

// startClients starts the workload, and prepares for the kind of window that it has.
func (s *simulation) startClients() (err error) {
	if !s.Workload.HasSessions() {
		s.clients, err = workload.Start(s.Workload, s.Seed)
		s.stopAfterDuration()
		return err
	}
	clients, err := workload.StartSessions(s.Workload, s.Seed, s.Measure.Steady)
	if err != nil {
		return err
	}
	r := &sessionRun{
		simulation: s, sessions: clients, tallies: map[int64]*sessionTally{}, places: map[int64]map[int64]place{},
		first: metrics.NewHistogram(), later: metrics.NewHistogram(), each: metrics.NewHistogram(),
	}
	s.clients, s.sessionRun = clients, r
	if !clients.Warming() {
		r.open()
	}
	if s.Measure.timed() {
		s.cluster.At(s.meter.from, func() { r.lived[0] = clients.SessionSeconds(s.now()) })
	}
	if s.Measure.Until > 0 {
		s.cluster.At(s.meter.until, r.countLived)
	}
	return nil
}

func (s *simulation) stopAfterDuration() {
	if d := s.Workload.Duration.Std(); d > 0 {
		s.cluster.At(s.now()+d, func() { s.clients.Stop() })
	}
}

func (r *sessionRun) open() {
	r.closing = max(r.now()+usualSessionWindow, r.lastChange()+r.lastChange()/4)
	if !r.sessions.Resumed() {
		r.stopAfterDuration()
		return
	}
	r.meter.restart(r.now())
	r.meter.longestQueue = 0
	r.openAccounts()
	r.batches = metrics.NewBatches(r.now(), max(int64(r.Workload.Concurrency), batchRequests))
	if d := r.Workload.Duration.Std(); d > 0 {
		r.cluster.At(r.now()+d, r.close)
	}
}

// close ends the load and the window. The turns that are out are still followed to their ends.
func (r *sessionRun) close() {
	r.sessions.Stop()
	r.countLived()
	r.closeAccounts()
	r.meter.until = r.now()
}

func (r *sessionRun) countLived() {
	r.lived[1], r.closed = r.sessions.SessionSeconds(r.now()), true
}

// sent closes a steady window at the last turn that is asked for or, if none is, once it has lasted and holds enough.
func (r *sessionRun) sent() {
	if !r.sessions.Resumed() || r.sessions.Warming() {
		return
	}
	enough := r.Workload.Endless() && r.now() >= r.closing && r.meter.requests.Offered-r.meter.firstID >= usualRequests
	if enough || r.sessions.Done() {
		r.close()
	}
}

// routed notes where a turn was sent.
func (r *sessionRun) routed(req *scheduler.Request) {
	session := r.sessions.Standing(&req.Request).Session
	if r.places[session] == nil {
		r.places[session] = map[int64]place{}
	}
	before, known := r.places[session][req.Session]
	r.places[session][req.Session] = place{req.Target, known && before.target != req.Target}
}

// progress is that of a run of open length.
func (r *sessionRun) progress() float64 {
	if r.sessions.Warming() {
		return 0
	}
	return min(float64(r.now())/float64(r.closing), float64(r.meter.requests.Offered-r.meter.firstID)/usualRequests, 1)
}

// ended takes in a turn that has ended, and tells the clients.
func (r *sessionRun) ended(req *workload.Request, record *Record) {
	now, warming, standing := r.now(), r.sessions.Warming(), r.sessions.Standing(req)
	if !warming && r.meter.takes(now, record) {
		r.measure(record, standing)
	}
	if standing.Last {
		delete(r.places, standing.Session)
	}
	r.sessions.Ended(now, req)
	if warming && !r.sessions.Warming() {
		r.open()
	}
}

func (r *sessionRun) measure(record *Record, standing workload.Standing) {
	if record.Fate == Completed {
		t := r.tallies[standing.Session]
		if t == nil {
			t = new(sessionTally)
			r.tallies[standing.Session] = t
		}
		t.turns, t.input, t.cached = t.turns+1, t.input+record.Input, t.cached+record.Cached
		t.ttft, t.worstTTFT = t.ttft+record.TTFT, max(t.worstTTFT, record.TTFT)
		if r.places[standing.Session][record.Session].moved {
			r.movedTokens += int64(record.recomputed)
		}
		ttft := r.later
		if record.Turn == 0 {
			ttft = r.first
		}
		ttft.Add(record.TTFT, 1)
		if record.Arrival+record.TTFT > r.meter.until {
			r.unserved++
		}
		r.each.Add(record.E2E/time.Duration(record.Output), 1)
		r.inFlightS += max(min(r.now(), r.meter.until)-max(record.Arrival, r.meter.from), 0).Seconds()
		if r.batches != nil && !r.closed {
			r.batches.Add(r.now(), record.TTFT, record.TPOT, record.Output)
		}
	}
	if !standing.Last {
		return
	}
	r.finished++
	r.sample(standing.Session)
	if !standing.Resumed {
		r.samples.duration = append(r.samples.duration, (r.now() - standing.Start).Seconds())
	}
}

// sample turns a session's tally, if it has one, into a sample of each figure.
func (r *sessionRun) sample(session int64) {
	t, s := r.tallies[session], &r.samples
	if t == nil {
		return
	}
	delete(r.tallies, session)
	s.turns, s.hitRate = append(s.turns, float64(t.turns)), append(s.hitRate, float64(t.cached)/float64(t.input))
	s.meanTTFT = append(s.meanTTFT, metrics.Milliseconds(t.ttft)/float64(t.turns))
	s.worstTTFT = append(s.worstTTFT, metrics.Milliseconds(t.worstTTFT))
}

// servingSeconds returns how long the measured requests take at the pace of a window. That is its own length, except that one
// of sessions opens with no turn waiting and may close with many, which are measured but were not served in it.
func (s *simulation) servingSeconds(windowS float64) float64 {
	if s.sessionRun == nil || s.meter.completed == 0 {
		return windowS
	}
	return windowS * float64(s.meter.completed) / float64(max(s.meter.completed-s.sessionRun.unserved, 1))
}

// describe adds the window and the sessions' figures to a result.
func (r *sessionRun) describe(result *Result) {
	switch w := &result.Window; {
	case !r.Measure.Steady:
	case result.Overloaded:
		w.Unsteady = Overload
	case r.lastChange() > 0:
		w.Unsteady = Changing
	case !r.sessions.Resumed():
		w.Unsteady = TooFewRequests
	default:
		w.Steady, w.Precision = true, r.batches.Precision()
		w.Converged = w.Precision.Within(goal)
	}
	if !r.closed {
		r.countLived()
	}
	for _, session := range slices.Collect(maps.Keys(r.tallies)) {
		r.sample(session)
	}
	s, seconds := &r.samples, max(result.DurationS, 1e-9)
	result.Sessions = &SessionResult{
		Measured: int64(len(s.turns)), Finished: r.finished, MovedTokens: r.movedTokens,
		MeanLive: max(r.lived[1]-r.lived[0], 0) / seconds, MeanInFlight: r.inFlightS / seconds,
		Interactivity: Interactivity{tokensPerS(result.TPOT.P90), tokensPerS(r.each.Distribution().P90)},
		FirstTurnTTFT: r.first.Distribution(), LaterTurnTTFT: r.later.Distribution(),
		Turns: spreadOf(s.turns), HitRate: spreadOf(s.hitRate), DurationS: spreadOf(s.duration),
		MeanTTFTMS: spreadOf(s.meanTTFT), WorstTTFTMS: spreadOf(s.worstTTFT),
	}
}

// idleWarning is for recordings that were replayed once, of which a few long ones then take most of the time.
func (d *deployment) idleWarning(r *Result) []string {
	w := &d.Workload
	if w.Recorded == nil || r.Sessions.MeanLive >= float64(min(w.Concurrency, len(w.Recorded.All)))/2 {
		return nil
	}
	const text = "the trace was replayed once, so only %.1f sessions were live on average and throughput says little; " +
		"give workload.duration for a steady state"
	return []string{fmt.Sprintf(text, r.Sessions.MeanLive)}
}

func tokensPerS(msPerToken *float64) *float64 {
	if msPerToken == nil {
		return nil
	}
	return ratio(1000, *msPerToken)
}
