package trace

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"moesim/input"
	"moesim/internal/textfile"
)

// A Session is one conversation, with those of its sub-agents.
type Session struct {
	Start time.Duration // counted from the earliest session
	Turns []Turn        // each comes after those that it waits for
}

// A Turn is one request of a session. It is sent when those that it waits for
// have ended and its pause has then passed, but not before At.
type Turn struct {
	Input, Output int // Output may be 0 in a recording
	Prefix        []Span
	Agent         int   // 0 for the main conversation
	After         []int // indices of turns; with none, the pause counts from the session's start
	Label         Label
	Pause, At     time.Duration
}

// Sessions are those of a trace, earliest first.
type Sessions struct {
	Path string
	All  []Session
	// Flat means that the trace is one file in which every turn has its time and its
	// whole prompt, so that a [Reader] can also replay it as independent requests.
	Flat  bool
	Notes []string
}

// Timed reports whether the sessions start at different times.
func (s *Sessions) Timed() bool { return s.All[len(s.All)-1].Start > 0 }

// MaxHeldTurns keeps sessions within about a gigabyte.
const MaxHeldTurns = 5_000_000

// A collector gathers the sessions of a trace's files.
type collector struct {
	Sessions
	starts  []int64 // of each session, in microseconds from an arbitrary origin
	turns   int
	ignored textfile.Ignored
	ids     uint64 // the last that was made up
}

// ReadSessions reads a folder, or a file whose requests wait for each other.
// It returns nil for a file of independent requests, which [Open] streams.
func ReadSessions(path string) (*Sessions, error) {
	c := &collector{Sessions: Sessions{Path: path}}
	var err error
	if info, statErr := os.Stat(path); statErr == nil && info.IsDir() {
		err = c.readFolder()
		c.Flat = false
	} else {
		var read bool
		read, err = c.readFile(path, false)
		if err == nil && !read {
			return nil, nil
		}
	}
	if err != nil {
		return nil, err
	}
	return &c.Sessions, c.finish()
}

var traceName = regexp.MustCompile(`(?i)^[^.].*\.(json|jsonl|ndjson|csv|tsv)(\.gz)?$`)

func (c *collector) readFolder() error {
	entries, err := os.ReadDir(c.Path)
	if err != nil {
		return input.Problemf("", "cannot read the folder: %v", err).At(c.Path, 0)
	}
	var others textfile.Ignored
	files := 0
	for _, entry := range entries {
		if name := entry.Name(); entry.IsDir() || !traceName.MatchString(name) {
			others.Add(name)
			continue
		}
		files++
		if _, err := c.readFile(filepath.Join(c.Path, entry.Name()), true); err != nil {
			return err
		}
	}
	if files == 0 {
		return input.Problemf("", "the folder has no trace").Try("put .json, .jsonl or .csv files in it, gzipped or not").At(c.Path, 0)
	}
	c.Notes = append(c.Notes, others.Notes(c.Path, "file")...)
	return nil
}

// documentKey finds the list of objects that makes a JSON object a whole session.
var documentKey = regexp.MustCompile(`"(requests|turns|sub_requests)"\s*:\s*\[\s*[{\]]`)

// readFile reads a file of sessions or, if told to read any, takes each independent request as a session of one turn.
func (c *collector) readFile(path string, anyTrace bool) (read bool, err error) {
	if err := textfile.CheckRereadable(path); err != nil {
		return false, err
	}
	head, err := readHead(path)
	if err != nil {
		return false, err
	}
	if bytes.IndexByte(head, '{') >= 0 && documentKey.Match(head) {
		return true, c.readDocuments(path)
	}
	d, err := openDecoder(path, "delay", "context_mode")
	if err != nil {
		return false, err
	}
	defer d.lines.Close()
	rows := newTurnRows(c, d)
	if !anyTrace && !rows.wait(bytes.Contains(head, []byte(`"delay"`))) {
		return false, nil
	}
	return true, rows.read()
}

func readHead(path string) ([]byte, error) {
	const headBytes = 16 << 10
	f, err := textfile.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	head := make([]byte, headBytes)
	n, _ := f.Read(head) // the reading proper reports a failure, with its line
	return head[:n], nil
}

// add takes a session that starts at a time in microseconds, unless it is empty.
func (c *collector) add(turns []Turn, start int64) error {
	if len(turns) > 0 {
		c.All, c.starts = append(c.All, Session{Turns: turns}), append(c.starts, start)
	}
	c.turns += len(turns)
	return c.checkRoom(0)
}

func (c *collector) checkRoom(more int) error {
	if c.turns+more <= MaxHeldTurns {
		return nil
	}
	return input.Problemf("", "sessions are held in memory, and these are over the limit of %d turns", MaxHeldTurns).
		Try("take part of the trace").At(c.Path, 0)
}

// newID returns an id for tokens that no other session has.
func (c *collector) newID() uint64 {
	c.ids++
	return Mix(0, c.ids)
}

// note adds a remark on the whole trace, once.
func (c *collector) note(format string, args ...any) {
	if text := c.Path + ": " + fmt.Sprintf(format, args...); !slices.Contains(c.Notes, text) {
		c.Notes = append(c.Notes, text)
	}
}

func (c *collector) finish() error {
	if len(c.All) == 0 {
		return noRequests(c.Path)
	}
	first, silent := slices.Min(c.starts), 0
	if slices.Max(c.starts)-first > MaxSpan.Microseconds() {
		return input.Problemf("", "the sessions start more than ten years apart").Try(sameUnitHint).At(c.Path, 0)
	}
	for i := range c.All {
		c.All[i].Start = time.Duration(c.starts[i]-first) * time.Microsecond
		for _, turn := range c.All[i].Turns {
			if turn.Output == 0 {
				silent++
			}
		}
	}
	slices.SortStableFunc(c.All, func(a, b Session) int { return cmp.Compare(a.Start, b.Start) })
	if silent > 0 {
		c.note("%d of %d turns have no output, and were given one token", silent, c.turns)
	}
	c.Notes = append(c.Notes, c.ignored.Notes(c.Path, "key")...)
	return nil
}

// A history is the prompt of a conversation whose trace gives only lengths.
type history struct {
	id            uint64 // of the tokens that are its own
	spans         []Span
	input, output int // of its last turn
}

// add appends new tokens to all earlier prompts and answers, and returns the turn.
func (h *history) add(tokens, output int) Turn {
	h.input, h.output = h.input+h.output+tokens, output
	h.spans = Extend(h.spans, h.id, h.input+output)
	return Turn{Input: h.input, Output: output, Prefix: h.spans}
}

const extendsNote = "without hash_ids, a turn's prompt is taken to extend the one before, unless it is shorter"

// next returns the turn of a whole prompt. It repeats the prompt before if it has room for that, and likewise the answer.
func (h *history) next(c *collector, prompt, output int) Turn {
	switch {
	case h.input == 0 || prompt < h.input:
		*h = history{id: c.newID()}
	case prompt < h.input+h.output:
		*h = history{id: c.newID(), spans: UpTo(h.spans, h.input), input: h.input}
		fallthrough
	default:
		c.note(extendsNote)
	}
	return h.add(prompt-h.input-h.output, output)
}

// A chain lists the sessions or turns that wait for each other, for a message.
func chain(names []string) string {
	const most = 6
	if len(names) > most {
		names = slices.Concat(names[:most-1], []string{"...", names[len(names)-1]})
	}
	return strings.Join(names, " -> ")
}
