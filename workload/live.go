package workload

import (
	"slices"
	"time"

	"moesim/internal/trace"
)

// A liveSession is one that has turns yet to end.
type liveSession struct {
	id      int64 // also that of its main agent; those of its sub-agents follow
	start   time.Duration
	resumed bool // it was started part-way
	salt    uint64
	turns   []trace.Turn
	states  []turnState
	left    int // turns that have not ended
}

type turnState struct {
	ready     time.Duration // the latest end among those that it waits for
	waits     int           // how many of them have not ended
	number    int           // among its agent's turns
	followers []int
	ended     bool
}

// newLiveSession also returns the number of its agents.
func newLiveSession(id int64, turns []trace.Turn, salt uint64) (s *liveSession, agents int) {
	s = &liveSession{id: id, salt: salt, turns: turns, states: make([]turnState, len(turns)), left: len(turns)}
	var counts []int // of each agent's turns
	for i := range turns {
		turn := &turns[i]
		for len(counts) <= turn.Agent {
			counts = append(counts, 0)
		}
		s.states[i].waits, s.states[i].number = len(turn.After), counts[turn.Agent]
		counts[turn.Agent]++
		for _, before := range turn.After {
			s.states[before].followers = append(s.states[before].followers, i)
		}
	}
	return s, len(counts)
}

// end marks a turn as ended, and returns those that waited for it.
func (s *liveSession) end(turn int, at time.Duration) []int {
	state := &s.states[turn]
	state.ended = true
	s.left--
	for _, i := range state.followers {
		s.states[i].waits--
		s.states[i].ready = max(s.states[i].ready, at)
	}
	return state.followers
}

// skip ends the turns that start before an age, though never the last. It returns the
// latest of them for each agent that has more to come, which is what a cache would hold.
func (s *liveSession) skip(c course, age time.Duration) (latest []int) {
	age = min(age, slices.Max(c.starts))
	s.start, s.resumed = -age, true
	for i := range s.turns {
		if c.starts[i] < age {
			s.end(i, c.ends[i])
		}
	}
	for i, state := range s.states {
		goesOn := func(next int) bool { return !s.states[next].ended && s.turns[next].Agent == s.turns[i].Agent }
		if state.ended && slices.ContainsFunc(state.followers, goesOn) {
			latest = append(latest, i)
		}
	}
	return latest
}

func (s *liveSession) request(turn int, at time.Duration) Request {
	t := &s.turns[turn]
	return Request{
		Arrival: at, Input: t.Input, Output: max(t.Output, 1), Prefix: trace.Salted(t.Prefix, s.salt),
		Session: s.id + int64(t.Agent), Turn: s.states[turn].number,
	}
}

// A dueTurn is one that waits only for its time.
type dueTurn struct {
	at      time.Duration
	order   int64 // breaks ties
	session *liveSession
	turn    int
	warming bool // it only fills the cache
}

// dueTurns is a heap with the earliest on top.
type dueTurns []dueTurn

func (h dueTurns) Len() int      { return len(h) }
func (h dueTurns) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *dueTurns) Push(t any)   { *h = append(*h, t.(dueTurn)) }

func (h dueTurns) Less(i, j int) bool {
	return h[i].at < h[j].at || h[i].at == h[j].at && h[i].order < h[j].order
}

func (h *dueTurns) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h = dueTurn{}, (*h)[:last]
	return t
}
