package textfile

import (
	"bytes"
	"encoding/csv"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// separators lists what may part cells, the least likely to occur within a cell first.
const separators = "\t;,| "

// newCSV returns a reader of rows. A space as the separator stands for any run of spaces.
func newCSV(text io.Reader, separator byte) *csv.Reader {
	r := csv.NewReader(text)
	r.Comma, r.FieldsPerRecord, r.ReuseRecord = rune(separator), -1, true
	r.TrimLeadingSpace = separator != '\t' // it would skip a tab, and so an empty cell
	return r
}

// split returns the cells of one line, or none if it is not a whole row.
func split(line []byte, separator byte) []string {
	if tooWide(line, separator) {
		return nil
	}
	cells, err := newCSV(bytes.NewReader(unpadded(line, separator)), separator).Read()
	if err != nil {
		return nil
	}
	return trimmed(cells)
}

// tooWide reports whether a line has more than maxColumns cells.
func tooWide(line []byte, separator byte) bool {
	return len(line) > maxColumns && bytes.Count(quotedText.ReplaceAll(line, nil), []byte{separator}) >= maxColumns
}

// unpadded drops the spaces after closing quotes, which encoding/csv refuses.
func unpadded(line []byte, separator byte) []byte {
	if separator == ' ' || !bytes.Contains(line, []byte(`" `)) {
		return line
	}
	return quotePadding.ReplaceAll(line, []byte(`"$1`))
}

var (
	quotePadding = regexp.MustCompile(`" +([\t;,|]|$)`)
	quotedText   = regexp.MustCompile(`"[^"]*"`)
)

// trimmed drops the padding of cells, and the empty ones at the end.
func trimmed(cells []string) []string {
	filled := 0
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(cell)
		if cells[i] != "" {
			filled = i + 1
		}
	}
	return cells[:filled]
}

// normalized returns cells as column names.
func normalized(cells []string) (names []string) {
	for _, cell := range cells {
		names = append(names, Normalize(cell))
	}
	return names
}

// Normalize returns the form in which column names are compared: in lower
// case, without spaces, underscores, hyphens, brackets or a comment mark.
// "Arrival (s)" and "arrival_s" both give "arrivals".
func Normalize(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || strings.ContainsRune("_-()[]#\ufeff", r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// declaredSeparator reads the "sep=;" line with which a file tells Excel its separator.
func declaredSeparator(line []byte) (string, bool) {
	const prefix = "sep="
	line = bytes.TrimLeft(line, `" `)
	if len(line) <= len(prefix) || !bytes.EqualFold(line[:len(prefix)], []byte(prefix)) {
		return "", false
	}
	return string(line[len(prefix):][:1]), true
}

// findHeader returns the first of the lines that isHeader accepts under one of
// the candidate separators, or -1.
func findHeader(lines [][]byte, candidates string, isHeader func([]string) bool) (index int, separator byte) {
	for i, line := range lines {
		for _, c := range []byte(candidates) {
			if cells := split(line, c); len(cells) > 1 && isHeader(normalized(cells)) {
				return i, c
			}
		}
		// A table of one column shows its separator, if at all, after the name.
		c := guessSeparator(line, strings.TrimSuffix(candidates, " "))
		if cells := split(line, c); len(cells) == 1 && isHeader(normalized(cells)) {
			return i, c
		}
	}
	return -1, 0
}

// guessSeparator returns the first candidate that occurs in a line, or else a comma.
func guessSeparator(line []byte, candidates string) byte {
	for _, c := range []byte(candidates) {
		if len(candidates) == 1 || bytes.IndexByte(line, c) >= 0 {
			return c
		}
	}
	return ','
}

// typicalLine returns the last line with content, as titles come first.
func typicalLine(lines [][]byte) []byte {
	for _, line := range slices.Backward(lines) {
		if !isBlankOrComment(bytes.TrimSpace(line)) {
			return line
		}
	}
	return nil
}
