package textfile

import (
	"bytes"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// separators lists what may part cells, the least likely to occur within a cell first.
const separators = "\t;,| "

// A splitter cuts rows into cells. It stands in for encoding/csv, which
// allocates for each row and refuses padding after a quote.
type splitter struct {
	separator byte // a space stands for any run of spaces
	cells     [][]byte
	unquoted  []byte // backs the quoted cells
}

// split fills cells, trimmed and without the empty ones at the end.
// It gives up after MaxColumns+1 of them, and returns false if the text ends within a quoted cell.
func (s *splitter) split(text []byte) (complete bool) {
	s.cells, s.unquoted = s.cells[:0], s.unquoted[:0]
	for more := true; more; {
		for len(text) > 0 && text[0] == ' ' {
			text = text[1:]
		}
		var cell []byte
		if len(text) > 0 && text[0] == '"' {
			if cell, text, complete = s.unquote(text[1:]); !complete {
				return false
			}
		}
		rest := text
		if end := bytes.IndexByte(text, s.separator); end >= 0 {
			rest, text = text[:end], text[end+1:]
		} else {
			more = false
		}
		if len(cell) > 0 {
			s.unquoted = append(s.unquoted, rest...)
			rest = s.unquoted[len(s.unquoted)-len(rest)-len(cell):]
		}
		if s.cells = append(s.cells, trim(rest)); len(s.cells) > MaxColumns {
			return true
		}
	}
	for len(s.cells) > 0 && len(s.cells[len(s.cells)-1]) == 0 {
		s.cells = s.cells[:len(s.cells)-1]
	}
	return true
}

// unquote reads up to the closing quote. Two quotes stand for one.
func (s *splitter) unquote(text []byte) (cell, rest []byte, closed bool) {
	start := len(s.unquoted)
	for {
		end := bytes.IndexByte(text, '"')
		if end < 0 {
			return nil, nil, false
		}
		s.unquoted = append(s.unquoted, text[:end]...)
		if text = text[end+1:]; len(text) == 0 || text[0] != '"' {
			return s.unquoted[start:], text, true
		}
		s.unquoted, text = append(s.unquoted, '"'), text[1:]
	}
}

// trim is bytes.TrimSpace, made cheap for the usual cell, which has no padding.
func trim(cell []byte) []byte {
	if n := len(cell); n == 0 || cell[0] > ' ' && cell[n-1] > ' ' && cell[0]|cell[n-1] < utf8.RuneSelf {
		return cell
	}
	return bytes.TrimSpace(cell)
}

// names returns the cells as column names.
func (s *splitter) names() []string {
	names := make([]string, len(s.cells))
	for i, cell := range s.cells {
		names[i] = Normalize(string(cell))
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
			s := splitter{separator: c}
			if !s.split(line) || len(s.cells) == 0 || len(s.cells) > MaxColumns {
				continue
			}
			if len(s.cells) > 1 && isHeader(s.names()) {
				return i, c
			}
		}
		// A table of one column shows its separator, if at all, after the name.
		s := splitter{separator: guessSeparator(line, strings.TrimSuffix(candidates, " "))}
		if s.split(line) && len(s.cells) == 1 && isHeader(s.names()) {
			return i, s.separator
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
		if line = bytes.TrimSpace(line); len(line) > 0 && !IsComment(line) {
			return line
		}
	}
	return nil
}
