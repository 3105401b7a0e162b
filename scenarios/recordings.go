package scenarios

import (
	"fmt"
	"sync"

	"moesim/input"
	"moesim/internal/gating"
	"moesim/internal/trace"
	"moesim/sim"
	"moesim/skew"
)

// A fileCache keeps what has been read for a scenario and those made from it,
// since a sweep resolves one many times. A nil one keeps nothing.
type fileCache struct{ read sync.Map }

func cached[T any](c *fileCache, key any, read func() (T, error)) (T, error) {
	if c == nil {
		return read()
	}
	once, _ := c.read.LoadOrStore(fmt.Sprintf("%T %#v", read, key), sync.OnceValues(read))
	value, err := once.(func() (T, error))()
	if err != nil { // its problems are changed as they are located, and the file may be mended
		c.read.Delete(fmt.Sprintf("%T %#v", read, key))
	}
	return value, err
}

// readTrace reads a trace's sessions, or says how to stream its requests. A trace that
// is repeated for a duration, at times other than its own, is measured in its steady state.
func (r *Resolved) readTrace() (err error) {
	w, measure := &r.Config.Workload, &r.Config.Measure
	if w.Trace == "" {
		return nil
	}
	w.Reading, _ = cached(r.Scenario.files, w.Trace, func() (*trace.Source, error) { return trace.File(w.Trace), nil })
	if !w.Independent {
		w.Recorded, err = cached(r.Scenario.files, w.Trace, func() (*trace.Sessions, error) { return trace.ReadSessions(w.Trace) })
	}
	if err != nil {
		return err
	}
	ownTimes := !w.Closed() && w.PeakRate() == 0
	if ownTimes && w.Recorded != nil && !w.Recorded.Timed() { // they all start at once
		w.Concurrency, ownTimes = len(w.Recorded.All), false
	}
	if w.Duration > 0 && !ownTimes && !r.Scenario.Has("measure.steady") && measure.From+measure.Until == 0 {
		measure.Steady, r.Spec.Measure.Steady = true, true
	}
	return w.Validate()
}

// readFiles reads the trace, the recordings and the placement map,
// so that the simulator need open no file.
func (r *Resolved) readFiles() (err error) {
	c, files := &r.Config, r.Scenario.files
	if err := r.readTrace(); err != nil {
		return err
	}
	if c.Model.Experts == 0 || c.Model.CountsOnly() {
		return nil
	}
	shape := sim.SkewShape(&c.Model)
	recordings := func(named skew.Config) (*gating.Recordings, error) {
		return cached(files, []any{named, shape}, func() (*gating.Recordings, error) { return gating.Read(named, shape) })
	}
	c.Recordings, err = recordings(c.Skew)
	if err != nil {
		return err
	}
	for _, side := range c.Sides() {
		b := &side.Balance
		if b.Counts != "" {
			b.ReadCounts, err = recordings(skew.Config{File: b.Counts})
			for _, p := range input.Problems(err) {
				p.Key = "balance.counts"
			}
		}
		if b.Map != "" && err == nil {
			b.ReadMap, err = cached(files, []any{b.Map, shape}, func() (*gating.Map, error) { return gating.ReadMap(b.Map, shape) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}
