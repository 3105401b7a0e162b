package policy

import (
	"maps"
	"time"

	"moesim/internal/splitmix"
)

// SessionAffinity sends every turn of a session to the rank that had its first.
// A new session, one whose rank is no longer up, and a request without a session go to the least loaded.
type SessionAffinity struct {
	bindings map[int64]binding
	swept    time.Duration
}

type binding struct {
	rank int
	used time.Duration
}

// bindingLife is how long an unused binding lasts, as InferenceX's AgentX recipes set it for Dynamo.
const bindingLife = time.Hour

// Route implements [Router].
func (s *SessionAffinity) Route(r Request, ranks Ranks) int {
	if r.Session == 0 {
		return ranks.Least(Requests)
	}
	if s.bindings == nil {
		s.bindings = map[int64]binding{}
	}
	expired := func(_ int64, b binding) bool { return r.Arrival-b.used > bindingLife }
	if r.Arrival-s.swept > bindingLife {
		maps.DeleteFunc(s.bindings, expired)
		s.swept = r.Arrival
	}
	b, bound := s.bindings[r.Session]
	if !bound || expired(r.Session, b) || !ranks.At(b.rank).Up {
		b.rank = ranks.Least(Requests)
	}
	s.bindings[r.Session] = binding{b.rank, r.Arrival}
	return b.rank
}

// SessionHash sends a session to the rank that its id hashes to, whatever the loads, as the consistent hashing of vLLM's
// and SGLang's routers does. When a rank comes or goes, only its share of the sessions moves.
// A request without a session goes to the least loaded.
type SessionHash struct{}

// Route implements [Router].
func (SessionHash) Route(r Request, ranks Ranks) int {
	choice, highest := ranks.Least(Requests), uint64(0)
	if r.Session == 0 {
		return choice
	}
	id := uint64(r.Session)
	draws := splitmix.Next(&id)
	for i := range ranks.Len() {
		if draw := splitmix.Next(&draws); draw > highest && ranks.At(i).Up {
			choice, highest = i, draw
		}
	}
	return choice
}
