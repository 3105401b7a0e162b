package scenarios

import (
	"reflect"
	"slices"
	"strings"
)

// TOML returns a file that gives the same scenario: what was set, and the
// model, GPU, engine, layout and load even where they are defaults.
func (r *Resolved) TOML() string {
	always := []string{"cluster.gpu", "engine.name", "layout.tp", "prefill.tp"}
	if r.Spec.Model.Config == "" {
		always = append(always, "model.name")
	}
	perLoad := r.Spec.Compare.Concurrency != nil // the default number of requests follows each load
	return Schema().TOML(reflect.ValueOf(r.Spec), func(name string, v reflect.Value) bool {
		table, _, _ := strings.Cut(name, ".")
		degree := (table == "layout" || table == "prefill") && v.Kind() == reflect.Int && v.Int() > 1
		inline := slices.ContainsFunc(r.Scenario.settings, func(one setting) bool { return one.key == table })
		load := table == "workload" && (name != "workload.requests" || !perLoad)
		return r.Scenario.Has(name) || degree || !v.IsZero() && (load || inline || slices.Contains(always, name))
	})
}

// Settings returns each key that is set, with the origin of its last setting and its value as
// it would be typed after --set. A list or an inner table is one setting. What cannot be read is left out.
func (s Scenario) Settings() (all []Setting) {
	var spec Spec
	readable := slices.DeleteFunc(slices.Clone(s.settings), func(one setting) bool { return one.apply(&spec) != nil })
	for _, one := range readable {
		key, rest, _ := strings.Cut(one.key, ".")
		if name, _, _ := strings.Cut(rest, "."); name != "" && isTable(key) {
			key += "." + name
		}
		k, v := spec.field(key)
		all = slices.DeleteFunc(all, func(earlier Setting) bool { return earlier.Key == key })
		all = append(all, Setting{Key: key, Value: k.Text(v), Origin: one.origin})
	}
	return all
}

// Tree returns every value in force, by table and key, for a result's record.
// Zeros are left out unless they were set.
func (r *Resolved) Tree() map[string]any {
	spec := r.Spec
	if f, err := r.Config.FitSide(&r.Config.Serve); err == nil && r.Config.Prefill == nil {
		spec.Engine = f.Profile
	}
	tree := Schema().Plain(reflect.ValueOf(spec)).(map[string]any)
	for _, one := range r.Scenario.settings {
		table, name, _ := strings.Cut(one.key, ".")
		k, v := spec.field(one.key)
		switch {
		case k == nil || !v.IsZero() || strings.Contains(name, "."):
		case name == "":
			tree[table] = k.Plain(v)
		case tree[table] != nil:
			tree[table].(map[string]any)[name] = k.Plain(v)
		}
	}
	return tree
}
