package schema

import (
	"encoding"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"
)

// Plain returns a value in the types that TOML and JSON have. Tables leave out
// their zeros, unless those would take a preset's values.
func (k *Key) Plain(v reflect.Value) any {
	if m, ok := v.Interface().(encoding.TextMarshaler); ok {
		text, _ := m.MarshalText() // units cannot fail
		return string(text)
	}
	switch v.Kind() {
	case reflect.Struct:
		table := map[string]any{}
		preset := k.HasPreset() && !v.FieldByIndex(k.Keys[0].index).IsZero()
		for i := range k.Keys {
			child := &k.Keys[i]
			if field := v.FieldByIndex(child.index); preset || !field.IsZero() {
				table[child.Short()] = child.Plain(field)
			}
		}
		if value, fixed := table["value"]; fixed && k.Textual() { // a length that is one number
			return value
		}
		return table
	case reflect.Slice:
		items := make([]any, v.Len())
		for i := range items {
			items[i] = k.Plain(v.Index(i))
		}
		return items
	case reflect.String:
		return v.String()
	default:
		return v.Interface()
	}
}

// Text writes a value as it would be typed after --set.
func (k *Key) Text(v reflect.Value) string {
	plain := k.Plain(v)
	if text, ok := plain.(string); ok && text != "" {
		return text
	}
	return literal(plain)
}

// literal writes a plain value as TOML, on one line.
func literal(value any) string {
	var parts []string
	switch v := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(v)) {
			parts = append(parts, name+" = "+literal(v[name]))
		}
		return "{ " + strings.Join(parts, ", ") + " }"
	case []any:
		for _, item := range v {
			parts = append(parts, literal(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case string:
		quoted, _ := toml.Marshal(v) // a string cannot fail
		return string(quoted)
	case float64:
		return strconv.FormatFloat(v, 'g', -1, 64)
	default:
		return fmt.Sprint(v)
	}
}

// TOML prints the keys of a root's value that keep accepts, in the order of the schema.
func (k *Key) TOML(whole reflect.Value, keep func(name string, v reflect.Value) bool) string {
	var b strings.Builder
	lines := func(table string, keys []Key, in reflect.Value, keep func(string, reflect.Value) bool) {
		for i := range keys {
			k := &keys[i]
			v := in.FieldByIndex(k.index)
			if table == "" && k.Keys != nil || !keep(k.Name, v) {
				continue
			}
			value := k.Plain(v)
			if absolute, err := filepath.Abs(v.String()); k.Path && !v.IsZero() && err == nil {
				value = absolute // the text may be saved anywhere
			}
			if table != "" && table != "-" {
				fmt.Fprintf(&b, "\n%s\n", table)
				table = "-"
			}
			fmt.Fprintf(&b, "%s = %s\n", k.Short(), literal(value))
		}
	}
	lines("", k.Keys, whole, keep)
	for _, k := range k.Keys {
		switch v := whole.FieldByIndex(k.index); {
		case v.Kind() == reflect.Struct:
			lines("["+k.Name+"]", k.Keys, v, keep)
		case v.Kind() == reflect.Slice:
			for _, item := range v.Seq2() {
				lines("[["+k.Name+"]]", k.Keys, item, func(name string, v reflect.Value) bool { return !v.IsZero() || name == k.Keys[0].Name })
			}
		}
	}
	return strings.TrimPrefix(b.String(), "\n")
}
