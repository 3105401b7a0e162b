// Package workload generates the requests that a simulation serves.
//
// A [Config] says when requests arrive (in a closed loop, at a rate, or as in
// a trace) and what they hold (lengths from distributions, in classes, with
// shared prefixes, or as in a trace). [Open] turns it into a [Stream], which
// yields requests one at a time in bounded memory, the same for the same seed.
// The turns of [Sessions] wait for the answers before them, so only [Clients] can send those.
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
	Session       int64         // the conversation that it belongs to, or 0 for none
	Turn          int           // the requests of its session that came before it
	Priority      int           // lower is served first
	Prefix        Prefix
}

// A Prefix names the tokens of a request that other requests may share, as a
// short list of spans in order. Two requests have the same first n tokens if,
// at every position before n, their spans have the same ID. Tokens after the
// last span are the request's alone.
//
// One ID may be of different lengths in two requests. Spans may run past the
// request's Input, to cover an answer that a later prompt repeats exactly.
// A Prefix may be kept but, as requests share it, not changed.
type Prefix []Span

// A Span is a stretch of tokens with an ID. It starts where the one before it ends, or at 0,
// and its End is the position after its last token, counted from the start of the prompt.
type Span = trace.Span
