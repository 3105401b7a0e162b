package report

import (
	"fmt"
	"reflect"
	"strings"

	"moesim/internal/schema"
)

// KeyHelp describes scenario keys and tables for a terminal, each with the keys inside it.
// A length or a pause lists the keys of its table form only if it is asked for itself.
func KeyHelp(keys []schema.Key) string {
	var t Text
	for _, k := range keys {
		t.key(&k, len(keys) == 1)
	}
	return strings.TrimLeft(t.String(), "\n")
}

func (t *Text) key(k *schema.Key, withTableForm bool) {
	switch {
	case !isTable(k):
		t.Line("%s: %s", k.Name, valueKind(k, k.Type))
	case k.Type.Kind() == reflect.Slice:
		t.Verbatim(fmt.Sprintf("\n[[%s]]", k.Name))
	default:
		t.Verbatim(fmt.Sprintf("\n[%s]", k.Name))
	}
	t.Indented("    ", k.Help)
	for _, tables := range []bool{false, true} { // in the order of a TOML file
		for _, inner := range k.Keys {
			if isTable(&inner) == tables && (isTable(k) || withTableForm) {
				t.key(&inner, false)
			}
		}
	}
}

func isTable(k *schema.Key) bool { return k.Keys != nil && !k.Textual() || k.HasPreset() }

// valueKind says what a key, or an element of its list, is written as.
func valueKind(k *schema.Key, t reflect.Type) string {
	switch {
	case t.Kind() == reflect.Slice:
		return "list of " + valueKind(k, t.Elem())
	case k.Choices != nil:
		return strings.Join(k.Choices, ", ")
	case k.Path:
		return "path"
	case k.Textual():
		return strings.Replace(strings.ToLower(t.Name()), "floprate", "FLOP rate", 1)
	}
	return map[reflect.Kind]string{reflect.String: "text", reflect.Bool: "boolean", reflect.Int: "integer", reflect.Float64: "number"}[t.Kind()]
}
