package workload

import (
	"cmp"
	"container/heap"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"moesim/input"
	"moesim/internal/trace"
)

// SessionClients are the [Clients] of a workload of sessions. A turn that is
// rejected or lost counts as answered, and its session goes on.
type SessionClients struct {
	config  Config
	roster  *roster
	lanes   int    // the sessions that are kept live; 0 if they start at times
	pacer   *pacer // gives those times, unless the trace does
	laps    bool   // there is always another session
	resumed bool

	next      int           // the number of the next session
	nextStart time.Duration // and its time, if it has one
	more      bool          // there is one

	live    map[int64]*liveSession
	due     dueTurns
	out     map[turnKey]dueTurn
	held    int // turns, of the live sessions
	lastID  int64
	pushed  int64
	lived   float64 // seconds, summed over the sessions that are over
	warming int     // requests that fill the cache and have not ended
	origin  time.Duration
	now     time.Duration

	sent, turns int // the second is all that one lap has
	stall       stall
	stopped     bool
	err         error
}

type turnKey struct {
	session int64
	turn    int
}

// StartSessions checks a workload that [Config.HasSessions], and returns its clients. If steady is
// set and the sessions have no end and no times of their own, the first ones start part-way: each sends its
// previous prompt for one token, and they go on when all of those have ended.
func StartSessions(c Config, seed uint64, steady bool) (*SessionClients, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	r, err := newRoster(c, seed)
	if err != nil {
		return nil, err
	}
	s := &SessionClients{
		config: c, roster: r, lanes: c.Concurrency, laps: r.generator != nil || c.Duration > 0, more: true,
		live: map[int64]*liveSession{}, out: map[turnKey]dueTurn{},
	}
	for _, session := range r.recorded {
		s.turns += len(session.Turns)
	}
	if c.paced() {
		c.Requests = 0 // it counts turns
		s.pacer = newPacer(c, seed)
	} else if !c.Closed() && !r.timed() {
		s.lanes = len(r.recorded)
	}
	if steady && s.laps && (s.lanes > 0 || s.pacer != nil) {
		s.resume(rand.New(randomStream(seed, "resumed")))
	}
	if s.warming == 0 {
		s.begin(0)
	}
	return s, s.err
}

// resume starts the sessions of a steady state, and sends what their caches would hold.
func (s *SessionClients) resume(rng *rand.Rand) {
	resumed, pool := s.roster.underWay(s.lanes, s.config.RateAt(0), rng)
	for _, r := range resumed {
		if s.err != nil {
			return
		}
		session := s.open(r.number, lapSalt(r.copy))
		for _, turn := range session.skip(s.roster.course(session.turns), r.age) {
			s.push(dueTurn{session: session, turn: turn, warming: true})
			s.warming++
		}
	}
	s.next, s.resumed = pool, true
	if s.roster.generator == nil { // the copies have taken the salts of as many laps
		s.next = pool * (len(resumed) + 1)
	}
}

// begin starts the workload proper.
func (s *SessionClients) begin(now time.Duration) {
	s.origin = now
	for _, id := range slices.Sorted(maps.Keys(s.live)) {
		s.schedule(s.live[id], now+s.live[id].start)
	}
	for s.more && len(s.live) < s.lanes {
		s.startNext(now)
	}
	if s.lanes == 0 {
		s.findNextStart()
	}
}

// findNextStart keeps to the run's clock, as a schedule's steps do, and so passes over the starts that fell within the warm-up.
func (s *SessionClients) findNextStart() {
	for s.more {
		var ok bool
		if s.pacer != nil {
			s.nextStart, ok = s.pacer.next()
		} else {
			s.nextStart, ok = s.roster.start(s.next)
		}
		if !ok {
			s.more, s.err = false, tooSlow("rate")
		}
		if s.nextStart >= s.origin {
			return
		}
	}
}

func (s *SessionClients) open(number int, salt uint64) *liveSession {
	session, agents := newLiveSession(s.lastID+1, s.roster.turns(number), salt)
	s.lastID += int64(agents)
	s.live[session.id] = session
	s.held += len(session.turns)
	if s.held > trace.MaxHeldTurns {
		s.more, s.err = false, input.Problemf("workload", "%d live sessions have more than the limit of %d turns", len(s.live), trace.MaxHeldTurns).
			Try("lower the concurrency, or the rate, which counts new sessions a second and not turns")
	}
	return session
}

func (s *SessionClients) startNext(at time.Duration) {
	s.schedule(s.open(s.next, lapSalt(s.roster.lap(s.next))), at)
	s.next++
	s.more = s.err == nil && (s.laps || s.next < len(s.roster.recorded))
}

// schedule gives a session its start, and a time to each turn that waits for no other.
func (s *SessionClients) schedule(session *liveSession, start time.Duration) {
	session.start = start
	for i := range session.states {
		session.states[i].ready += start
		s.release(session, i)
	}
}

func (s *SessionClients) release(session *liveSession, turn int) {
	if state := &session.states[turn]; !state.ended && state.waits == 0 {
		at := s.roster.due(&session.turns[turn], session.start, state.ready)
		s.push(dueTurn{at: max(at, s.origin), session: session, turn: turn})
	}
}

