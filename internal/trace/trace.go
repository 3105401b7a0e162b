// Package trace reads request traces.
//
// A [Reader] streams independent requests in order of arrival: the Azure, Mooncake, Bailian, BurstGPT and Vidur traces as
// published, and any CSV or JSON Lines file with the usual names for arrival,
// input and output. [ReadSessions] reads those whose turns wait for each other.
// The content decides the format, not the file's name.
package trace

import (
	"time"

	"moesim/input"
)

const (
	// MaxTokens limits the length of an input or an output, to more than any model's context.
	MaxTokens = 1 << 24
	// MaxSpan limits the time from the first arrival to the last, which catches times in mixed units.
	MaxSpan = 10 * 365 * 24 * time.Hour
)

// A Record is one request.
type Record struct {
	// At counts from the earliest request, in whole microseconds. It is 0 in a trace without times.
	At            time.Duration
	Input, Output int
	Session       int64  // 0 for none
	Prefix        []Span // later calls of Next leave it alone
	Label         Label
}

// A Reader yields a trace's requests, earliest first, in bounded memory.
type Reader struct {
	decoder  *decoder
	window   window
	drained  bool // the file has no more rows
	grouped  bool // a request so far names its session
	labelled bool // a request so far has a label
	read     int
	yielded  int
	first    int64 // the earliest time
	last     int64 // the latest time yielded
	err      error
}

// Open opens a trace that has at least one request.
func Open(path string) (*Reader, error) {
	d, err := openDecoder(path)
	if err != nil {
		return nil, err
	}
	r := &Reader{decoder: d}
	r.readRow() // the first request settles the format
	if r.err == nil && r.read == 0 {
		r.err = noRequests(path)
	}
	if r.err != nil {
		r.Close()
		return nil, r.err
	}
	return r, nil
}

func noRequests(path string) error {
	return input.Problemf("", "the trace has no request with both input and output tokens").At(path, 0)
}

const sameUnitHint = "check that all times have the same unit and origin"

// readRow moves one request from the file to the window.
func (r *Reader) readRow() {
	var e entry
	if ok, err := r.decoder.next(&e); !ok {
		r.decoder.lines.Close()
		r.drained, r.err = true, err
		return
	}
	if r.yielded > 0 && e.micros < r.last {
		r.err = input.Problemf("", "this request is too far out of time order, after %d later ones", r.window.len()).
			Try("sort the file by time").At(r.decoder.path, e.line)
		return
	}
	r.window.push(&e)
	r.read++
	r.grouped = r.grouped || e.session != 0
	r.labelled = r.labelled || e.label != Label{}
}

func (r *Reader) fill() {
	for !r.drained && r.err == nil && !r.window.full() {
		r.readRow()
	}
}

// Next fills rec with the next request. It returns false at the end and after an error.
func (r *Reader) Next(rec *Record) bool {
	r.fill()
	if r.err != nil || r.window.len() == 0 {
		return false
	}
	e := r.window.pop()
	if r.yielded == 0 {
		r.first = e.micros
	}
	if e.micros-r.first > MaxSpan.Microseconds() {
		r.err = input.Problemf("", "this request comes more than ten years after the first").
			Try(sameUnitHint).At(r.decoder.path, e.line)
		return false
	}
	r.last = e.micros
	r.yielded++
	*rec = Record{time.Duration(e.micros-r.first) * time.Microsecond, int(e.input), int(e.output), e.session, e.spans, e.label}
	return true
}

// Timed reports whether the trace has arrival times.
func (r *Reader) Timed() bool { return r.decoder.clock != nil }

// Progress returns the share of the trace that Next has yielded, from 0 to 1.
func (r *Reader) Progress() float64 {
	share := float64(r.yielded) / float64(r.read)
	if r.drained {
		return share
	}
	return share * r.decoder.lines.Progress()
}

// Warnings describes what has been assumed or left out so far.
func (r *Reader) Warnings() []string { return r.decoder.notes() }

// Err returns the Problem that stopped Next, if any.
func (r *Reader) Err() error { return r.err }

// Close closes the file, unless its end has done so.
func (r *Reader) Close() error {
	if r.drained {
		return nil
	}
	return r.decoder.lines.Close()
}
