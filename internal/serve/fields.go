package serve

import (
	"cmp"
	"slices"
	"sync"

	"moesim/input"
	"moesim/internal/report"
	"moesim/internal/spelling"
	"moesim/model"
	"moesim/scenarios"
)

// Limits on what an address may hold.
const (
	maxFieldBytes = 200
	maxListBytes  = 8000 // enough for the loads of a thousand experts
)

// pastedModel is the choice of model that a form's sizes describe.
const pastedModel = "pasted"

// A field is one control of the form.
type field struct {
	Name, Label, Hint string
	Placeholder       string   // what leaving it empty means, if not "auto"
	Options           []option // the only values that it takes, if there are any
	key               string   // the scenario key that it sets, if it is one key
}

type option struct{ Value, Label, Title string }

// fields are the form's controls.
var fields = sync.OnceValue(func() []field {
	catalog := report.NewCatalog(report.CatalogKinds())
	models := append(presets(catalog.Models), option{Value: pastedModel, Label: "as pasted"})
	weights := choices("as published", "bf16", "fp8", "fp8-tensor", "nvfp4", "mxfp4", "int4")
	arrivals := []option{{Value: "concurrency", Label: "concurrency"}, {Value: "rate", Label: "rate a second"}}
	popularity := choices("as given", "model", "uniform", "lognormal", "dirichlet", "zipf")
	sessions := scenarios.Schema().Lookup("workload.sessions.preset").Choices
	return []field{
		{Name: "start", Label: "Start from", Options: slices.DeleteFunc(presets(catalog.Scenarios), hasOwnModel)},
		{Name: "model", Label: "Model", Options: models, key: "model.name"},
		{Name: "weights", Label: "Weights", Options: weights, key: "model.weights"},
		{Name: "gpu", Label: "GPU", Options: presets(catalog.GPUs), key: "cluster.gpu"},
		{Name: "engine", Label: "Engine", Options: presets(catalog.Engines), key: "engine.name"},
		{Name: "layouts", Label: "Layouts", Hint: "One, or several to compare: tp8, dp8+ep"},
		{Name: "host", Label: "Host KV", Hint: "Host KV is for each GPU, like 100 GiB", Placeholder: "none", key: "cache.host"},
		{Name: "sessions", Label: "Kind", Options: choices("single requests", sessions...), key: "workload.sessions"},
		{Name: "arrivals", Label: "Arrivals", Options: arrivals},
		{Name: "load", Label: "Load", Hint: "One load, or several: 8, 64, 512"},
		{Name: "input", Label: "Prompt", key: "workload.input_tokens"},
		{Name: "output", Label: "Output", Hint: "Tokens, like 1024 or 512..1536", key: "workload.output_tokens"},
		{Name: "requests", Label: "Requests", key: "workload.requests"},
		{Name: "experts", Label: "Expert loads", key: "skew.loads"},
		{Name: "skew", Label: "Popularity", Options: popularity, key: "skew.kind"},
		{Name: "strength", Label: "Skew", key: "skew.strength"},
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

// findField returns the first field that passes a test, or nil.
func findField(test func(field) bool) *field {
	i := slices.IndexFunc(fields(), test)
	if i < 0 {
		return nil
	}
	return &fields()[i]
}

func fieldNamed(name string) *field {
	return findField(func(f field) bool { return f.Name == name })
}

// fieldFor returns the field that sets a key, or nil.
func fieldFor(key string) *field {
	return findField(func(f field) bool { return key != "" && f.key == key })
}

// MaxBytes is the length of the longest text that the field takes.
func (f field) MaxBytes() int {
	if f.Name == "experts" {
		return maxListBytes
	}
	return maxFieldBytes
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
	case len(value) > f.MaxBytes():
		return f.problemf("it is longer than %d characters", f.MaxBytes())
	case known != nil && !slices.Contains(known, value):
		return f.problemf("%q is not one of the choices", value).Try("%s", spelling.Hint(value, known, "choose one from its list"))
	}
	return nil
}

// shown returns a value as the field shows it.
func (f field) shown(value string) string {
	for _, o := range f.Options {
		if o.Value == value {
			return o.Label
		}
	}
	return cmp.Or(value, f.Placeholder, "auto")
}
