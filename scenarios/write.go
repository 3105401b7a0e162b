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
	return Schema().TOML(reflect.ValueOf(r.Spec), func(name string, v reflect.Value) bool {
		table, _, _ := strings.Cut(name, ".")
		degree := (table == "layout" || table == "prefill") && v.Kind() == reflect.Int && v.Int() > 1
		inline := slices.ContainsFunc(r.Scenario.settings, func(one setting) bool { return one.key == table })
		return r.Scenario.Has(name) || degree || !v.IsZero() && (table == "workload" || inline || slices.Contains(always, name))
	})
}

// Tree returns every value in force, by table and key, for a result's record.
// Zeros are left out unless they were set.
func (r *Resolved) Tree() map[string]any {
	spec := r.Spec
	if f, err := r.Config.Serve.Fit(&r.Config.Model); err == nil && r.Config.Prefill == nil {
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
