package scenarios

import (
	"encoding"
	"iter"
	"reflect"
	"slices"
	"strings"
	"sync"

	"moesim/input"
	"moesim/internal/spelling"
)

// A Key is one setting of the schema, or a table of them.
type Key struct {
	Name    string // with its table, like "layout.tp"
	Help    string
	Choices []string
	Path    bool         // its value names a file
	Type    reflect.Type // of its Go field
	Keys    []Key        // those inside a table, or inside each table of a list

	index []int // of its field within the enclosing struct
}

// Short returns the key's name without its table.
func (k *Key) Short() string { return k.Name[strings.LastIndex(k.Name, ".")+1:] }

// Textual reports whether the key's value can be written as one string that
// carries its unit, or is otherwise parsed.
func (k *Key) Textual() bool { return textual(k.Type) }

func textual(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// Keys returns the top-level keys and tables of a scenario, in the order of [Spec].
func Keys() []Key { return root().Keys }

// AllKeys yields every key and table at every depth, each before those inside it.
func AllKeys() iter.Seq[*Key] {
	return func(yield func(*Key) bool) { root().walk(yield) }
}

func (k *Key) walk(yield func(*Key) bool) bool {
	for i := range k.Keys {
		if child := &k.Keys[i]; !yield(child) || !child.walk(yield) {
			return false
		}
	}
	return true
}

// Lookup returns the key of a dotted name, such as "layout.tp", or nil.
func Lookup(name string) *Key {
	k := root()
	for part := range strings.SplitSeq(name, ".") {
		if k = k.child(part); k == nil {
			return nil
		}
	}
	return k
}

var root = sync.OnceValue(func() *Key {
	t := reflect.TypeFor[Spec]()
	return &Key{Type: t, Keys: keysOf(t, "")}
})

func keysOf(t reflect.Type, prefix string) []Key {
	if t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	var keys []Key
	for _, f := range reflect.VisibleFields(t) {
		name := f.Tag.Get("toml")
		if name == "" || name == "-" {
			continue
		}
		k := Key{Name: prefix + name, Help: f.Tag.Get("help"), Path: f.Tag.Get("path") != "", Type: f.Type, index: f.Index}
		if choices := f.Tag.Get("choices"); choices != "" {
			k.Choices = strings.Split(choices, ",")
		}
		k.Keys = keysOf(f.Type, k.Name+".")
		keys = append(keys, k)
	}
	return keys
}

// normalKey forgives letter case, and hyphens as flags have them.
func normalKey(key string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(key)), "-", "_")
}

func (k *Key) child(name string) *Key {
	if i := slices.IndexFunc(k.Keys, func(c Key) bool { return c.Short() == name }); i >= 0 {
		return &k.Keys[i]
	}
	return nil
}

// isTable reports whether a top-level key is a [table], whose keys are settings of their own.
func isTable(name string) bool {
	k := root().child(name)
	return k != nil && k.Type.Kind() == reflect.Struct
}

// unknown describes a name that is not among a table's keys. It may be
// misspelt, or belong to another table.
func (k *Key) unknown(name string) *input.Problem {
	p := input.Problemf("", "unknown key %q", strings.TrimPrefix(k.Name+"."+name, "."))
	var siblings []string
	for _, c := range k.Keys {
		siblings = append(siblings, c.Short())
	}
	for _, table := range append(Keys(), *root()) {
		if elsewhere := table.child(name); elsewhere != nil {
			return p.Try("did you mean %q?", elsewhere.Name)
		}
	}
	if len(siblings) == 0 {
		return p.Try("%s is a value, not a table", k.Name)
	}
	return p.Try("%s", spelling.Suggest(name, siblings))
}
