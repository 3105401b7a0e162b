package workload

import "time"

// Clients send a workload's requests. They hear of each one's end, so that what
// they send next may wait for it, as in a closed loop.
type Clients struct {
	*Stream
	next Request
	more bool // next has yet to be sent
	idle int  // clients of a closed loop that have no request out
}

// Start checks a workload and returns its clients, which the caller closes.
func Start(c Config, seed uint64) (*Clients, error) {
	stream, err := Open(c, seed)
	if err != nil {
		return nil, err
	}
	clients := &Clients{Stream: stream, idle: c.Concurrency}
	clients.more = stream.Next(&clients.next)
	return clients, nil
}

// Due returns when the next request is to be sent, which may have passed. It
// returns false if there is none, or if it waits for another to end.
func (c *Clients) Due() (time.Duration, bool) {
	return c.next.Arrival, c.more && (c.idle > 0 || !c.config.Closed())
}

// Send returns the request that is due.
func (c *Clients) Send(now time.Duration) Request {
	r := c.next
	if c.config.Closed() {
		c.idle--
		r.Arrival = now
	}
	c.more = c.Next(&c.next)
	return r
}

// Ended tells the clients that a request has been answered, rejected or lost.
func (c *Clients) Ended(time.Duration, *Request) { c.idle++ }

// Stop ends the workload early. Requests that have been sent are not affected.
func (c *Clients) Stop() { c.more = false }

// Done reports whether every request has been sent.
func (c *Clients) Done() bool { return !c.more }
