package scenarios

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

// plain returns a value in the types that TOML and JSON have. Tables leave out their zeros.
func plain(v reflect.Value, k *Key) any {
	if m, ok := v.Interface().(encoding.TextMarshaler); ok {
		text, _ := m.MarshalText() // units cannot fail
		return string(text)
	}
	switch v.Kind() {
	case reflect.Struct:
		table := map[string]any{}
		for i := range k.Keys {
			child := &k.Keys[i]
			if field := v.FieldByIndex(child.index); !field.IsZero() {
				table[child.Short()] = plain(field, child)
			}
		}
		if value, fixed := table["value"]; fixed && k.Textual() { // a length that is one number
			return value
		}
		return table
	case reflect.Slice:
		items := make([]any, v.Len())
		for i := range items {
			items[i] = plain(v.Index(i), k)
		}
		return items
	case reflect.String:
		return v.String()
	default:
		return v.Interface()
	}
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

// write prints the keys that keep accepts, in the order of the schema.
func (spec *Spec) write(keep func(name string, v reflect.Value) bool) string {
	var b strings.Builder
	lines := func(table string, keys []Key, in reflect.Value, keep func(string, reflect.Value) bool) {
		for i := range keys {
			k := &keys[i]
			v := in.FieldByIndex(k.index)
			if table == "" && k.Keys != nil || !keep(k.Name, v) {
				continue
			}
			value := plain(v, k)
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
	whole := reflect.ValueOf(spec).Elem()
	lines("", Keys(), whole, keep)
	for _, k := range Keys() {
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

// TOML returns a file that gives the same scenario: what was set, and the
// model, GPU, engine, layout and load even where they are defaults.
func (r *Resolved) TOML() string {
	always := []string{"cluster.gpu", "engine.name", "layout.tp", "prefill.tp"}
	if r.Spec.Model.Config == "" {
		always = append(always, "model.name")
	}
	return r.Spec.write(func(name string, v reflect.Value) bool {
		table, _, _ := strings.Cut(name, ".")
		degree := (table == "layout" || table == "prefill") && v.Kind() == reflect.Int && v.Int() > 1
		return r.Scenario.Has(name) || degree || !v.IsZero() && (table == "workload" || slices.Contains(always, name))
	})
}

// PresetTOML returns the tables of a spec that are filled in, as a scenario's text.
func PresetTOML(spec Spec) string {
	return spec.write(func(name string, v reflect.Value) bool {
		return !v.IsZero() || spec.Engine.Name != "" && v.Kind() == reflect.Bool && strings.HasPrefix(name, "engine.")
	})
}

// Tree returns every value in force, by table and key, for a result's record.
// Zeros are left out unless they were set.
func (r *Resolved) Tree() map[string]any {
	spec := r.Spec
	if f, err := r.Config.Serve.Fit(&r.Config.Model); err == nil && r.Config.Prefill == nil {
		spec.Engine = f.Profile
	}
	tree := plain(reflect.ValueOf(spec), root()).(map[string]any)
	for _, one := range r.Scenario.settings {
		table, name, _ := strings.Cut(one.key, ".")
		k, v := spec.field(one.key)
		switch {
		case k == nil || !v.IsZero() || strings.Contains(name, "."):
		case name == "":
			tree[table] = plain(v, k)
		case tree[table] != nil:
			tree[table].(map[string]any)[name] = plain(v, k)
		}
	}
	return tree
}
