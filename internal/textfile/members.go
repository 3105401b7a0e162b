package textfile

import (
	"bytes"
	"encoding/json"
	"iter"
)

// A JSON is a valid JSON value without space around it. Its parts are found
// without decoding them, since most of a trace's bytes are lists of ids.
type JSON []byte

// Members yields the keys and values of an object, or the items of an array with empty keys.
// The values are slices of the same bytes. Any other value has no members.
func (j JSON) Members() iter.Seq2[string, JSON] {
	return func(yield func(string, JSON) bool) {
		if len(j) == 0 || j[0] != '{' && j[0] != '[' {
			return
		}
		for rest := skipPunctuation(j[1:]); len(rest) > 1; rest = skipPunctuation(rest) {
			var key, value JSON
			if j[0] == '{' {
				key, rest = cutValue(rest)
				rest = skipPunctuation(rest)
			}
			value, rest = cutValue(rest)
			if !yield(key.Text(), value) {
				return
			}
		}
	}
}

// Text returns a value, without its quotes if it is a string. Null is empty.
func (j JSON) Text() string {
	switch {
	case len(j) == 0 || j[0] == 'n':
		return ""
	case j[0] != '"':
		return string(j)
	case bytes.IndexByte(j, '\\') < 0:
		return string(j[1 : len(j)-1])
	}
	var text string
	_ = json.Unmarshal(j, &text) // it is a valid string
	return text
}

func skipPunctuation(j JSON) JSON {
	for len(j) > 0 && (j[0] <= ' ' || j[0] == ',' || j[0] == ':') {
		j = j[1:]
	}
	return j
}

// cutValue parts the value with which j starts from what follows it.
func cutValue(j JSON) (value, rest JSON) {
	depth := 0
	for i := 0; i < len(j); i++ {
		switch c := j[i]; {
		case c >= '0' && c <= '9':
		case c == '"':
			i = closingQuote(j, i)
			if depth == 0 {
				return j[:i+1], j[i+1:]
			}
		case c == '{' || c == '[':
			depth++
		case depth == 0 && (c <= ' ' || c == ',' || c == '}' || c == ']'):
			return j[:i], j[i:]
		case c == '}' || c == ']':
			depth--
			if depth == 0 {
				return j[:i+1], j[i+1:]
			}
		}
	}
	return j, nil
}

func closingQuote(j JSON, opening int) int {
	i := opening + 1
	for ; j[i] != '"'; i++ {
		if j[i] == '\\' {
			i++
		}
	}
	return i
}
