package trace

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"time"

	"moesim/input"
	"moesim/internal/textfile"
)

// A document is one JSON value of a file in which each is a whole session.
// It keeps the first fault that is found in it, so that its readers need not check each step.
type document struct {
	*collector
	path string
	text textfile.JSON
	line int // on which it starts
	err  error
}

// readDocuments reads a file of JSON objects, on one line each or on many.
func (c *collector) readDocuments(path string) error {
	f, err := textfile.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	lines := &lineCounter{Reader: f}
	values, graph := json.NewDecoder(lines), &agentGraph{collector: c}
	for {
		var text json.RawMessage
		err := values.Decode(&text)
		if errors.Is(err, io.EOF) {
			return graph.resolve()
		}
		unread, _ := io.ReadAll(values.Buffered()) // it is in memory
		line := 1 + lines.count - countLines(unread) - countLines(text)
		if err != nil {
			return malformed(err, unread, path, line)
		}
		d := &document{collector: c, path: path, text: textfile.JSON(text), line: line}
		d.read(graph)
		if d.err != nil {
			return d.err
		}
	}
}

// malformed describes a failure to decode the text that starts on a line.
func malformed(err error, text []byte, path string, line int) error {
	if input.IsProblem(err) {
		return err
	}
	// A stream's offsets leave out the space between values, so the text is decoded again alone.
	if fault, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		line += countLines(bytes.TrimSpace(text[:fault.Offset])) + countLines(text) - countLines(bytes.TrimLeft(text, " \t\r\n"))
		err = fault
	}
	return input.Problemf("", "this is not valid JSON: %v", err).Try("check that the file is whole, with one object for each session").At(path, line)
}

type lineCounter struct {
	io.Reader
	count int
}

func (l *lineCounter) Read(p []byte) (int, error) {
	n, err := l.Reader.Read(p)
	l.count += countLines(p[:n])
	return n, err
}

func countLines(text []byte) int { return bytes.Count(text, []byte{'\n'}) }

// read reads a session, or an array of them. Its keys tell the format.
func (d *document) read(graph *agentGraph) {
	texts := []textfile.JSON{d.text}
	if d.text[0] == '[' {
		texts = items(d.text)
	}
	for _, text := range texts {
		switch o := d.object(text, "the session"); {
		case o.has("requests"):
			readWeka(o)
		case o.has("turns"):
			graph.read(o)
		case o.has("sub_requests") || o.has("input_toks"):
			readSubRequests(o)
		default:
			o.fail("it has no requests, turns or sub_requests", "give every session of a file in one format")
		}
	}
}

func items(array textfile.JSON) (all []textfile.JSON) {
	for _, item := range array.Members() {
		all = append(all, item)
	}
	return all
}

// An object is a part of a document. Reading a key takes it out, so those that are left had no use.
type object struct {
	*document
	place  string // such as "request 3"
	start  textfile.JSON
	fields map[string]textfile.JSON
}

func (d *document) object(text textfile.JSON, place string) *object {
	o := &object{document: d, place: place, start: text, fields: map[string]textfile.JSON{}}
	if text[0] != '{' {
		o.fail("it is not a JSON object", "")
		return o
	}
	for key, value := range text.Members() {
		if value[0] != 'n' { // null stands for a key that is missing
			o.fields[key] = value
		}
	}
	return o
}

// problem returns a fault of the object, at the line on which it starts.
func (o *object) problem(fault, hint string) *input.Problem {
	offset := cap(o.text) - cap(o.start)
	return input.Problemf("", "%s: %s", o.place, fault).Try("%s", hint).At(o.path, o.line+countLines(o.text[:offset]))
}

func (o *object) fail(fault, hint string) {
	if o.err == nil {
		o.err = o.problem(fault, hint)
	}
}

func (o *object) has(key string) bool { return o.fields[key] != nil }

func (o *object) take(key string) textfile.JSON {
	value := o.fields[key]
	delete(o.fields, key)
	return value
}

// done notes the keys that were not read, apart from the given ones, which are known to describe the recording.
func (o *object) done(descriptive ...string) {
	for _, key := range descriptive {
		delete(o.fields, key)
	}
	if len(o.fields) == 0 {
		return
	}
	for key := range o.start.Members() {
		if o.has(key) {
			o.ignored.Add(key)
		}
	}
}

// number returns a value from 0 to most, or 0 if it is missing.
func (o *object) number(key string, most float64) float64 {
	value := o.take(key)
	if value == nil {
		return 0
	}
	x, err := strconv.ParseFloat(value.Text(), 64)
	switch {
	case err != nil || math.IsNaN(x):
		o.fail(fmt.Sprintf("%q is %.40s, which is not a number", key, value), "")
	case x < 0:
		o.fail(fmt.Sprintf("%q is %.40s, which is negative", key, value), "")
	case x > most:
		o.fail(fmt.Sprintf("%q is %.40s, which is over the limit of %.0f", key, value, most), "check its unit")
	default:
		return x
	}
	return 0
}

// tokens returns a count that must be given, and be at least least.
func (o *object) tokens(key string, least int) int {
	if !o.has(key) {
		o.fail(fmt.Sprintf("%q is missing", key), "give its number of tokens")
	}
	x := o.number(key, MaxTokens)
	if x != math.Trunc(x) || int(x) < least {
		o.fail(fmt.Sprintf("%q is %v, which is not a whole number from %d", key, x, least), "")
	}
	return max(int(x), least)
}

func (o *object) duration(key string, unit time.Duration) time.Duration {
	return time.Duration(math.Round(o.number(key, float64(MaxSpan/unit)) * float64(unit)))
}

// list returns the items of an array, which may be missing.
func (o *object) list(key string) []textfile.JSON {
	value := o.take(key)
	if value != nil && value[0] != '[' {
		o.fail(fmt.Sprintf("%q is not a list", key), "")
		return nil
	}
	return items(value)
}

// add takes the object's turns as a session.
func (o *object) add(turns []Turn, start int64) {
	if o.err == nil {
		o.err = o.collector.add(turns, start)
	}
}

// readSubRequests reads LLMServingSim's format. Each request has its whole prompt, and the tool time that follows it.
func readSubRequests(o *object) {
	start := int64(o.number("arrival_time_ns", math.MaxInt64) / 1e3)
	var turns []Turn
	var h history
	var pause time.Duration
	read := func(r *object) {
		turn := h.next(o.collector, r.tokens("input_toks", 1), r.tokens("output_toks", 0))
		if n := len(turns); n > 0 {
			turn.After, turn.Pause = []int{n - 1}, pause
		}
		turns, pause = append(turns, turn), r.duration("tool_duration_ns", time.Nanosecond)
	}
	if !o.has("sub_requests") {
		read(o)
	}
	for i, text := range o.list("sub_requests") {
		r := o.object(text, fmt.Sprintf("sub-request %d", i+1))
		read(r)
		r.done()
	}
	o.done("session_id")
	o.add(turns, start)
}
