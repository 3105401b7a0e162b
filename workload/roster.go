package workload

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"moesim/input"
	"moesim/internal/trace"
)

// A roster numbers a workload's sessions from 0. A trace's come round again, in laps.
type roster struct {
	generator func(number int) []trace.Turn // nil for a trace
	recorded  []trace.Session               // those in the window, with times that count from its start
	speedup   float64
	maxPause  time.Duration
}

func newRoster(c Config, seed uint64) (*roster, error) {
	r := &roster{speedup: cmp.Or(c.Speedup, 1), maxPause: cmp.Or(c.MaxPause.Std(), c.Sessions.longestPause())}
	if c.generatesSessions() {
		r.generator = c.Drawn.from(newSessionGenerator(c.Sessions, seed))
		return r, nil
	}
	if c.Recorded.Path != c.Trace {
		return nil, input.Unread("workload.trace")
	}
	from, until := c.TraceStart.Std(), cmp.Or(c.TraceEnd.Std(), 3*maxSpan)
	for _, s := range c.Recorded.All {
		if s.Start < from || s.Start >= until {
			continue
		}
		if late := slices.IndexFunc(s.Turns, func(t trace.Turn) bool { return s.Start+t.At >= until }); late >= 0 {
			s.Turns = s.Turns[:late]
		}
		s.Start -= from
		r.recorded = append(r.recorded, s)
	}
	if r.recorded == nil {
		return nil, fault("trace_start", "no session starts in the window").Try("count from the trace's first request")
	}
	return r, nil
}

// turns returns the session of a number.
func (r *roster) turns(number int) []trace.Turn {
	if r.generator != nil {
		return r.generator(number)
	}
	return r.recorded[number%len(r.recorded)].Turns
}

// lap returns how often the session of a number has come before.
func (r *roster) lap(number int) int {
	if r.generator != nil {
		return 0
	}
	return number / len(r.recorded)
}

// lapSalt keeps each lap of a trace from finding the last one in a cache.
func lapSalt(lap int) uint64 {
	if lap == 0 {
		return 0
	}
	return trace.Mix(1, uint64(lap))
}

// timed reports whether the sessions are recorded with different starts.
func (r *roster) timed() bool {
	return r.generator == nil && r.recorded[len(r.recorded)-1].Start > 0
}

// start returns the recorded start of the session of a number, unless it is beyond maxSpan.
func (r *roster) start(number int) (time.Duration, bool) {
	n := len(r.recorded)
	lap := lapTime(r.recorded[n-1].Start, n)
	return toDuration((float64(r.recorded[number%n].Start) + float64(r.lap(number))*lap) / r.speedup)
}

// lapTime returns the nanoseconds between laps of n arrivals: up to the last, and a mean gap more.
func lapTime(last time.Duration, n int) float64 {
	return float64(last) * float64(n) / float64(max(n-1, 1))
}

// due returns when a turn is sent, in a session that started at one time, if those that it waits for have ended at another.
func (r *roster) due(turn *trace.Turn, start, ready time.Duration) time.Duration {
	scaled := func(t time.Duration) time.Duration { return time.Duration(min(float64(t)/r.speedup, float64(maxSpan))) }
	wait := max(scaled(turn.Pause), start+scaled(turn.At)-ready)
	return min(ready+min(wait, r.maxPause), 2*maxSpan)
}

// A usual answer only weighs a session's pauses against its turns, to choose where in it a run starts.
const usualTTFT, usualTPOT = time.Second, 20 * time.Millisecond

// A course is when each turn of a session would start and end, if it had usual answers.
type course struct{ starts, ends []time.Duration }

func (r *roster) course(turns []trace.Turn) course {
	c := course{make([]time.Duration, len(turns)), make([]time.Duration, len(turns))}
	for i := range turns {
		var ready time.Duration
		for _, before := range turns[i].After {
			ready = max(ready, c.ends[before])
		}
		c.starts[i] = r.due(&turns[i], 0, ready)
		c.ends[i] = c.starts[i] + usualTTFT + usualTPOT*time.Duration(turns[i].Output)
	}
	return c
}

// A resumption is a session that is under way.
type resumption struct {
	number int
	copy   int // how many others are of the same number
	age    time.Duration
}

// underWay samples the sessions that are live at a moment of the steady state: so many, or else
// as many as a rate keeps alive. Long sessions are over-represented among them, in proportion to their
// length. So it lays a pool of sessions end to end, and takes moments at even steps along them all.
// It also returns the size of the pool.
func (r *roster) underWay(sessions int, rate float64, rng *rand.Rand) (live []resumption, pool int) {
	const leastPool, mostPool = 256, 8192
	var spans []float64 // in seconds
	var total float64
	wanted := func() float64 {
		return min(float64(sessions)+rate*total/float64(max(len(spans), 1)), trace.MaxHeldTurns+1)
	}
	for r.generator == nil && len(spans) < len(r.recorded) || r.generator != nil && len(spans) < min(leastPool+2*int(wanted()), mostPool) {
		span := slices.Max(r.course(r.turns(len(spans))).ends).Seconds()
		spans, total = append(spans, span), total+span
	}
	offset, n := rng.Float64(), int(wanted()+0.5)
	number, before, copies := 0, 0.0, 0
	for i := range n {
		moment := (float64(i) + offset) * total / float64(n)
		for ; number < len(spans)-1 && before+spans[number] <= moment; number++ {
			before, copies = before+spans[number], 0
		}
		live = append(live, resumption{number, copies, time.Duration((moment - before) * float64(time.Second))})
		copies++
	}
	return live, len(spans)
}

// lengths sums up all recorded turns, or a sample of generated ones.
func (r *roster) lengths() Lengths {
	var sum lengthSum
	for turns := range r.sample() {
		for _, turn := range turns {
			sum.add(turn.Input, max(turn.Output, 1))
		}
	}
	return sum.lengths()
}
