package policy

import "time"

// A Scaler decides how many replicas each role has. A new replica costs money at
// once, and takes requests after its start-up time, with a cold cache. One that is
// no longer wanted takes no more requests, and stops when it has finished its own.
type Scaler interface {
	// Tick is first called at time 0. It returns the replicas that each role
	// should have, at least 1, and when to be called next, or 0 for never.
	Tick(now time.Duration, roles []Role) (replicas []int, next time.Duration)
}

// A Role is the state of the replicas that do one job.
type Role struct {
	Name     string // "aggregated", "decode" or "prefill"
	Up       int    // replicas that take requests
	Starting int
	// Waiting and Running are requests, over all its replicas. Arrived counts those since the run began.
	Waiting, Running, Arrived int64
	KVUse                     float64 // the share of the blocks of those that are up
}
