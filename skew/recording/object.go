package recording

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"moesim/input"
)

// An object is a JSON object whose keys are normalised.
type object map[string]json.RawMessage

func parseObject(value json.RawMessage) (object, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(value, &fields); err != nil {
		return nil, fmt.Errorf("found %.40q, expected an object", value)
	}
	o := make(object, len(fields))
	for key, field := range fields {
		name := input.Normalize(key)
		if o[name] != nil {
			return nil, fmt.Errorf("found two keys that both mean %.40q, expected one", name)
		}
		o[name] = field
	}
	return o, nil
}

func (o object) first(names []string) json.RawMessage {
	for _, name := range names {
		if value := o[name]; value != nil {
			return value
		}
	}
	return nil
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
