package recording

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"moesim/input"
	"moesim/internal/textfile"
)

// Names are as textfile.Normalize gives them, the most specific first.
var (
	countNames = []string{"logicalcount", "expertcounts", "expertcount", "expertloads", "expertload", "counts", "count", "loads", "load", "tokencount", "tokenscores", "frequency", "freq"}
	// In JSON these would more likely be metadata.
	countColumns = slices.Concat(countNames, []string{"tokens", "numtokens", "share"})
	layerNames   = []string{"layer", "layerid", "layeridx", "layerindex"}
	expertNames  = []string{"expert", "expertid", "expertidx", "expertindex"}
	choiceNames  = []string{"topkids", "topkidx", "topkindices", "expertids", "selectedexperts"}
	widthNames   = []string{"numexperts", "nroutedexperts", "numlocalexperts"}
)

const maxDepth = 8

// eachValue visits a file's top-level JSON values: one document, or one a line.
func eachValue(path string, visit func(json.RawMessage) error) error {
	data, err := textfile.ReadFile(path, MaxJSONBytes)
	if err != nil {
		return err
	}
	lineAt := func(offset int64) int { return 1 + bytes.Count(data[:offset], []byte{'\n'}) }
	source := &io.LimitedReader{R: bytes.NewReader(data)}
	decoder := json.NewDecoder(source)
	var value json.RawMessage
	for {
		start := decoder.InputOffset()
		source.N = MaxValueBytes
		err := decoder.Decode(&value)
		if err != nil && source.N == 0 {
			return input.Problemf("", "one JSON value is larger than the limit of %d MiB", MaxValueBytes>>20).
				Try("sum the counts over steps, or put each record on its own line").At(path, lineAt(start))
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			// The decoder's own offsets are not from the start of the file.
			end := int64(len(data))
			if bad, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data[start:], &value)); ok {
				end = start + max(bad.Offset-1, 0)
			}
			return at(path, lineAt(end), fmt.Errorf("not valid JSON: %w", err))
		}
		if err := visit(value); err != nil {
			return at(path, lineAt(decoder.InputOffset()-int64(len(value))), err)
		}
	}
}

func (t *tally) readJSON(path string) error {
	bareRows := 0
	err := eachValue(path, func(value json.RawMessage) error {
		if axes(value) != 1 {
			return t.addValue(value, 0)
		}
		bareRows++
		return t.addArray(value, bareRows-1)
	})
	if err != nil {
		return err
	}
	return t.checkWidth(t.entries >= 10*t.model.Experts)
}

// axes returns the number of axes of an array of numbers, and 0 for any other value.
func axes(value json.RawMessage) int {
	n, first := nesting(value)
	if !strings.ContainsRune("-0123456789n", first) {
		return 0
	}
	return n
}

// nesting returns how many arrays open a value, and the character that follows them.
func nesting(value json.RawMessage) (n int, first rune) {
	rest := bytes.TrimLeft(value, "[ \t\r\n")
	first, _ = utf8.DecodeRune(rest)
	return bytes.Count(value[:len(value)-len(rest)], []byte{'['}), first
}

// addValue adds whatever counts or tokens a value holds. Anything else is metadata.
func (t *tally) addValue(value json.RawMessage, depth int) error {
	switch {
	case depth > maxDepth:
		return nil
	case value[0] == '{':
		return t.addObject(value, depth)
	case axes(value) > 1:
		return t.addArray(value, 0)
	case value[0] == '[' && axes(value) == 0:
		return eachItem(value, func(_ int, item json.RawMessage) error { return t.addValue(item, depth+1) })
	}
	return nil
}

func eachItem(array json.RawMessage, visit func(int, json.RawMessage) error) error {
	var items []json.RawMessage
	if array[0] == '[' && !bytes.ContainsRune(array, '"') {
		items = splitPlain(array)
	} else if json.Unmarshal(array, &items) != nil {
		return fmt.Errorf("found %.40q, expected a list", array)
	}
	for i, item := range items {
		if err := visit(i, item); err != nil {
			return err
		}
	}
	return nil
}

// splitPlain returns the items of a valid array that has no strings. Counts come
// by the million, and json.Unmarshal would check and copy them again at every axis.
func splitPlain(array json.RawMessage) (items []json.RawMessage) {
	depth, start := 0, 1
	for i, c := range array {
		switch c {
		case '[':
			depth++
		case ']':
			depth--
		}
		if c == ',' && depth == 1 || depth == 0 {
			if item := bytes.TrimSpace(array[start:i]); len(item) > 0 {
				items = append(items, item)
			}
			start = i + 1
		}
	}
	return items
}

// addArray adds counts as [expert], [layer][expert], or with leading axes, such
// as steps, which are summed.
func (t *tally) addArray(array json.RawMessage, layer int) error {
	switch n, _ := nesting(array); {
	case n > maxDepth:
		return fmt.Errorf("found an array with %d axes, expected [layer][expert] or [step][layer][expert]", n)
	case n > 1:
		return eachItem(array, func(i int, item json.RawMessage) error { return t.addArray(item, i) })
	}
	counts, err := numbers(array)
	if err != nil {
		return fmt.Errorf("layer %d: %w", layer, err)
	}
	return t.addCounts(layer, 0, counts)
}

