package textfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"moesim/input"
)

// ErrNoHeader is wrapped, beside a Problem, by the error for a table whose
// header was not found, so that callers can say which columns they need.
var ErrNoHeader = errors.New("no header")

// A Table streams the rows of a delimited file as people and spreadsheets save
// it: parted by commas, semicolons, tabs, bars or spaces, with quotes, padding,
// titles above the header, and empty rows and columns. It skips empty rows,
// comments, totals and repeats of the header. [NewRecords] also reads JSON Lines as one.
type Table struct {
	lines     *Lines
	next      func() bool // fills cells and line, or err
	noun      string      // "column" or "key"
	separator byte
	titles    []string // the header as written
	header    []string // and normalised
	styles    []numberStyle

	cells []string
	line  int
	err   error

	unseen  []string // keys that were asked for, and that the first JSON object lacks
	extra   Ignored  // keys that only later objects have
	summary int      // the line of the last total that was skipped
}

// OpenTable opens a table and moves past its header, which is the first row
// that isHeader accepts. isHeader sees names as [Normalize] gives them; if it
// is nil, the table has no header.
func OpenTable(path string, isHeader func(cells []string) bool) (*Table, error) {
	lines, err := OpenLines(path)
	if err != nil {
		return nil, err
	}
	t, err := newTable(lines, isHeader)
	if err != nil {
		lines.Close()
	}
	return t, err
}

// newTable is [OpenTable] for a file that is already open.
func newTable(lines *Lines, isHeader func(cells []string) bool) (*Table, error) {
	t := &Table{lines: lines, noun: "column"}
	candidates := separators
	if ahead := lines.Peek(); len(ahead) > 0 {
		if declared, ok := declaredSeparator(ahead[0]); ok {
			candidates = declared
			lines.Next()
		}
	}
	if isHeader == nil {
		t.separator = guessSeparator(typicalLine(lines.Peek()), candidates)
	} else if err := t.readHeader(candidates, isHeader); err != nil {
		return nil, err
	}
	t.learnStyles(lines.Peek())
	rows := &delimited{Table: t, parting: string(t.separator)}
	rows.csv, t.next = newCSV(rows, t.separator), rows.next
	return t, nil
}

func (t *Table) readHeader(candidates string, isHeader func([]string) bool) error {
	ahead := t.lines.Peek()
	index, separator := findHeader(ahead, candidates, isHeader)
	if index < 0 {
		if err := t.lines.Err(); err != nil {
			return err
		}
		if first := bytes.TrimSpace(bytes.Join(ahead, []byte{'\n'})); len(first) > 0 {
			first, _, _ = bytes.Cut(first, []byte{'\n'})
			return noHeader{t.problemf("no row names the columns that are needed (the file starts %.80q)", first)}
		}
		return t.problemf("the file is empty")
	}
	for range index + 1 {
		t.lines.Next()
	}
	t.separator, t.line = separator, t.lines.Line()
	t.titles = split(t.lines.Bytes(), separator)
	t.header = normalized(t.titles)
	return nil
}

type noHeader struct{ *input.Problem }

func (e noHeader) Unwrap() []error { return []error{e.Problem, ErrNoHeader} }

// Header returns the normalised names of the columns.
func (t *Table) Header() []string { return t.header }

// Titles returns the names of the columns as they were written.
func (t *Table) Titles() []string { return t.titles }

// Given reports whether the file's header, or its first object, has a column.
func (t *Table) Given(col int) bool { return !slices.Contains(t.unseen, t.titles[col]) }

func (t *Table) unused(used ...int) (names Ignored) {
	for col, title := range t.titles {
		if !slices.Contains(used, col) && !slices.Contains(t.unseen, title) {
			names.Add(title)
		}
	}
	for _, key := range t.extra {
		names.Add(key)
	}
	return names
}

// Notes name the columns other than those with the given indices, and any total that has been skipped.
func (t *Table) Notes(used ...int) []string {
	path := t.lines.file.path
	notes := t.unused(used...).Notes(path, t.noun)
	if t.summary > 0 {
		notes = append(notes, fmt.Sprintf("%s:%d: left out a row of totals or averages", path, t.summary))
	}
	return notes
}

// Column returns the index of the first of the names that the header has, or -1.
func (t *Table) Column(names ...string) int {
	for _, name := range names {
		if col := slices.Index(t.header, Normalize(name)); col >= 0 {
			return col
		}
	}
	return -1
}

// Next moves to the next row. It returns false at the end and after an error.
func (t *Table) Next() bool { return t.err == nil && t.next() }

// Len returns the number of cells in the row, up to the last that is not empty.
func (t *Table) Len() int { return len(t.cells) }

// Text returns a cell, or "" if the row has no such column.
func (t *Table) Text(col int) string {
	if col < 0 || col >= len(t.cells) {
		return ""
	}
	return t.cells[col]
}

// Line returns the line on which the current row, or at first the header, starts.
func (t *Table) Line() int { return t.line }

// Err returns the Problem that stopped Next, if any.
func (t *Table) Err() error {
	return cmp.Or(t.lines.Err(), t.err)
}

// Close closes the file.
func (t *Table) Close() error { return t.lines.Close() }

// BadCell returns a Problem that names a cell's line, column and value, and
// goes on with a fault such as "is negative".
func (t *Table) BadCell(col int, fault string) *input.Problem {
	name := fmt.Sprintf("column %d", col+1)
	if col >= 0 && col < len(t.titles) && t.titles[col] != "" {
		name = fmt.Sprintf("%s %.40q", t.noun, t.titles[col])
	}
	if t.Text(col) == "" && t.noun == "key" {
		return t.problemf("%s is missing or empty", name)
	}
	if t.Text(col) == "" {
		return t.problemf("%s is empty", name)
	}
	return t.problemf("%s: %.40q %s", name, t.Text(col), fault)
}

func (t *Table) problemf(format string, args ...any) *input.Problem {
	return input.Problemf("", format, args...).At(t.lines.file.path, t.line)
}
