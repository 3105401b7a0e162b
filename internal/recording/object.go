package recording

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"moesim/internal/textfile"
)

// An object is a JSON object whose keys are normalised.
type object map[string]field

type field struct {
	key   string // as written
	value json.RawMessage
}

func parseObject(value json.RawMessage) (object, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(value, &fields); err != nil {
		return nil, fmt.Errorf("found %.40q, expected an object", value)
	}
	o := make(object, len(fields))
	for key, value := range fields {
		name := textfile.Normalize(key)
		if _, twice := o[name]; twice {
			return nil, fmt.Errorf("found two keys that both mean %.40q, expected one", name)
		}
		o[name] = field{key, value}
	}
	return o, nil
}

// find returns the first of the names that the object has, or "".
func (o object) find(names []string) string {
	for _, name := range names {
		if _, ok := o[name]; ok {
			return name
		}
	}
	return ""
}

func (o object) first(names []string) json.RawMessage {
	if name := o.find(names); name != "" {
		return o[name].value
	}
	return nil
}

// ignoreAllBut adds the object's other keys to those that a file's note names.
func (o object) ignoreAllBut(ignored *textfile.Ignored, used ...string) {
	var keys []string
	for name, f := range o {
		if !slices.Contains(used, name) && !slices.Contains(*ignored, f.key) {
			keys = append(keys, f.key)
		}
	}
	slices.Sort(keys)
	for _, key := range keys {
		ignored.Add(key)
	}
}

// integer returns the first of the named fields, which may be quoted, or else 0.
func (o object) integer(names []string) (int, error) {
	value := o.first(names)
	if value == nil {
		return 0, nil
	}
	n, err := strconv.ParseFloat(strings.Trim(string(value), `"`), 64)
	if err != nil || n != float64(int(n)) {
		return 0, fmt.Errorf("found %.40q for %s, expected a whole number", value, names[0])
	}
	return int(n), nil
}
