package workload

import (
	"cmp"
	"time"

	"moesim/input"
	"moesim/internal/trace"
)

// A replay yields the requests in a window of a trace.
type replay struct {
	*trace.Reader
	start, end time.Duration // end is 0 for none
	speedup    float64
	classes    []Class
	label      trace.Label   // of the last request
	at         time.Duration // the trace's time of the last request read
	salt       uint64        // keeps a later lap from finding an earlier one in a cache
	found      bool          // a request lay in the window
	err        error
}

func openReplay(c Config) (*replay, error) {
	if c.Reading == nil || c.Reading.Path != c.Trace {
		return nil, input.Unread("workload.trace")
	}
	reader, err := c.Reading.Open()
	if err != nil {
		return nil, err
	}
	if !reader.Timed() {
		var p problems
		p.refuse("applies only to a trace with arrival times",
			setting{"trace_start", c.TraceStart != 0}, setting{"trace_end", c.TraceEnd != 0}, setting{"speedup", c.Speedup != 0})
		if len(p) > 0 {
			reader.Close()
			return nil, join(p)
		}
	}
	return &replay{Reader: reader, start: c.TraceStart.Std(), end: c.TraceEnd.Std(), speedup: cmp.Or(c.Speedup, 1), classes: c.Classes}, nil
}

func (p *replay) next(r *Request) bool {
	var rec trace.Record
	for p.err == nil && p.Next(&rec) {
		p.at = rec.At
		if rec.At < p.start {
			continue
		}
		if p.end > 0 && rec.At >= p.end {
			break
		}
		arrival, ok := toDuration(float64(rec.At-p.start) / p.speedup)
		if !ok {
			p.err = tooSlow("speedup")
			break
		}
		*r = Request{Arrival: arrival, Input: rec.Input, Output: rec.Output, Session: rec.Session, Prefix: trace.Salted(rec.Prefix, p.salt)}
		p.found, p.label = true, rec.Label
		classify(r, p.classes, rec.Label)
		return true
	}
	p.err = cmp.Or(p.err, p.Err())
	if p.err == nil && !p.found {
		where := "the last"
		if p.at >= p.start {
			where = "the next"
		}
		p.err = fault("trace_start", "no request lies in the window; %s is at %v", where, p.at).
			Try("count from the trace's first request")
	}
	return false
}

func (p *replay) progress() float64 {
	if p.end > 0 {
		return max(p.Progress(), float64(p.at-p.start)/float64(p.end-p.start))
	}
	return p.Progress()
}
