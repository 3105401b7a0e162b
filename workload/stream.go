package workload

import (
	"fmt"
	"time"
)

// A Stream yields a workload's requests in order of arrival.
type Stream struct {
	config    Config
	generator *generator // gives the content, unless replay does
	replay    *replay
	pacer     *pacer // gives the times, if they come at a rate
	count     int
	reached   time.Duration // the latest arrival
	laps      int           // of the trace, that are over
	lapStart  time.Duration
	lapCount  int // the requests before this lap
	done      bool
	err       error
}

// Open checks a workload and starts its stream, which the caller closes.
func Open(c Config, seed uint64) (*Stream, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	if c.HasSessions() {
		return nil, fault("sessions", "a turn's time depends on the answers before it, so sessions are no stream").Try("use workload.Start")
	}
	s := &Stream{config: c}
	if c.Trace == "" {
		s.generator = newGenerator(c, seed)
	} else {
		var err error
		s.replay, err = openReplay(c)
		if err != nil {
			return nil, err
		}
		if !s.replay.Timed() && !c.Closed() && !c.paced() {
			defer s.Close()
			if !s.replay.next(new(Request)) { // a better reason, such as one missing time
				return nil, s.replay.err
			}
			return nil, fault("trace", "%s has no arrival times", c.Trace).
				Try("give a rate or a concurrency, or name the column of times arrival_s")
		}
	}
	if c.paced() {
		s.pacer = newPacer(c, seed)
	}
	return s, nil
}

// Next fills r with the next request. It returns false at the end and after an error.
func (s *Stream) Next(r *Request) bool {
	s.done = s.done || !s.fill(r) || s.config.Duration > 0 && r.Arrival >= s.config.Duration.Std()
	if s.done {
		return false
	}
	s.count, s.reached = s.count+1, max(s.reached, r.Arrival)
	s.done = s.count == s.config.Requests
	return true
}

func (s *Stream) fill(r *Request) bool {
	switch {
	case s.generator != nil:
		s.generator.next(r)
	case !s.replayNext(r):
		return false
	case s.count == MaxRequests:
		s.err = fault("trace", "the trace is over the limit of %d requests", MaxRequests).
			Try("take part of it with requests or trace_end")
		return false
	case s.config.Concurrency > 0:
		r.Arrival = 0
	}
	if s.pacer != nil {
		var ok bool
		r.Arrival, ok = s.pacer.next()
		if !ok {
			s.err = tooSlow("rate")
			return false
		}
	}
	return true
}

// replayNext reads the trace on. If there is a duration to fill, it reads it again and again.
func (s *Stream) replayNext(r *Request) bool {
	found := s.replay.next(r)
	if c := &s.config; !found && s.replay.err == nil && c.Duration > 0 {
		if s.reached == 0 && !c.Closed() && !c.paced() {
			s.err = fault("duration", "the trace's requests all arrive at once, so it cannot be repeated").Try("give a rate or a concurrency")
			return false
		}
		again, err := openReplay(*c)
		if err != nil {
			s.err = err
			return false
		}
		s.replay.Close()
		s.lapStart += time.Duration(lapTime(s.reached-s.lapStart, s.count-s.lapCount))
		s.laps, s.lapCount, s.replay = s.laps+1, s.count, again
		again.salt = lapSalt(s.laps)
		found = again.next(r)
	}
	r.Arrival, s.err = r.Arrival+s.lapStart, s.replay.err
	return found
}

// Progress returns the share of the requests that Next has yielded, from 0 to 1.
func (s *Stream) Progress() float64 {
	if s.done {
		return 1
	}
	if s.config.Duration > 0 {
		return min(float64(s.reached)/float64(s.config.Duration), 1)
	}
	var share float64
	if s.config.Requests > 0 {
		share = float64(s.count) / float64(s.config.Requests)
	}
	if s.replay != nil {
		share = max(share, s.replay.progress())
	}
	return share
}

// Warnings describes what was assumed or left out. It is complete once Next has returned false.
func (s *Stream) Warnings() []string {
	if s.replay == nil {
		return s.pacer.unreachedSteps()
	}
	c, warnings := s.config, append(s.replay.Warnings(), s.pacer.unreachedSteps()...)
	if s.replay.Timed() && (c.Closed() || c.paced()) {
		warnings = append(warnings, c.Trace+": the concurrency or rate replaces the trace's arrival times")
	}
	if s.done && s.err == nil && s.count < c.Requests {
		warnings = append(warnings, tooFewNote(&c, s.count))
	}
	return warnings
}

func tooFewNote(c *Config, sent int) string {
	return fmt.Sprintf("%s: the trace gave only %d of the %d requests asked for", c.Trace, sent, c.Requests)
}

// Err returns the Problem that stopped Next, if any.
func (s *Stream) Err() error { return s.err }

// Close closes the trace, if there is one.
func (s *Stream) Close() error {
	if s.replay == nil {
		return nil
	}
	return s.replay.Close()
}
