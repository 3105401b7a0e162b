package textfile

import (
	"bufio"
	"bytes"
	"errors"

	"moesim/input"
)

// MaxLineBytes limits the length of a line, and of a quoted cell that spans lines.
const MaxLineBytes = 16 << 20

// Lines streams the lines of a text file, which may end in LF, CRLF or CR.
type Lines struct {
	file    *File
	scanner *bufio.Scanner
	ahead   [][]byte // lines that Peek has read and Next has not
	text    []byte
	line    int
}

// OpenLines opens a file as [Open] does, and refuses one that is not text.
func OpenLines(path string) (*Lines, error) {
	f, err := Open(path)
	if err != nil {
		return nil, err
	}
	l := &Lines{file: f, scanner: bufio.NewScanner(f)}
	l.scanner.Buffer(make([]byte, 64<<10), MaxLineBytes)
	l.scanner.Split(scanLine)
	for _, text := range l.Peek() {
		if bytes.IndexByte(text, 0) >= 0 {
			f.Close()
			return nil, input.Problemf("", "this is not a text file, or it is UTF-16 without a byte order mark").
				Try("save it as UTF-8, and a workbook, archive or Parquet file as CSV").At(path, 0)
		}
	}
	return l, nil
}

// scanLine is bufio.ScanLines, and also ends a line at a lone CR, as Excel for Mac does.
func scanLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexByte(data, '\n')
	if end < 0 {
		end = len(data)
	}
	if cr := bytes.IndexByte(data[:end], '\r'); cr >= 0 && cr < end-1 {
		return cr + 1, data[:cr], nil
	}
	if end < len(data) {
		return end + 1, bytes.TrimSuffix(data[:end], []byte{'\r'}), nil
	}
	return bufio.ScanLines(data, atEOF)
}

// isBlankOrComment takes a Markdown fence, pasted along with the data, for a comment.
func isBlankOrComment(line []byte) bool {
	return len(line) == 0 || line[0] == '#' || bytes.HasPrefix(line, []byte("//")) || bytes.HasPrefix(line, []byte("```"))
}

// Peek returns the next few hundred lines, or fewer long ones, without consuming them.
func (l *Lines) Peek() [][]byte {
	const maxLines, maxBytes = 256, 256 << 10
	l.text = bytes.Clone(l.text)
	for size := 0; len(l.ahead) < maxLines && size < maxBytes && l.scan(); {
		l.ahead = append(l.ahead, bytes.Clone(l.scanner.Bytes()))
		size += len(l.scanner.Bytes())
	}
	return l.ahead
}

// scan withholds the lines that were read along with a failure, as the last may be cut short.
func (l *Lines) scan() bool { return l.scanner.Scan() && l.scanner.Err() == nil }

// Next moves to the next line. It returns false at the end and after an error.
func (l *Lines) Next() bool {
	switch {
	case len(l.ahead) > 0:
		l.text, l.ahead = l.ahead[0], l.ahead[1:]
	case l.scan():
		l.text = l.scanner.Bytes()
	default:
		return false
	}
	l.line++
	return true
}

// Bytes returns the current line without its ending. Next overwrites it.
func (l *Lines) Bytes() []byte { return l.text }

// Line returns the number of the current line, from 1.
func (l *Lines) Line() int { return l.line }

// Progress returns the share of the file that has been read, from 0 to 1.
func (l *Lines) Progress() float64 { return l.file.progress() }

// Err returns the Problem that stopped Next, if any.
func (l *Lines) Err() error {
	if errors.Is(l.scanner.Err(), bufio.ErrTooLong) {
		return input.Problemf("", "the line is longer than the limit of %d MiB", MaxLineBytes>>20).
			Try("put each record on its own line").At(l.file.path, l.line+len(l.ahead)+1)
	}
	return l.scanner.Err()
}

// Close closes the file.
func (l *Lines) Close() error { return l.file.Close() }
