package trace

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"moesim/input"
)

var tooMuchHistory = fmt.Sprintf("with the turns before it, its prompt is over the limit of %d tokens", MaxTokens)

// turnRows reads a table with a row for each turn. A row follows the last with
// its session_id or, in Bailian's trace, the one that its parent_chat_id names.
type turnRows struct {
	*collector
	d *decoder
	// Columns, or -1.
	chat, parent, delay, mode, number int
	delayUnit                         time.Duration
	// newInputOnly is AIPerf's default: a row's input_length leaves out the earlier prompts and answers.
	newInputOnly bool

	rows   []turnRow
	byName map[string]int // the row of a chat_id, or the latest of a session_id
	open   []rowSession
	flat   bool
}

type turnRow struct {
	entry
	name, parentName string
	parent           int // a row, or -1
	timed, failed    bool
	number           int64 // its place in its session, if the table says
	delay            time.Duration
	delayed, whole   bool

	state         placing
	session, turn int     // where it was placed; a failed row stands for the turn before it, which may be -1
	history       history // up to its end
	followed      bool
}

type placing uint8

const (
	unplaced placing = iota
	onPath           // of the search for a row's ancestors
	placed
)

type rowSession struct {
	turns  []Turn
	start  int64 // in microseconds
	timed  bool
	agents int
}

func newTurnRows(c *collector, d *decoder) *turnRows {
	header := d.rows.Header()
	t := &turnRows{
		collector: c, d: d, byName: map[string]int{}, flat: true,
		chat: find(header, bailianName), parent: find(header, "parentchatid"), mode: find(header, "contextmode"), number: -1,
	}
	if t.chat < 0 {
		t.parent = -1
	}
	t.delay, t.delayUnit = findTime(header, "delay")
	t.delayUnit = cmp.Or(t.delayUnit, time.Millisecond)
	if d.time < 0 && t.parent < 0 { // times and parents say all that these would
		t.number = find(header, "turn", "turnidx", "turnindex")
	}
	if d.time < 0 && t.delay < 0 {
		t.delay, t.delayUnit = findTime(header, "thinktime", "pause")
		t.delayUnit = cmp.Or(t.delayUnit, time.Second)
	}
	t.newInputOnly = t.parent < 0 && header[d.input] == "inputlength"
	return t
}

// wait reports whether rows wait for each other. If each has its own time and whole prompt, a session is only a label.
func (t *turnRows) wait(laterDelays bool) bool {
	delays := t.delay >= 0 && (laterDelays || t.d.rows.Given(t.delay))
	return t.parent >= 0 || t.d.session >= 0 && (t.d.time < 0 || delays || t.newInputOnly)
}

func (t *turnRows) read() error {
	for t.d.rows.Next() {
		if err := t.readRow(); err != nil {
			return err
		}
	}
	if err := t.d.rows.Err(); err != nil {
		return err
	}
	for i := range t.rows {
		if err := t.placeWithAncestors(i); err != nil {
			return err
		}
	}
	for _, s := range t.open {
		if !s.timed && t.d.clock != nil {
			s.start = t.d.earliest
		}
		if err := t.add(s.turns, s.start); err != nil {
			return err
		}
	}
	t.Flat, t.Notes = t.flat, append(t.Notes, t.d.notes(t.parent, t.delay, t.mode, t.number)...)
	return nil
}

func (t *turnRows) readRow() (err error) {
	cells, r := t.d.rows, turnRow{parent: -1}
	r.failed, err = t.d.content(&r.entry)
	r.timed = !r.failed && cells.Text(t.d.time) != ""
	if err == nil && r.timed {
		err = t.d.readTime(&r.entry)
	}
	if err == nil && cells.Text(t.delay) != "" {
		r.delayed = true
		r.delay, err = t.readDelay()
	}
	if err != nil {
		return err
	}
	r.number, _ = strconv.ParseInt(cells.Text(t.number), 10, 64) // any other text says nothing of order
	mode := cells.Text(t.mode)
	if mode != "" && !strings.HasPrefix(mode, "message_array") && !strings.HasPrefix(mode, "deltas") {
		return cells.BadCell(t.mode, "is not a context mode").Try("use message_array_with_responses for whole prompts, or leave it out")
	}
	r.name, r.whole = cells.Text(t.d.session), strings.HasPrefix(mode, "message_array") || mode == "" && !t.newInputOnly
	if t.parent >= 0 {
		// A data frame writes whole numbers with a point if their column has a gap.
		r.name, r.parentName = strings.TrimSuffix(cells.Text(t.chat), ".0"), strings.TrimSuffix(cells.Text(t.parent), ".0")
	}
	if earlier, ok := t.byName[r.name]; ok && t.parent >= 0 {
		return cells.BadCell(t.chat, fmt.Sprintf("is also on line %d", t.rows[earlier].line)).Try("give each request its own")
	} else if ok {
		r.parent, r.whole = earlier, r.whole || mode == "" && t.rows[earlier].whole
	}
	if r.name != "" {
		t.byName[r.name] = len(t.rows)
	}
	t.rows = append(t.rows, r)
	return t.checkRoom(len(t.rows))
}

