package textfile

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"moesim/input"
)

// NewRecords reads a delimited table as [OpenTable] does or, if the file starts with an object, JSON Lines.
// The columns are then the first object's keys, and the optional ones, which it may lack.
func NewRecords(lines *Lines, isHeader func(cells []string) bool, optional ...string) (*Table, error) {
	for i, line := range lines.Peek() {
		line = bytes.TrimSpace(line)
		if bytes.HasPrefix(line, []byte("{")) {
			rows := &objects{Table: &Table{lines: lines, noun: "key", line: i + 1}}
			return rows.Table, rows.start(line, isHeader, optional)
		}
		if string(line) == "[" || bytes.HasPrefix(line, []byte("[{")) {
			return nil, input.Problemf("", "this is a JSON array, not JSON Lines").
				Try("convert it with jq -c '.[]'").At(lines.file.path, 0)
		}
		if !isBlankOrComment(line) {
			break
		}
	}
	return newTable(lines, isHeader)
}

// objects fills a table from JSON Lines.
type objects struct {
	*Table
	fields map[string]json.RawMessage
}

func (o *objects) start(first []byte, isHeader func([]string) bool, optional []string) error {
	if err := o.parse(first); err != nil {
		return err
	}
	o.titles = slices.Sorted(maps.Keys(o.fields))
	if !isHeader(normalized(o.titles)) {
		return noHeader{o.problemf("the first object lacks the keys that are needed (it has %.30q)", o.titles[:min(len(o.titles), 12)])}
	}
	for _, key := range optional {
		if !slices.Contains(normalized(o.titles), Normalize(key)) {
			o.titles, o.unseen = append(o.titles, key), append(o.unseen, key)
		}
	}
	o.header, o.cells = normalized(o.titles), make([]string, len(o.titles))
	o.styles = slices.Repeat([]numberStyle{{decimal: '.'}}, len(o.titles))
	o.Table.next = o.next
	return nil
}

func (o *objects) parse(line []byte) error {
	clear(o.fields)
	if err := json.Unmarshal(bytes.TrimSuffix(line, []byte{','}), &o.fields); err != nil {
		return o.problemf("the line is not a JSON object: %v", err).Try("put one whole object on each line, as jq -c does")
	}
	return nil
}

func (o *objects) next() bool {
	for o.lines.Next() {
		o.line = o.lines.Line()
		// Files that were joined end to end keep their byte order marks.
		line := bytes.TrimSpace(bytes.TrimPrefix(o.lines.Bytes(), []byte("\ufeff")))
		if isBlankOrComment(line) {
			continue
		}
		o.err = o.parse(line)
		for col, key := range o.titles {
			o.cells[col] = cellOf(o.fields[key])
			delete(o.fields, key)
		}
		for _, key := range slices.Sorted(maps.Keys(o.fields)) {
			o.extra.Add(key)
		}
		return o.err == nil
	}
	return false
}

// cellOf returns a value, without its quotes if it is a string. Null is empty.
func cellOf(value json.RawMessage) string {
	var text string
	if len(value) > 0 && (value[0] == '"' || value[0] == 'n') && json.Unmarshal(value, &text) == nil {
		return strings.TrimSpace(text)
	}
	return string(value)
}
