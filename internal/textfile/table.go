package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"moesim/input"
)

// MaxColumns limits the width of a table.
const MaxColumns = 1 << 16

// ErrNoHeader is wrapped, beside a Problem, by the error for a table whose
// header was not found, so that callers can say which columns they need.
var ErrNoHeader = errors.New("no header")

// A Table streams the rows of a delimited file as people and spreadsheets save
// it: parted by commas, semicolons, tabs, bars or spaces, with quotes, padding,
// titles above the header, and empty rows and columns. It skips empty rows,
// comments, and repeats of the header.
type Table struct {
	lines *Lines
	splitter
	titles []string // the header as written
	header []string // and normalised
	styles []numberStyle
	line   int
	err    error
}

// OpenTable opens a table and moves past its header, which is the first row
// that isHeader accepts. isHeader sees names as [Normalize] gives them; if it
// is nil, the table has no header.
func OpenTable(path string, isHeader func(cells []string) bool) (*Table, error) {
	lines, err := OpenLines(path)
	if err != nil {
		return nil, err
	}
	t, err := NewTable(lines, isHeader)
	if err != nil {
		lines.Close()
	}
	return t, err
}

// NewTable is [OpenTable] for a file that is already open.
func NewTable(lines *Lines, isHeader func(cells []string) bool) (*Table, error) {
	t := &Table{lines: lines}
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
	t.split(t.lines.Bytes())
	t.header = t.names()
	for col := range t.cells {
		t.titles = append(t.titles, t.Text(col))
	}
	return nil
}

type noHeader struct{ *input.Problem }

func (e noHeader) Unwrap() []error { return []error{e.Problem, ErrNoHeader} }

// Header returns the normalised names of the columns.
func (t *Table) Header() []string { return t.header }

// Titles returns the names of the columns as they were written.
func (t *Table) Titles() []string { return t.titles }

// Unused returns the columns other than those with the given indices.
func (t *Table) Unused(used ...int) (names Ignored) {
	for col, title := range t.titles {
		if !slices.Contains(used, col) {
			names.Add(title)
		}
	}
	return names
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
func (t *Table) Next() bool {
	for t.err == nil && t.lines.Next() {
		t.line = t.lines.Line()
		text := t.lines.Bytes()
		if len(text) == 0 || t.isComment(text) {
			continue
		}
		if !t.split(text) && !t.splitAcrossLines(text) {
			return false
		}
		if len(t.cells) > MaxColumns {
			t.err = t.problemf("the row has more than the limit of %d columns", MaxColumns)
			return false
		}
		if len(t.cells) == 0 || t.repeatsHeader() {
			continue
		}
		if t.header != nil && len(t.cells) > len(t.header) {
			t.err = t.problemf("the row has %d cells but the header has %d", len(t.cells), len(t.header)).
				Try("name every column, and quote any value that contains %q", t.separator)
			return false
		}
		return true
	}
	return false
}

// isComment tells a comment from a row that starts with a spreadsheet's error, such as #N/A or #REF!.
func (t *Table) isComment(text []byte) bool {
	if !IsComment(text) {
		return false
	}
	first, _, _ := bytes.Cut(text, []byte{t.separator})
	return string(first) != "#N/A" && !bytes.HasSuffix(first, []byte("!")) && !bytes.HasPrefix(first, []byte("#####"))
}

// splitAcrossLines splits a row with a line break within a quoted cell.
func (t *Table) splitAcrossLines(first []byte) bool {
	const maxLines = 1000
	row := bytes.Clone(first)
	for n := 0; n < maxLines && len(row) < MaxLineBytes && t.lines.Next(); n++ {
		row = append(append(row, '\n'), t.lines.Bytes()...)
		if bytes.Count(t.lines.Bytes(), []byte{'"'})%2 == 1 && t.split(row) {
			return true
		}
	}
	if t.err = t.lines.Err(); t.err == nil {
		t.err = t.problemf("a quote is never closed").Try("close it, or remove it")
	}
	return false
}

// repeatsHeader spots the seam between files that were joined end to end.
func (t *Table) repeatsHeader() bool {
	last := len(t.titles) - 1
	return last == len(t.cells)-1 && string(t.cells[last]) == t.titles[last] && slices.Equal(t.names(), t.header)
}

// Len returns the number of cells in the row, up to the last that is not empty.
func (t *Table) Len() int { return len(t.cells) }

// Bytes returns a cell, which is empty if the row has no such column. Next overwrites it.
func (t *Table) Bytes(col int) []byte {
	if col < 0 || col >= len(t.cells) {
		return nil
	}
	return t.cells[col]
}

// Text returns a cell, or "" if the row has no such column.
func (t *Table) Text(col int) string { return string(t.Bytes(col)) }

// Line returns the line on which the current row, or at first the header, starts.
func (t *Table) Line() int { return t.line }

// Err returns the Problem that stopped Next, if any.
func (t *Table) Err() error {
	if t.err != nil {
		return t.err
	}
	return t.lines.Err()
}

// Close closes the file.
func (t *Table) Close() error { return t.lines.Close() }

// BadCell returns a Problem that names a cell's line, column and value, and
// goes on with a fault such as "is negative".
func (t *Table) BadCell(col int, fault string) *input.Problem {
	name := fmt.Sprintf("column %d", col+1)
	if col >= 0 && col < len(t.titles) && t.titles[col] != "" {
		name = fmt.Sprintf("column %.40q", t.titles[col])
	}
	if len(t.Bytes(col)) == 0 {
		return t.problemf("%s is empty", name)
	}
	return t.problemf("%s: %.40q %s", name, t.Bytes(col), fault)
}

func (t *Table) problemf(format string, args ...any) *input.Problem {
	return input.Problemf("", format, args...).At(t.lines.file.path, t.line)
}
