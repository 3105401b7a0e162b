package textfile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"slices"
	"strings"
)

// Limits on a row, which bound the memory that a wrong file or an unclosed quote can take.
const (
	maxColumns  = 1 << 16
	maxRowLines = 1000
)

// summaryLabels open the rows that people add below a spreadsheet's data.
var summaryLabels = []string{"total", "totals", "subtotal", "grand total", "sum", "average", "mean"}

// delimited hands a table's lines to encoding/csv one row at a time, which keeps comments from it.
type delimited struct {
	*Table
	csv     *csv.Reader
	parting string // the separator
	pending bytes.Buffer
}

func (d *delimited) next() bool {
	for d.lines.Next() {
		d.line = d.lines.Line()
		if d.isComment(d.lines.Bytes()) {
			continue
		}
		d.err = d.readRow()
		switch {
		case d.err != nil:
			return false
		case d.header != nil && len(d.cells) > len(d.header):
			d.err = d.problemf("the row has %d cells but the header has %d", len(d.cells), len(d.header)).
				Try("name every column, and quote any value that contains %q", d.separator)
			return false
		case len(d.cells) == 0 || d.repeatsHeader():
		case d.isSummary():
			d.summary = d.line
		default:
			return true
		}
	}
	return false
}

// readRow reads the row that starts on the current line.
func (d *delimited) readRow() error {
	text, separator := d.lines.Bytes(), d.parting
	if tooWide(text, d.separator) {
		return d.problemf("the row has more than the limit of %d columns", maxColumns)
	}
	before, _, quoted := strings.Cut(string(text), `"`)
	if !quoted && separator != " " { // the usual row, for which encoding/csv takes twice as long
		d.cells = trimmed(slices.AppendSeq(d.cells[:0], strings.SplitSeq(before, separator)))
		return nil
	}
	// A quote within a cell, as in 5" disk, is text. In a row that quotes cells, to allow it could join two rows.
	before = strings.TrimRight(before, " ")
	d.csv.LazyQuotes = separator != " " && before != "" && !strings.HasSuffix(before, separator)
	d.queueLine()
	cells, err := d.csv.Read()
	d.cells = trimmed(cells)
	if errors.Is(err, csv.ErrQuote) || errors.Is(err, csv.ErrBareQuote) {
		return d.problemf("a quote is out of place").Try("put quotes round a whole cell, and double those within it")
	}
	if err != nil {
		return d.problemf("%v", err)
	}
	return nil
}

func (d *delimited) queueLine() {
	d.pending.Write(unpadded(d.lines.Bytes(), d.separator))
	d.pending.WriteByte('\n')
}

// Read yields the current line, and the next ones if a quoted cell goes on.
func (d *delimited) Read(p []byte) (int, error) {
	if d.pending.Len() == 0 {
		if d.lines.Line()-d.line >= maxRowLines || !d.lines.Next() {
			return 0, errors.New("a quote is never closed; close it, or remove it")
		}
		d.queueLine()
	}
	return d.pending.Read(p)
}

// isComment tells a comment from a row that starts with a spreadsheet's error, such as #N/A or #REF!.
func (t *Table) isComment(text []byte) bool {
	if !isBlankOrComment(text) {
		return false
	}
	first, _, _ := strings.Cut(string(text), string(t.separator))
	return first != "#N/A" && !strings.HasSuffix(first, "!") && !strings.HasPrefix(first, "#####")
}

// repeatsHeader spots the seam between files that were joined end to end.
func (t *Table) repeatsHeader() bool {
	last := len(t.titles) - 1
	return last == len(t.cells)-1 && t.cells[last] == t.titles[last] && slices.Equal(normalized(t.cells), t.header)
}

// isSummary reports whether the row's first cell that is not empty labels it as a total or the like.
func (t *Table) isSummary() bool {
	label := t.cells[slices.IndexFunc(t.cells, func(cell string) bool { return cell != "" })]
	return label[0] > '9' && slices.Contains(summaryLabels, strings.ToLower(strings.TrimSuffix(label, ":")))
}