func (t *turnRows) readDelay() (time.Duration, error) {
	x, err := t.d.rows.Float(t.delay)
	switch {
	case err != nil:
		return 0, err
	case x < 0:
		return 0, t.d.rows.BadCell(t.delay, "is negative, so time would run backwards")
	case x > float64(MaxSpan/t.delayUnit):
		return 0, t.d.rows.BadCell(t.delay, "is over ten years").Try("check its unit")
	}
	return time.Duration(x * float64(t.delayUnit)), nil
}

func (t *turnRows) fault(r *turnRow, format string, args ...any) *input.Problem {
	return input.Problemf("", format, args...).At(t.d.path, r.line)
}

// placeWithAncestors places a row after those that it follows, which may come later in the file.
func (t *turnRows) placeWithAncestors(i int) error {
	var path []*turnRow
	for ; i >= 0 && t.rows[i].state != placed; i = t.rows[i].parent {
		r := &t.rows[i]
		if r.state == onPath {
			var names []string
			for _, on := range append(path[slices.Index(path, r):], r) {
				names = append(names, on.name)
			}
			return t.fault(r, "chat %.40s is part of a cycle of parents: %s", r.name, chain(names)).Try("give the first turn a parent_chat_id of -1")
		}
		r.state, path = onPath, append(path, r)
		if r.parentName == "" || r.parentName == "-1" {
			continue
		}
		parent, ok := t.byName[r.parentName]
		if !ok {
			return t.fault(r, "the parent of chat %.40s, %.40s, is missing from the file", r.name, r.parentName).
				Try("add it, or set parent_chat_id to -1; workload.independent = true replays a sample without its conversations")
		}
		r.parent = parent
	}
	for _, r := range slices.Backward(path) {
		if err := t.place(r); err != nil {
			return err
		}
	}
	return nil
}

func (t *turnRows) place(r *turnRow) error {
	parent := &turnRow{session: len(t.open), turn: -1}
	if r.parent >= 0 {
		parent = &t.rows[r.parent]
	} else {
		t.open = append(t.open, rowSession{})
	}
	if r.timed && parent.timed && r.micros < parent.micros {
		return t.fault(r, "time runs backwards: this turn comes %v before the one that it follows, on line %d",
			time.Duration(parent.micros-r.micros)*time.Microsecond, parent.line).Try("list each session's turns in order of time")
	}
	if r.number < parent.number {
		return t.fault(r, "turn %d comes after turn %d of its session, on line %d", r.number, parent.number, parent.line).
			Try("list each session's turns in order")
	}
	r.state, r.session, r.turn, r.history = placed, parent.session, parent.turn, parent.history
	if r.failed {
		return nil
	}
	s := &t.open[r.session]
	turn := t.turnOf(r, parent)
	if turn.Input > MaxTokens {
		return t.fault(r, "%s", tooMuchHistory).Try(`if its input is the whole prompt, add "context_mode": "message_array_with_responses"`)
	}
	if r.timed && len(s.turns) == 0 {
		s.start, s.timed = r.micros, true
	}
	if r.timed && s.timed && !r.delayed {
		turn.At = time.Duration(min(r.micros-s.start, MaxSpan.Microseconds())) * time.Microsecond
	}
	if parent.turn >= 0 {
		turn.After, turn.Agent = []int{parent.turn}, s.turns[parent.turn].Agent
	}
	if parent.turn < 0 || parent.followed { // a second reply to one answer is a fork
		turn.Agent, s.agents = s.agents, s.agents+1
	}
	t.flat = t.flat && r.timed && !r.delayed && turn.Input == int(r.input)
	parent.followed, r.turn, s.turns = true, len(s.turns), append(s.turns, turn)
	return nil
}

// turnOf returns a row's prompt and pause, and moves its history on.
func (t *turnRows) turnOf(r, parent *turnRow) (turn Turn) {
	h, tokens, output := &r.history, int(r.input), int(r.output)
	if h.input == 0 || parent.followed {
		h.id = t.newID()
	}
	switch {
	case !r.whole && h.input > 0 && Shared(h.spans, r.spans) == 0: // ids that open as the history does show a whole prompt
		turn = h.add(tokens, output)
		t.note("a later turn's input_length was added to its session's history, as AIPerf does; context_mode can say otherwise")
	case r.spans != nil:
		*h = history{id: h.id, spans: r.spans}
		turn = h.add(tokens, output)
		if r.whole || parent.turn >= 0 { // the next turn's ids say what it repeats
			turn.Prefix = r.spans
		}
	case t.d.session < 0 && t.parent < 0:
		turn = Turn{Input: tokens, Output: output}
	default:
		turn = h.next(t.collector, tokens, output)
	}
	turn.Pause, turn.Label = r.delay, cmp.Or(r.label, parent.label)
	r.label = turn.Label // a session need say it only once
	return turn
}
