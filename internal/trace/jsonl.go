package trace

import (
	"bytes"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"

	"moesim/input"
	"moesim/internal/textfile"
)

// jsonRows presents JSON Lines as a table whose columns are the first object's keys.
type jsonRows struct {
	path   string
	lines  *textfile.Lines
	line   int
	keys   []string // as written
	header []string // and normalised
	object map[string]json.RawMessage
	own    int              // how many of the keys the first object has
	later  textfile.Ignored // keys that only later objects have
	err    error
}

func newJSONRows(path string, lines *textfile.Lines, first []byte, line int) (*jsonRows, error) {
	j := &jsonRows{path: path, lines: lines, line: line}
	if problem := j.parse(first); problem != nil {
		return nil, problem
	}
	j.keys = slices.Sorted(maps.Keys(j.object))
	j.own = len(j.keys)
	for _, key := range j.keys {
		j.header = append(j.header, textfile.Normalize(key))
	}
	if !namesLengths(j.header) {
		return nil, j.problemf("the first object has no input and output lengths among its keys %.30q", j.keys[:min(len(j.keys), 12)]).
			Try(columnsHint)
	}
	// These may be missing from the first request and present in others.
	for _, key := range []string{"hash_ids", "block_size", "failed"} {
		if name := textfile.Normalize(key); !slices.Contains(j.header, name) {
			j.keys, j.header = append(j.keys, key), append(j.header, name)
		}
	}
	return j, nil
}

func isBlankOrComment(line []byte) bool { return len(line) == 0 || textfile.IsComment(line) }

func (j *jsonRows) parse(line []byte) *input.Problem {
	clear(j.object)
	if err := json.Unmarshal(bytes.TrimSuffix(line, []byte{','}), &j.object); err != nil {
		return j.problemf("the line is not a JSON object: %v", err).Try("put one whole object on each line, as jq -c does")
	}
	return nil
}

func (j *jsonRows) Next() bool {
	for j.lines.Next() {
		j.line = j.lines.Line()
		// Files that were joined end to end keep their byte order marks.
		line := bytes.TrimSpace(bytes.TrimPrefix(j.lines.Bytes(), []byte("\ufeff")))
		if isBlankOrComment(line) {
			continue
		}
		if problem := j.parse(line); problem != nil {
			j.err = problem
			return false
		}
		j.noteLaterKeys()
		return true
	}
	j.err = j.lines.Err()
	return false
}

func (j *jsonRows) noteLaterKeys() {
	var later []string
	for key := range j.object {
		if !slices.Contains(j.keys, key) {
			later = append(later, key)
		}
	}
	slices.Sort(later)
	for _, key := range later {
		j.later.Add(key)
	}
}

// Unused returns the keys read so far, other than those with the given indices.
func (j *jsonRows) Unused(used ...int) (names textfile.Ignored) {
	for col, key := range j.keys[:j.own] {
		if !slices.Contains(used, col) {
			names.Add(key)
		}
	}
	for _, key := range j.later {
		names.Add(key)
	}
	return names
}

func (j *jsonRows) Header() []string { return j.header }
func (j *jsonRows) Line() int        { return j.line }
func (j *jsonRows) Err() error       { return j.err }

// Bytes returns a value, without its quotes if it is a string. Null is empty.
func (j *jsonRows) Bytes(col int) []byte {
	if col < 0 {
		return nil
	}
	value := j.object[j.keys[col]]
	var text string
	if len(value) > 0 && (value[0] == '"' || value[0] == 'n') && json.Unmarshal(value, &text) == nil {
		return bytes.TrimSpace([]byte(text))
	}
	return value
}

func (j *jsonRows) Float(col int) (float64, error) {
	x, err := strconv.ParseFloat(string(j.Bytes(col)), 64)
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		return 0, j.BadCell(col, "is not a number")
	}
	return x, nil
}

func (j *jsonRows) Int(col int) (int64, error) {
	x, err := j.Float(col)
	if err == nil && (x != math.Trunc(x) || math.Abs(x) > 1<<53) {
		return 0, j.BadCell(col, "is not a whole number, or is too large")
	}
	return int64(x), err
}

func (j *jsonRows) BadCell(col int, fault string) *input.Problem {
	if len(j.Bytes(col)) == 0 {
		return j.problemf("key %q is missing or empty", j.keys[col])
	}
	return j.problemf("key %q: %.40q %s", j.keys[col], j.Bytes(col), fault)
}

func (j *jsonRows) problemf(format string, args ...any) *input.Problem {
	return input.Problemf("", format, args...).At(j.path, j.line)
}
