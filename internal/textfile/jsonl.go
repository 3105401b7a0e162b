package textfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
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
type objects struct{ *Table }

func (o *objects) start(first []byte, isHeader func([]string) bool, optional []string) error {
	object, err := o.parse(first)
	if err != nil {
		return err
	}
	o.titles = slices.Sorted(maps.Keys(maps.Collect(object.Members())))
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

// parse returns a line's object.
func (o *objects) parse(line []byte) (JSON, error) {
	line = bytes.TrimSpace(bytes.TrimSuffix(line, []byte{','}))
	if bytes.HasPrefix(line, []byte{'{'}) && json.Valid(line) {
		return line, nil
	}
	err := cmp.Or(json.Unmarshal(line, new(map[string]any)), errors.New("it is null"))
	return nil, o.problemf("the line is not a JSON object: %v", err).Try("put one whole object on each line, as jq -c does")
}

func (o *objects) next() bool {
	for o.lines.Next() {
		o.line = o.lines.Line()
		// Files that were joined end to end keep their byte order marks.
		line := bytes.TrimSpace(bytes.TrimPrefix(o.lines.Bytes(), []byte("\ufeff")))
		if isBlankOrComment(line) {
			continue
		}
		var object JSON
		object, o.err = o.parse(line)
		clear(o.cells)
		for key, value := range object.Members() {
			if col := slices.Index(o.titles, key); col >= 0 {
				o.cells[col] = strings.TrimSpace(value.Text())
			} else {
				o.extra.Add(key)
			}
		}
		return o.err == nil
	}
	return false
}
