package workload

import "time"

// Clients send a workload's requests. They hear of each one's end, so that what
// they send next may wait for it. Their caller keeps the clock, and so it is
// the one to stop them when [Config.Duration] has passed.
type Clients interface {
	// Due returns when the next request is to be sent, which may have passed. It
	// returns false if there is none, or if it waits for another to end.
	Due() (time.Duration, bool)
	// Send returns the request that is due.
	Send(now time.Duration) Request
	// Ended tells the clients that a request has been answered, rejected or lost.
	Ended(now time.Duration, r *Request)
	// Stop ends the workload early. Requests that have been sent are not affected.
	Stop()
	// Done reports whether every request has been sent.
	Done() bool

	// These are as for a [Stream].
	Progress() float64
	Warnings() []string
	Err() error
	Close() error
}

// Start checks a workload and returns its clients, which the caller closes. Sessions start from their first turns.
func Start(c Config, seed uint64) (Clients, error) {
	if c.HasSessions() {
		return StartSessions(c, seed, false)
	}
	stream, err := Open(c, seed)
	if err != nil {
		return nil, err
	}
	clients := &streamClients{Stream: stream, idle: c.Concurrency}
	clients.more = stream.Next(&clients.next)
	return clients, nil
}

// streamClients send independent requests.
type streamClients struct {
	*Stream
	next  Request
	more  bool // next has yet to be sent
	idle  int  // clients of a closed loop that have no request out
	stall stall
}

func (c *streamClients) Due() (time.Duration, bool) {
	return c.next.Arrival, c.more && (c.idle > 0 || !c.config.Closed())
}

func (c *streamClients) Send(now time.Duration) Request {
	r := c.next
	if c.config.Closed() {
		c.idle--
		r.Arrival, c.reached = now, now
	}
	stalled := c.config.Duration > 0 && c.config.Closed() && c.stall.note(now, c.config.Concurrency)
	c.more = !stalled && c.Next(&c.next)
	return r
}

func (c *streamClients) Ended(time.Duration, *Request) { c.idle++ }
func (c *streamClients) Stop()                         { c.more = false }
func (c *streamClients) Done() bool                    { return !c.more }

// A stall counts the requests of one instant. If every request is rejected at once
// and the next follows without a pause, a duration would never pass.
type stall struct {
	at   time.Duration
	sent int
}

// note counts a request, and reports whether time stands still although only so many are out.
func (s *stall) note(now time.Duration, out int) bool {
	const patience = 100_000
	if now != s.at {
		*s = stall{at: now}
	}
	s.sent++
	return s.sent > out+patience
}
