// Package schema reads, writes and describes settings by the tags of a struct's fields.
package schema

import (
	"encoding"
	"reflect"
	"slices"
	"strings"

	"moesim/input"
	"moesim/internal/spelling"
)

// A Key is one setting of the schema, or a table of them.
type Key struct {
	Name    string // with its table, like "layout.tp"
	Help    string
	Choices []string
	Path    bool         // its value names a file
	Signed  bool         // its number may be negative
	Preset  bool         // setting it fills its whole table, as the table's short form does
	Type    reflect.Type // of its Go field
	Keys    []Key        // those inside a table, or inside each table of a list

	index []int // of its field within the enclosing struct
	root  *Key
}

// Short returns the key's name without its table.
func (k *Key) Short() string { return k.Name[strings.LastIndex(k.Name, ".")+1:] }

// Textual reports whether the key's value can be written as one string that
// carries its unit, or is otherwise parsed.
func (k *Key) Textual() bool { return textual(k.Type) }

func textual(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// Of returns the root of a struct's schema: a nameless table of its fields.
func Of[T any]() *Key {
	root := &Key{Type: reflect.TypeFor[T]()}
	root.Keys = keysOf(root.Type, "")
	for _, k := range append(root.All(), root) {
		k.root = root
	}
	return root
}

// All returns every key and table inside k at every depth, each before those inside it.
func (k *Key) All() (all []*Key) {
	for i := range k.Keys {
		all = append(append(all, &k.Keys[i]), k.Keys[i].All()...)
	}
	return all
}

// Lookup returns the key of a dotted name, such as "layout.tp", or nil.
func (k *Key) Lookup(name string) *Key {
	for part := range strings.SplitSeq(name, ".") {
		k = k.child(part)
		if k == nil {
			return nil
		}
	}
	return k
}

// Field is [Key.Lookup] that also finds the field within v. It does not look inside lists.
func (k *Key) Field(v reflect.Value, name string) (*Key, reflect.Value) {
	for part := range strings.SplitSeq(name, ".") {
		k = k.child(part)
		if k == nil || v.Kind() != reflect.Struct {
			return nil, v
		}
		v = v.FieldByIndex(k.index)
	}
	return k, v
}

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
		k.Signed = f.Tag.Get("signed") != ""
		k.Preset = f.Tag.Get("preset") != ""
		if choices := f.Tag.Get("choices"); choices != "" {
			k.Choices = strings.Split(choices, ",")
		}
		k.Keys = keysOf(f.Type, k.Name+".")
		keys = append(keys, k)
	}
	return keys
}

// NormalKey forgives letter case, and hyphens as flags have them.
func NormalKey(key string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(key)), "-", "_")
}

// HasPreset reports whether the key is a table that starts from a preset, which is its first key.
func (k *Key) HasPreset() bool { return len(k.Keys) > 0 && k.Keys[0].Preset }

func (k *Key) child(name string) *Key {
	if i := slices.IndexFunc(k.Keys, func(c Key) bool { return c.Short() == name }); i >= 0 {
		return &k.Keys[i]
	}
	return nil
}

// unknown describes a name that is not among a table's keys. It may be
// misspelt, or belong to another table.
func (k *Key) unknown(name string) *input.Problem {
	p := input.Problemf("", "unknown key %q", strings.TrimPrefix(k.Name+"."+name, "."))
	var siblings []string
	for _, c := range k.Keys {
		siblings = append(siblings, c.Short())
	}
	for _, table := range append(slices.Clip(k.root.Keys), *k.root) {
		if elsewhere := table.child(name); elsewhere != nil {
			return p.Try("did you mean %q?", elsewhere.Name)
		}
	}
	if len(siblings) == 0 {
		return p.Try("%s is a value, not a table", k.Name)
	}
	return p.Try("%s", spelling.Suggest(name, siblings))
}
