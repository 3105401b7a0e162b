package serve

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"moesim/input"
	"moesim/internal/report"
	"moesim/internal/spelling"
	"moesim/model"
	"moesim/scenarios"
	"moesim/workload"
)

// DefaultStart is the built-in scenario that the page opens with.
const DefaultStart = "skew-example"

const maxFieldBytes = 200

// A field is one control of the form.
type field struct {
	Name, Label, Hint string
	Options           []option // the only values that it takes, if there are any
	key               string   // the scenario key that it sets as it is, if any
}

type option struct {
	Value, Label, Title string
	Dense               bool // it is a model without experts
}

// fields are all that a request can set.
var fields = sync.OnceValue(func() []field {
	catalog := report.NewCatalog(report.CatalogKinds())
	models := presets(catalog.Models)
	for i, o := range models {
		m, _ := model.Preset(o.Value)
		models[i].Dense = m.Experts == 0
	}
	return []field{
		{Name: "start", Label: "Start from", Options: slices.DeleteFunc(presets(catalog.Scenarios), hasOwnModel)},
		{Name: "model", Label: "Model", Options: models, key: "model.name"},
		{Name: "weights", Label: "Weights", Options: choices("as published", "bf16", "fp8", "fp8-tensor", "nvfp4", "mxfp4", "int4"), key: "model.weights"},
		{Name: "gpu", Label: "GPU", Options: presets(catalog.GPUs), key: "cluster.gpu"},
		{Name: "engine", Label: "Engine", Options: presets(catalog.Engines), key: "engine.name"},
		{Name: "layouts", Label: "Layouts", Hint: "One, or several to compare: tp8, dp8+ep"},
		{Name: "arrivals", Label: "Arrivals", Options: []option{{Value: "concurrency", Label: "concurrency"}, {Value: "rate", Label: "requests/s"}}},
		{Name: "load", Label: "Load", Hint: "One load, or several: 8, 64, 512"},
		{Name: "input", Label: "Prompt", key: "workload.input_tokens"},
		{Name: "output", Label: "Output", Hint: "Tokens, like 1024 or 512..1536", key: "workload.output_tokens"},
		{Name: "requests", Label: "Requests", key: "workload.requests"},
		{Name: "skew", Label: "Popularity", Options: choices("as given", "model", "lognormal", "dirichlet", "zipf"), key: "skew.kind"},
		{Name: "strength", Label: "Skew"},
		{Name: "eplb", Label: "EPLB", Options: choices("off", "static", "periodic"), key: "balance.eplb"},
	}
})

func presets(entries []report.Entry) (options []option) {
	for _, e := range entries {
		options = append(options, option{Value: e.Name, Label: e.Name, Title: e.Description})
	}
	return options
}

// choices returns options of which the first leaves the key unset.
func choices(unset string, values ...string) []option {
	options := []option{{Label: unset}}
	for _, value := range values {
		options = append(options, option{Value: value, Label: value})
	}
	return options
}

// hasOwnModel reports whether a built-in describes a model that the form cannot name.
func hasOwnModel(start option) bool {
	r, err := builtin(start.Value)
	if err != nil {
		return true
	}
	_, isPreset := model.Preset(r.Config.Model.Name)
	return !isPreset
}

// builtin differs from [scenarios.Load] in never looking for a file of that name.
func builtin(name string) (*scenarios.Resolved, error) {
	text, _ := scenarios.Builtin(name)
	s, err := scenarios.Parse(name, text)
	if err != nil {
		return nil, err
	}
	return s.Resolve()
}

func fieldNamed(name string) field {
	return fields()[slices.IndexFunc(fields(), func(f field) bool { return f.Name == name })]
}

func (f field) problemf(format string, args ...any) *input.Problem {
	return input.Problemf("", format, args...).At(f.Label, 0)
}

func (f field) check(value string) error {
	var known []string
	for _, o := range f.Options {
		known = append(known, o.Value)
	}
	switch {
	case len(value) > maxFieldBytes:
		return f.problemf("it is longer than %d characters", maxFieldBytes)
	case known != nil && !slices.Contains(known, value):
		return f.problemf("%q is not one of the choices", value).Try("%s", spelling.Suggest(value, known))
	}
	return nil
}

// A form is a built-in scenario, and the value of each field. Only the fields
// that have changed are applied, so what a field cannot show survives it.
type form struct {
	start           *scenarios.Resolved
	initial, values map[string]string
}

func (f *form) changed(name string) bool { return f.values[name] != f.initial[name] }

// readForm lays a query over the built-in that it starts from.
func readForm(query url.Values, start string) (*form, error) {
	start = cmp.Or(query.Get("start"), start)
	if err := fieldNamed("start").check(start); err != nil {
		return nil, err
	}
	r, err := builtin(start)
	if err != nil {
		return nil, err
	}
	f := &form{r, valuesOf(r), valuesOf(r)}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if !slices.ContainsFunc(fields(), func(f field) bool { return f.Name == name }) {
			return nil, input.Problemf("", "the page has no setting %.40q", name).Try("download the scenario to set any other key")
		}
		f.values[name] = strings.TrimSpace(query.Get(name))
		if err := fieldNamed(name).check(f.values[name]); err != nil {
			return nil, err
		}
	}
	f.values["start"] = start
	return f, nil
}

// valuesOf fills the form from a scenario. Of a comparison it takes the layouts
// and not the list of loads, so that a change is answered at once.
func valuesOf(r *scenarios.Resolved) map[string]string {
	c, w := &r.Config, &r.Config.Workload
	values := map[string]string{
		"model": c.Model.Name, "gpu": c.Serve.GPU.Name, "engine": c.Serve.Engine.Name,
		"layouts":  cmp.Or(strings.Join(r.Spec.Compare.Layouts, ", "), c.LayoutName()),
		"arrivals": "rate",
		"input":    lengthText(w.Input), "output": lengthText(w.Output), "strength": "1",
	}
	if w.Closed() {
		values["arrivals"], values["load"] = "concurrency", strconv.Itoa(w.Concurrency)
	} else if w.Rate > 0 {
		values["load"] = fmt.Sprint(w.Rate)
	}
	if eplb := string(r.Spec.Balance.EPLB); eplb != "off" {
		values["eplb"] = eplb
	}
	if r.Scenario.Has("model.weights") {
		values["weights"] = string(c.Model.Weights)
	}
	if r.Scenario.Has("workload.requests") {
		values["requests"] = strconv.Itoa(w.Requests)
	}
	return values
}

// lengthText writes a fixed or uniform length. Others have no short form.
func lengthText(l workload.Length) string {
	switch {
	case l.Value > 0:
		return strconv.Itoa(l.Value)
	case l == workload.Uniform(l.Min, l.Max):
		return fmt.Sprintf("%d..%d", l.Min, l.Max)
	}
	return ""
}

// list returns the items of a field that takes several.
func (f *form) list(name string) []string {
	return strings.Fields(strings.NewReplacer(",", " ", ";", " ", " +", "+", "+ ", "+", " / ", "/").Replace(f.values[name]))
}
