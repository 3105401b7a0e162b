// Package policy holds the decisions of a deployment that you can make yourself:
// where a request goes, which one starts next, where experts live, and how many
// replicas run. The built-in policies are here too, and use nothing else.
//
// A policy is called synchronously from the goroutine of its run, with read-only
// views that are valid only during the call. It takes no simulated time. An answer
// that makes no sense, or a panic, ends the run with an error that names the policy.
package policy

import "time"

// A Request is what a policy may know of one.
type Request struct {
	ID           int64
	Arrival      time.Duration
	Queued       time.Duration // when it passed the front end; 0 while it is being routed
	PromptTokens int
	// OutputTokens is how long its output will be. A real engine knows only a limit on that.
	OutputTokens int
	Class        int   // its place among the workload's classes
	Session      int64 // the conversation that it belongs to, or 0 for none
	Priority     int
}

// A QueueOrder decides which of a DP rank's waiting requests starts next. A request that
// was preempted comes first unless the engine schedules by priority, and equals keep their order.
type QueueOrder interface {
	// Less reports whether a starts before b. Its answer must not change while they wait.
	Less(a, b Request) bool
}

// FirstComeFirstServed is the engines' usual order.
type FirstComeFirstServed struct{}

// Less implements [QueueOrder].
func (FirstComeFirstServed) Less(a, b Request) bool { return a.Queued < b.Queued }

// ByPriority starts the request with the lowest value of priority, and among equals the one that came first.
type ByPriority struct {
	HighFirst bool // higher values lead instead
}

// Less implements [QueueOrder].
func (p ByPriority) Less(a, b Request) bool {
	if a.Priority == b.Priority {
		return a.Queued < b.Queued
	}
	return a.Priority < b.Priority != p.HighFirst
}
