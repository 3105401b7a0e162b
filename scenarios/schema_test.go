package scenarios_test

import (
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"moesim/scenarios"
)

func TestSchemaAcceptsScenariosAndNotMistakes(t *testing.T) {
	throughJSON := func(value any) any {
		list, err := jsonschema.UnmarshalJSON(strings.NewReader(asJSON(t, value)))
		if err != nil {
			t.Fatal(err)
		}
		return list.([]any)[0]
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("scenario.json", throughJSON(scenarios.Schema().JSONSchema())); err != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("scenario.json")
	check := func(text string) error {
		var tree map[string]any
		if _, err := toml.Decode(text, &tree); err != nil {
			t.Fatal(err)
		}
		return schema.Validate(throughJSON(tree))
	}
	for _, name := range scenarios.Builtins() {
		text, _ := scenarios.Builtin(name)
		for _, text := range []string{string(text), mustResolve(t, name).TOML()} {
			if err := check(text); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
	for _, mistake := range []string{
		"sede = 1", "layout.tp = -1", "layout.tp = 1.5", "cluster.hbm = 80", `balance.eplb = "on"`, "[[faults]]\nrnak = 1", "workload.input_tokens = { mena = 3 }",
	} {
		if check(mistake) == nil {
			t.Errorf("the schema accepts %s", mistake)
		}
	}
}
