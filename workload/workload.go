// Package workload generates the requests that a simulation serves.
//
// A [Config] says when requests arrive (in a closed loop, at a rate, or as in
// a trace) and what they hold (lengths from distributions, in classes, with
// shared prefixes, or as in a trace). [Open] turns it into a [Stream], which
// yields requests one at a time in bounded memory, the same for the same seed.
package workload

import (
	"time"

	"moesim/internal/trace"
)

// Limits on a workload.
const (
	MaxRequests = 100_000_000
	MaxInFlight = 2_500_000       // sent and not ended, at about 300 bytes each
	MaxTokens   = trace.MaxTokens // in an input or an output
	maxSpan     = trace.MaxSpan   // up to the last arrival
	maxClasses  = 256
	maxPrefixes = 100_000 // over all classes
)

// A Request is one call to the model.
type Request struct {
	Arrival       time.Duration // 0 in a closed loop, where the simulation decides it
	Input, Output int           // tokens, at least 1 each
	Class         int           // an index into Config.Classes, or 0
	Prefix        Prefix
}

// A Prefix is the part of a prompt that other requests may share.
type Prefix struct {
	// Hashes[i] identifies the whole prompt up to and including segment i.
	// The slice may be kept but, as requests share it, not changed.
	Hashes []uint64
	// Tokens is the length of each segment. The request's Input may cut the last one short.
	Tokens int
}
