// Package trace streams request traces in order of arrival.
//
// It reads the Azure, Mooncake, Bailian, BurstGPT and Vidur traces as
// published, and any CSV or JSON Lines file with the usual names for arrival,
// input and output. The content decides the format, not the file's name.
package trace

import (
	"errors"
	"fmt"
	"time"

	"moesim/input"
	"moesim/internal/textfile"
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
	// Hashes[i] identifies the prompt up to the end of block i. Later calls of Next leave it alone.
	Hashes []uint64
	Label  Label
}

// A Reader yields a trace's requests, earliest first, in bounded memory.
type Reader struct {
	path    string
	lines   *textfile.Lines
	decoder *decoder
	window  window
	drained bool // the file has no more rows
	read    int
	yielded int
	first   int64 // the earliest time
	last    int64 // the latest time yielded
	block   int   // the tokens for each hash of the last request yielded
	err     error
}

// Open opens a trace that has at least one request.
func Open(path string) (*Reader, error) {
	if err := textfile.CheckRereadable(path); err != nil {
		return nil, err
	}
	lines, err := textfile.OpenLines(path)
	if err != nil {
		return nil, err
	}
	r := &Reader{path: path, lines: lines}
	if err := r.start(); err != nil {
		lines.Close()
		return nil, err
	}
	return r, nil
}

// start reads up to the first request, which settles the format.
func (r *Reader) start() error {
	rows, err := textfile.NewRecords(r.lines, namesLengths, "hash_ids", "block_size", "failed", "class", "priority")
	if errors.Is(err, textfile.ErrNoHeader) {
		problem, _ := errors.AsType[*input.Problem](err)
		return problem.Try(columnsHint)
	}
	if err != nil {
		return err
	}
	r.decoder, err = newDecoder(r.path, rows)
	if err != nil {
		return err
	}
	r.readRow()
	if r.err == nil && r.read == 0 {
		return input.Problemf("", "the trace has no request with both input and output tokens").At(r.path, 0)
	}
	return r.err
}

// readRow moves one request from the file to the window.
func (r *Reader) readRow() {
	var e entry
	if ok, err := r.decoder.next(&e); !ok {
		r.drained, r.err = true, err
		return
	}
	if r.yielded > 0 && e.micros < r.last {
		r.err = input.Problemf("", "this request is too far out of time order, after %d later ones", r.window.len()).
			Try("sort the file by time").At(r.path, e.line)
		return
	}
	r.window.push(&e)
	r.read++
}

// Next fills rec with the next request. It returns false at the end and after an error.
func (r *Reader) Next(rec *Record) bool {
	for !r.drained && r.err == nil && !r.window.full() {
		r.readRow()
	}
	if r.err != nil || r.window.len() == 0 {
		return false
	}
	e := r.window.pop()
	if r.yielded == 0 {
		r.first = e.micros
	}
	if e.micros-r.first > MaxSpan.Microseconds() {
		r.err = input.Problemf("", "this request comes more than ten years after the first").
			Try("check that all times have the same unit and origin").At(r.path, e.line)
		return false
	}
	r.last, r.block = e.micros, int(e.blockTokens)
	r.yielded++
	*rec = Record{time.Duration(e.micros-r.first) * time.Microsecond, int(e.input), int(e.output), e.hashes, e.label}
	return true
}

// Timed reports whether the trace has arrival times.
func (r *Reader) Timed() bool { return r.decoder.clock != nil }

// BlockTokens returns the number of tokens for which each hash of the last Record stands.
func (r *Reader) BlockTokens() int { return r.block }

// Progress returns the share of the trace that Next has yielded, from 0 to 1.
func (r *Reader) Progress() float64 {
	return r.lines.Progress() * float64(r.yielded) / float64(r.read)
}

// Warnings describes what has been assumed or left out so far.
func (r *Reader) Warnings() []string {
	warnings := r.decoder.notes()
	if c := r.decoder.clock; c != nil && c.assumed != "" {
		warnings = append(warnings, fmt.Sprintf(
			"%s: the times have no unit and were read as %s; name the column arrival_s or arrival_ms to say which", r.path, c.assumed))
	}
	if n := r.decoder.failed; n > 0 {
		warnings = append(warnings, fmt.Sprintf(
			"%s: left out %d of %d rows read, which failed or have no input or no output tokens", r.path, n, n+r.read))
	}
	return warnings
}

// Err returns the Problem that stopped Next, if any.
func (r *Reader) Err() error { return r.err }

// Close closes the file.
func (r *Reader) Close() error { return r.lines.Close() }

// A File is the path of a trace, as the means of opening it that a workload is handed.
type File string

// Open starts a new reading of the file.
func (f File) Open() (*Reader, error) { return Open(string(f)) }
