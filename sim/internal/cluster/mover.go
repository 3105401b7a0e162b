package cluster

import (
	"cmp"
	"slices"
	"time"

	"moesim/sim/internal/scheduler"
	"moesim/units"
)

// A mover carries requests' KV caches from one store to another. The receiver
// pulls: it reserves blocks first, and both ends hold the cache until it has moved.
type mover struct {
	pending map[*scheduler.Request]*move
}

// A move is a cache that waits at its source, or is on its way.
type move struct {
	// from is the replica whose loss would lose the cache, if it is not the receiver.
	from *Replica
	// route returns the links that it takes to a DP rank, and what follows them.
	route   func(to *Replica, dpRank int) (legs []leg, latency time.Duration)
	release func() // frees the source
}

// A port is one end of a link. It carries one move at a time.
type port struct{ free time.Duration }

// A leg is a move's use of one port.
type leg struct {
	port *port
	time units.Micros
	// competes is the replica, if any, whose collectives share the link.
	competes *Replica
}

// expect notes where a request's cache waits.
func (m *mover) expect(req *scheduler.Request, source *move) {
	if m.pending == nil {
		m.pending = map[*scheduler.Request]*move{}
	}
	m.pending[req] = source
}

// pull starts the move of each request that a DP rank now has room for.
func (r *Replica) pull(dpRank int, s *scheduler.Scheduler) {
	c := r.cluster
	for req := s.Reserve(); req != nil; req = s.Reserve() {
		m := c.mover.pending[req]
		if m == nil { // its prompt is taken as computed
			s.Arrive(req)
			continue
		}
		legs, latency := m.route(r, dpRank)
		r.relay(req, m, [][]leg{legs}, latency, s.Arrive)
	}
}

// relay carries a request's cache to the replica, one hop after another, unless an outage calls the move off.
func (r *Replica) relay(req *scheduler.Request, m *move, hops [][]leg, latency time.Duration, arrive func(*scheduler.Request)) {
	c := r.cluster
	c.At(min(carry(c.Now, hops[0])+latency, 2*Horizon), func() {
		switch {
		case c.mover.pending[req] != m:
		case len(hops) > 1:
			r.relay(req, m, hops[1:], latency, arrive)
		default:
			c.mover.finish(req)
			arrive(req)
			r.launch()
		}
	})
}

// carry queues each of some legs at its port, and returns when the last ends. No port stands idle
// while its leg waits for another, since transfers to other peers would take its bandwidth meanwhile.
func carry(now time.Duration, legs []leg) (done time.Duration) {
	for _, l := range legs {
		start := max(now, l.port.free)
		l.port.free = start + l.time.Duration()
		if l.competes != nil {
			l.competes.shareLinks(start, l.port.free)
		}
		done = max(done, l.port.free)
	}
	return done
}

// finish frees the source of a request's cache, if it still has one.
func (m *mover) finish(req *scheduler.Request) {
	if source := m.pending[req]; source != nil {
		delete(m.pending, req)
		source.release()
	}
}

// waitingAt returns the requests whose caches have yet to leave a replica, oldest first.
func (m *mover) waitingAt(r *Replica) (requests []*scheduler.Request) {
	for req, source := range m.pending {
		if source.from == r {
			requests = append(requests, req)
		}
	}
	slices.SortFunc(requests, func(a, b *scheduler.Request) int { return cmp.Compare(a.ID, b.ID) })
	return requests
}

// PendingMoves returns the caches that wait at their source or are on their way.
func (c *Cluster) PendingMoves() int { return len(c.mover.pending) }