// numbers reads a valid JSON value as a flat list. Unlike json.Unmarshal, it does not take null for 0.
func numbers(array json.RawMessage) ([]float64, error) {
	list, ok := bytes.CutPrefix(array, []byte{'['})
	list = bytes.TrimSpace(bytes.TrimSuffix(list, []byte{']'}))
	values := make([]float64, 0, bytes.Count(list, []byte{','})+1)
	for ok && len(list) > 0 {
		var item []byte
		item, list, _ = bytes.Cut(list, []byte{','})
		value, err := strconv.ParseFloat(string(bytes.TrimSpace(item)), 64)
		values, ok = append(values, value), err == nil
	}
	if !ok {
		return nil, fmt.Errorf("found %.40q, expected a list of nothing but numbers", array)
	}
	return values, nil
}

func (t *tally) addObject(value json.RawMessage, depth int) error {
	o, err := parseObject(value)
	if err != nil {
		return err
	}
	if width, _ := o.integer(widthNames); width != 0 {
		if width != t.model.Experts {
			return fmt.Errorf("found a recording of %d experts, expected the model's %d", width, t.model.Experts)
		}
		t.declared = true
	}
	delete(o, o.find(widthNames))
	layer, layerErr := o.integer(layerNames)
	if choices := o.first(choiceNames); choices != nil {
		o.ignoreAllBut(&t.ignored, o.find(choiceNames), o.find(layerNames))
		return cmp.Or(layerErr, t.addTokens(choices, layer, o.first(layerNames) != nil))
	}
	for _, name := range countNames {
		counts := o[name].value
		switch n, first := nesting(counts); {
		case counts == nil:
		case axes(counts) > 0 || n > 1 && first == '"':
			o.ignoreAllBut(&t.ignored, name, o.find(layerNames))
			return cmp.Or(layerErr, t.addArray(counts, layer))
		case first == '{':
			o.ignoreAllBut(&t.ignored, name)
			return t.addValue(counts, depth+1)
		case o.first(expertNames) != nil:
			o.ignoreAllBut(&t.ignored, name, o.find(layerNames), o.find(expertNames))
			return cmp.Or(layerErr, t.addEntry(o, counts, layer))
		}
	}
	return t.addFields(o, depth)
}

// addTokens adds one token, several tokens of a given layer, or else one token's
// choices in each layer.
func (t *tally) addTokens(choices json.RawMessage, layer int, layerGiven bool) error {
	if n, _ := nesting(choices); n > 1 && n <= maxDepth {
		return eachItem(choices, func(i int, item json.RawMessage) error {
			if !layerGiven {
				layer = i
			}
			return t.addTokens(item, layer, layerGiven)
		})
	}
	experts, err := numbers(choices)
	if err != nil {
		return err
	}
	return t.addToken(layer, experts)
}

// addEntry adds a record such as {"layer": 0, "expert": 3, "count": 17}.
func (t *tally) addEntry(o object, value json.RawMessage, layer int) error {
	count, err := strconv.ParseFloat(string(value), 64)
	if err != nil || count < 0 {
		return fmt.Errorf("found a count of %.40q, expected 0 or more", value)
	}
	expert, expertErr := o.integer(expertNames)
	r, rowErr := t.row(layer, 0)
	if err := cmp.Or(expertErr, rowErr); err != nil {
		return err
	}
	return t.addCount(r, expert, count)
}

// addFields looks through an object that has none of the usual keys. Its counts
// may be keyed by layer, or be the only field that holds any.
func (t *tally) addFields(o object, depth int) error {
	holder := ""
	for _, name := range slices.Sorted(maps.Keys(o)) {
		key, value := o[name].key, o[name].value
		if layer, err := strconv.Atoi(strings.TrimPrefix(name, "layer")); err == nil {
			added, err := t.addLayer(value, layer)
			if err != nil {
				return err
			}
			if added {
				continue
			}
		}
		additions, declared, ignored := t.additions, t.declared, len(t.ignored)
		if name != mapName {
			if err := t.addValue(value, depth+1); err != nil {
				return fmt.Errorf("under %.40q: %w", key, err)
			}
		}
		if t.additions == additions {
			if t.declared == declared { // the key stands for all that is under it
				t.ignored = t.ignored[:ignored]
				t.ignored.Add(key)
			}
			continue
		}
		if holder != "" {
			return input.Problemf("", "found counts under both %.40q and %.40q", holder, key).Try(`name the right one "counts"`)
		}
		holder = key
	}
	return nil
}

// addLayer adds a value that is one layer's counts, as a list or by expert id, and reports whether it was.
func (t *tally) addLayer(value json.RawMessage, layer int) (bool, error) {
	if axes(value) == 1 {
		return true, t.addArray(value, layer)
	}
	var byExpert map[int]float64
	if isMap := json.Unmarshal(value, &byExpert) == nil; !isMap || len(byExpert) == 0 {
		return false, nil
	}
	r, err := t.row(layer, 0)
	if err != nil {
		return true, err
	}
	for _, expert := range slices.Sorted(maps.Keys(byExpert)) {
		if err := t.addCount(r, expert, byExpert[expert]); err != nil {
			return true, fmt.Errorf("layer %d: %w", layer, err)
		}
	}
	return true, nil
}