func (s *SessionClients) push(t dueTurn) {
	s.pushed++
	t.order = s.pushed
	heap.Push(&s.due, t)
}

// Due implements [Clients].
func (s *SessionClients) Due() (time.Duration, bool) {
	for s.lanes == 0 && s.warming == 0 && s.more && (len(s.due) == 0 || s.nextStart <= s.due[0].at) {
		s.startNext(s.nextStart)
		s.findNextStart()
	}
	if s.Done() || len(s.due) == 0 {
		return 0, false
	}
	return s.due[0].at, true
}

// Send implements [Clients].
func (s *SessionClients) Send(now time.Duration) Request {
	t := heap.Pop(&s.due).(dueTurn)
	r := t.session.request(t.turn, t.at)
	s.out[turnKey{r.Session, r.Turn}], s.now = t, now
	classify(&r, s.config.Classes, t.session.turns[t.turn].Label)
	if t.warming { // its prompt holds the answer, so that the cache does too
		r.Input, r.Output = r.Input+r.Output-1, 1
		return r
	}
	s.sent++
	stalled := s.stall.note(now, len(s.out))
	s.stopped = s.sent == cmp.Or(s.config.Requests, MaxRequests) || stalled && s.laps && s.config.Requests == 0
	return r
}

// Ended implements [Clients].
func (s *SessionClients) Ended(now time.Duration, r *Request) {
	key := turnKey{r.Session, r.Turn}
	t := s.out[key]
	delete(s.out, key)
	if t.warming {
		s.warming--
		if s.warming == 0 {
			s.begin(now)
		}
		return
	}
	for _, follower := range t.session.end(t.turn, now) {
		s.release(t.session, follower)
	}
	if t.session.left > 0 {
		return
	}
	delete(s.live, t.session.id)
	s.held -= len(t.session.turns)
	s.lived += (now - max(t.session.start, s.origin)).Seconds()
	if s.lanes > 0 && s.more && !s.stopped {
		s.startNext(now)
	}
}

// Stop implements [Clients].
func (s *SessionClients) Stop() { s.stopped = true }

// Done implements [Clients].
func (s *SessionClients) Done() bool {
	return s.stopped || s.err != nil || !s.laps && s.sent == s.turns
}

// Progress implements [Clients].
func (s *SessionClients) Progress() float64 {
	switch c := &s.config; {
	case s.Done():
		return 1
	case c.Duration > 0:
		return min(float64(max(s.now-s.origin, 0))/float64(c.Duration), 1)
	case c.Requests > 0 && (s.laps || c.Requests < s.turns):
		return float64(s.sent) / float64(c.Requests)
	}
	return float64(s.sent) / float64(max(s.turns, s.sent+1))
}

// Warnings implements [Clients].
func (s *SessionClients) Warnings() []string {
	warnings := s.pacer.unreachedSteps()
	c := &s.config
	if c.Recorded == nil {
		return warnings
	}
	warnings = slices.Concat(c.Recorded.Notes, warnings)
	if s.roster.timed() && (c.Closed() || c.paced()) {
		warnings = append(warnings, c.Trace+": the concurrency or rate replaces the times at which its sessions start")
	}
	if n := len(s.roster.recorded); !s.laps && c.Concurrency > n {
		const note = "%s: it has only %d sessions for a concurrency of %d; give workload.duration to replay them over and over"
		warnings = append(warnings, fmt.Sprintf(note, c.Trace, n, c.Concurrency))
	}
	if s.Done() && s.sent < c.Requests {
		warnings = append(warnings, tooFewNote(c, s.sent))
	}
	return warnings
}

// Err implements [Clients].
func (s *SessionClients) Err() error { return s.err }

// Close implements [Clients].
func (s *SessionClients) Close() error { return nil }

// Warming reports whether requests that only fill the caches have yet to end.
func (s *SessionClients) Warming() bool { return s.warming > 0 }

// Resumed reports whether the first sessions started part-way.
func (s *SessionClients) Resumed() bool { return s.resumed }

// Live returns the sessions that have turns yet to end.
func (s *SessionClients) Live() int { return len(s.live) }

// SessionSeconds returns the time for which sessions have been live since the warm-up, summed over them.
func (s *SessionClients) SessionSeconds(now time.Duration) float64 {
	var micros int64 // whose sum does not depend on its order
	for _, session := range s.live {
		micros += max(now-max(session.start, s.origin), 0).Microseconds()
	}
	return s.lived + float64(micros)/1e6
}

// A Standing is a request's place in its session, which sub-agents are part of.
type Standing struct {
	Session int64
	Start   time.Duration // of the session
	Resumed bool          // the session started part-way
	Last    bool          // no other turn of it has yet to end
}

// Standing describes a request that has been sent and has not [Clients.Ended].
func (s *SessionClients) Standing(r *Request) Standing {
	t := s.out[turnKey{r.Session, r.Turn}]
	return Standing{t.session.id, t.session.start, t.session.resumed, t.session.left == 1 && !t.warming}
}
