package cluster

import (
	"time"

	"moesim/internal/calibration"
	"moesim/sim/internal/event"
	"moesim/units"
)

// frontEnds are the processes that take in and tokenise a replica's requests.
// Each handles one request at a time, so more of them shorten the queue before
// them and never a lone request's wait.
type frontEnds struct {
	count int
	busy  *time.Duration // takes the work of the average one
	// free orders those that have had work by when they end it. Each holds the
	// time at which its last request reaches a scheduler.
	free event.Queue[time.Duration, time.Duration]
}

// take gives a prompt to the process that is free first, and returns when it
// reaches its scheduler. The processes share the streaming of some running requests.
func (f *frontEnds) take(now time.Duration, promptTokens int, running float64, terms *calibration.Terms) (ready time.Duration) {
	start := now
	if f.free.Due(now) || f.free.Len() == f.count {
		ready = f.free.Next()
		start = max(now, f.free.Now())
	}
	work := terms.FrontWork(promptTokens).Duration()
	delay := terms.FrontLatency + units.Micros(running/float64(f.count))*terms.FrontStream
	ready = max(ready, start+work+delay.Duration())
	*f.busy += work / time.Duration(f.count)
	f.free.Schedule(start+work, ready)
	return ready
}
