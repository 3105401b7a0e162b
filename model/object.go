package model

import (
	"encoding/json"
	"errors"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"moesim/input"
)

// byHand is the way round a config that cannot be read.
const byHand = "give the sizes and precisions in the scenario's [model] table instead"

// maxListed bounds the problems, and the keys in one problem, that are reported.
const maxListed = 20

// problems collects what is wrong with one file.
type problems struct {
	file string
	list []error
}

func (p *problems) err() error { return errors.Join(p.list...) }

// An object is a JSON object that remembers which keys were read, so that the
// others can be refused. Its getters take the spellings of one quantity, treat
// null as absent, and record a value of the wrong type as a problem.
type object struct {
	values   map[string]any
	read     map[string]bool
	problems *problems
	synonyms map[string][]string // further spellings of the keys that are asked for
	layers   int                 // the length of a list that has an entry for each layer
}

func newObject(values map[string]any, p *problems) object {
	return object{values: values, read: map[string]bool{}, problems: p}
}

func (o object) present() bool { return o.values != nil }

func (o object) keys() []string { return slices.Sorted(maps.Keys(o.values)) }

func (o object) refuse(format string, args ...any) {
	p := input.Problemf("", format, args...).At(o.problems.file, 0).Try(byHand)
	repeated := slices.ContainsFunc(o.problems.list, func(e error) bool { return e.Error() == p.Error() })
	if len(o.problems.list) < maxListed && !repeated {
		o.problems.list = append(o.problems.list, p)
	}
}

// inherit takes from outer the keys that o lacks.
func (o object) inherit(outer object, keys ...string) {
	for _, key := range keys {
		if o.values[key] == nil {
			o.values[key] = outer.values[key]
		}
	}
}

// get returns the spelling that is present and its value, or nil.
func (o object) get(spellings ...string) (key string, value any) {
	for _, k := range slices.Concat(spellings, o.synonyms[spellings[0]]) {
		o.read[k] = true
		switch v := o.values[k]; {
		case v == nil:
		case value == nil:
			key, value = k, v
		case !reflect.DeepEqual(v, value):
			o.refuse("%s is %s but %s is %s", key, show(value), k, show(v))
		}
	}
	return key, value
}

func (o object) has(key string) bool {
	_, value := o.get(key)
	return value != nil
}

// skip passes over keys that are known to add nothing to those that were read.
func (o object) skip(keys ...string) {
	for _, key := range keys {
		o.get(key)
	}
}

// allow returns a word, and refuses any but the known ones.
func (o object) allow(key string, known ...string) string {
	word := o.word(key)
	if word != "" && !slices.Contains(known, word) {
		spelled, _ := o.get(key)
		o.refuse("%s %s is not understood", spelled, show(word))
	}
	return word
}

// flatten replaces some nested objects with their keys, as "object.key".
func (o object) flatten(keys ...string) {
	for _, key := range keys {
		for name, value := range o.object(key).values {
			o.values[key+"."+name] = value
		}
	}
}

func typed[T any](o object, want string, spellings []string) T {
	key, value := o.get(spellings...)
	t, ok := value.(T)
	if !ok && value != nil {
		o.refuse("%s is %s, not %s", key, show(value), want)
	}
	return t
}

func (o object) flag(spellings ...string) bool { return typed[bool](o, "true or false", spellings) }

func (o object) list(spellings ...string) []any { return typed[[]any](o, "a list", spellings) }

// word returns a string in lower case.
func (o object) word(spellings ...string) string {
	return strings.ToLower(typed[string](o, "a string", spellings))
}

func (o object) object(spellings ...string) object {
	return newObject(typed[map[string]any](o, "an object", spellings), o.problems)
}

// flagOr returns a flag, or its default if it is absent.
func (o object) flagOr(key string, absent bool) bool { return o.flag(key) || absent && !o.has(key) }

// size returns a whole number, or 0 if it is absent. A list may repeat it for each layer.
func (o object) size(spellings ...string) int {
	key, value := o.get(spellings...)
	if list, _ := value.([]any); len(list) > 1 && len(list) == o.layers && !varies(list) {
		value = list[0]
	}
	n, ok := value.(float64)
	if value != nil && (!ok || n < 0 || n > math.MaxInt32 || n != math.Trunc(n)) {
		o.refuse("%s is %s, not one whole number from 0 to %d", key, show(value), math.MaxInt32)
		return 0
	}
	return int(n)
}

// need returns a size that must be present and positive.
func (o object) need(spellings ...string) int {
	if _, value := o.get(spellings...); value == nil || value == 0.0 {
		o.refuse("%s is missing or 0", strings.Join(spellings, " or "))
		return 0
	}
	return o.size(spellings...)
}

// texts returns a list of strings.
func (o object) texts(key string) []string {
	var texts []string
	for _, item := range o.list(key) {
		text, ok := item.(string)
		if !ok {
			o.refuse("%s holds %s, not a string", key, show(item))
			return nil
		}
		texts = append(texts, text)
	}
	return texts
}

func varies(list []any) bool {
	return slices.ContainsFunc(list, func(v any) bool { return !reflect.DeepEqual(v, list[0]) })
}

// refuseUnread refuses the keys that nothing read and that may change the model: those
// that are switched on and have a suspect name, and lists that vary from layer to layer.
// It returns the other numbers and switches that nothing read, unless they are inert.
func (o object) refuseUnread(suspect, inert *regexp.Regexp) (ignored string) {
	var refused, passed []string
	for _, key := range o.keys() {
		value, name := o.values[key], strings.ToLower(key)
		list, _ := value.([]any)
		_, number := value.(float64)
		switch {
		case o.read[key] || !switchedOn(value) || inert.MatchString(name):
		case o.layers > 0 && len(list) == o.layers && varies(list), suspect.MatchString(name):
			refused = append(refused, show(key))
		case number || value == true:
			passed = append(passed, show(key))
		}
	}
	if len(refused) > 0 {
		o.refuse("these keys may change the model and are not understood: %s", brief(refused))
	}
	return brief(passed)
}

func brief(names []string) string {
	if len(names) > maxListed {
		names = append(names[:maxListed:maxListed], "and more")
	}
	return strings.Join(names, ", ")
}

// switchedOn reports whether a JSON value is other than null, false, 0 or empty.
func switchedOn(value any) bool {
	switch v := value.(type) {
	case []any:
		return len(v) > 0
	case map[string]any:
		return len(v) > 0
	default:
		return v != nil && v != false && v != 0.0 && v != ""
	}
}

// show quotes a decoded value briefly, for a message.
func show(value any) string {
	const longest = 60
	text, _ := json.Marshal(value) // it was decoded from JSON
	if len(text) > longest {
		return strings.ToValidUTF8(string(text[:longest]), "") + "..."
	}
	return string(text)
}
