package schema

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"moesim/input"
)

// maxNumber bounds every number in a scenario, so that whole ones are exact.
const maxNumber = 1 << 53

// Typed is a value as it was typed on a command line, without TOML's quotes.
type Typed string

// Assign sets the field that a dotted name gives within v, whose schema is k.
func (k *Key) Assign(v reflect.Value, name string, value any) error {
	return assignAt(v, k, strings.Split(name, "."), value)
}

func assignAt(v reflect.Value, k *Key, path []string, value any) error {
	if len(path) == 0 {
		return assign(v, k, value)
	}
	if v.Kind() == reflect.Slice && k.Keys != nil {
		i, err := strconv.Atoi(path[0])
		if err != nil || i < 0 || i > v.Len() {
			return input.Problemf(k.Name, "it is a list, whose entries are numbered from 0 without gaps").
				Try("write %s.%d.%s for a new one", k.Name, v.Len(), k.Keys[0].Short())
		}
		if i == v.Len() {
			v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
		}
		return assignAt(v.Index(i), k, path[1:], value)
	}
	child := k.child(path[0])
	if child == nil {
		return k.unknown(path[0])
	}
	if child.Preset && len(path) == 1 {
		return assign(v, k, value)
	}
	return assignAt(v.FieldByIndex(child.index), child, path[1:], value)
}

// assign converts a TOML value, or one that was typed, to a field's type.
func assign(v reflect.Value, k *Key, value any) error {
	if text, ok := value.(Typed); ok {
		if strings.Trim(string(text), ",; ") == "" {
			return input.Problemf(k.Name, "it has no value").Try("give one; --unset drops a scenario's setting")
		}
		value = untype(v.Type(), strings.TrimSpace(string(text)))
	}
	if table, ok := value.(map[string]any); ok && v.Kind() == reflect.Struct {
		v.SetZero()
		var problems []error
		names := slices.Sorted(maps.Keys(table))
		if i := slices.IndexFunc(names, func(name string) bool { return k.HasPreset() && NormalKey(name) == k.Keys[0].Short() }); i > 0 {
			names[0], names[i] = names[i], names[0] // the others change what it gives
		}
		for _, name := range names {
			problems = append(problems, assignAt(v, k, []string{NormalKey(name)}, table[name]))
		}
		return errors.Join(problems...)
	}
	if v.Kind() == reflect.Slice {
		return assignList(v, k, value)
	}
	if err := assignScalar(v, k, value); err != nil {
		return input.Problemf(k.Name, "%v", err)
	}
	return nil
}

// untype reads what was typed as a TOML value if the field needs one. Strings
// need no quotes, and lists no brackets.
func untype(t reflect.Type, text string) any {
	source := text
	if t.Kind() == reflect.Slice && !strings.HasPrefix(text, "[") && !strings.HasPrefix(text, "{") {
		var items []any
		for _, item := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' || r == ';' }) {
			items = append(items, Typed(item))
		}
		return items
	}
	if t.Kind() == reflect.Bool {
		source = strings.ToLower(text)
	}
	tree, _, _ := Decode("v = " + source) // what is not TOML is a number or text
	if tree["v"] == nil {
		if number, err := strconv.ParseFloat(text, 64); err == nil && t.Kind() != reflect.String {
			return number
		}
		return text
	}
	if _, quoted := tree["v"].(string); t.Kind() == reflect.String && !quoted {
		return text
	}
	return tree["v"]
}

func assignList(v reflect.Value, k *Key, value any) error {
	items := reflect.ValueOf(value)
	if items.Kind() != reflect.Slice {
		items = reflect.ValueOf([]any{value})
	}
	v.Set(reflect.MakeSlice(v.Type(), items.Len(), items.Len()))
	for i := range items.Len() {
		if err := assign(v.Index(i), k, items.Index(i).Interface()); err != nil {
			return err
		}
	}
	if items.Len() == 0 {
		v.SetZero()
	}
	return nil
}

func assignScalar(v reflect.Value, k *Key, value any) error {
	given := reflect.ValueOf(value)
	switch {
	case given.Type() == v.Type() && textual(v.Type()):
		v.Set(given)
	case given.Kind() == reflect.Map || given.Kind() == reflect.Slice:
		return errors.New("it takes one value, not a list or table")
	case textual(v.Type()):
		text := fmt.Sprint(value)
		if given.CanFloat() {
			text = strconv.FormatFloat(given.Float(), 'f', -1, 64)
		}
		return v.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(text))
	case v.Kind() == reflect.String && given.Kind() == reflect.String:
		return assignString(v, k, given.String())
	case v.Kind() == reflect.String && given.Kind() == reflect.Bool && slices.Contains(k.Choices, "off") && !given.Bool():
		v.SetString("off")
	case v.Kind() == reflect.String && k.Choices != nil:
		return fmt.Errorf("%v is not a choice; use one of %s", value, strings.Join(k.Choices, ", "))
	case v.Kind() == reflect.String:
		return fmt.Errorf("%v is not text; put it in quotes", value)
	case v.Kind() == reflect.Bool && given.Kind() == reflect.Bool:
		v.SetBool(given.Bool())
	case v.Kind() == reflect.Bool:
		return fmt.Errorf("%s is not true or false", literal(value))
	case v.Kind() == reflect.Struct:
		return fmt.Errorf("it is a table; set one of its keys, like %s", cmp.Or(k.child("name"), k.child("tp"), &k.Keys[0]).Name)
	default:
		return assignNumber(v, given, k.Signed)
	}
	return nil
}

func assignString(v reflect.Value, k *Key, text string) error {
	if k.Choices != nil {
		choice := strings.ReplaceAll(NormalKey(text), "_", "-")
		if !slices.Contains(k.Choices, choice) {
			return fmt.Errorf("unknown choice %q; use one of %s", text, strings.Join(k.Choices, ", "))
		}
		text = choice
	}
	if text == "" && (k.Path || k.Short() == "name" || k.Short() == "gpu") {
		return errors.New("it is empty; give a value, or remove the key for the default")
	}
	if k.Path && strings.ContainsAny(text, "\t\n\r\b\f") {
		return fmt.Errorf("%q has a backslash that TOML read as an escape; use forward slashes or 'single quotes'", text)
	}
	v.SetString(text)
	return nil
}

func assignNumber(v, given reflect.Value, signed bool) error {
	var number float64
	switch {
	case given.CanInt():
		number = float64(given.Int())
	case given.CanFloat():
		number = given.Float()
	default:
		return fmt.Errorf("%s is not a number; write digits without quotes, units or separators", literal(given.Interface()))
	}
	switch {
	case math.IsNaN(number) || number > maxNumber || signed && number < -maxNumber:
		return errors.New("it must be a finite number below 2^53")
	case number < 0 && !signed:
		return fmt.Errorf("%g is negative", number)
	case v.CanFloat():
		v.SetFloat(number)
	case number != math.Trunc(number):
		return fmt.Errorf("%g is not a whole number", number)
	default:
		v.SetInt(int64(number))
	}
	return nil
}
