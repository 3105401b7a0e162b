package htmlreport

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"moesim/internal/schema"
	"moesim/scenarios"
	"moesim/sim"
	"moesim/topology"
)

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

type assumptions struct {
	Scenario listing
	Sources  []source
	Values   []settingsTable

	files []string // that the scenarios read
}

// A source says where a preset's figures come from.
type source struct{ Kind, Name, Source, Checked, Unverified string }

// A settingsTable has the values in force in one table of the scenario.
type settingsTable struct {
	Name     string
	Settings []setting
}

type setting struct{ Key, Value string }

// newAssumptions describes one scenario, and cites the presets of others too.
func newAssumptions(title string, r *scenarios.Resolved, others ...*scenarios.Resolved) *assumptions {
	a := &assumptions{Scenario: listing{title, r.TOML()}, Values: valuesInForce(r.Tree())}
	for _, one := range append([]*scenarios.Resolved{r}, others...) {
		c := &one.Config
		for _, path := range one.Scenario.Files() {
			a.files = appendNew(a.files, path)
		}
		a.Sources = appendNew(a.Sources, source{"Model", c.Model.Name, c.Model.Source, c.Model.Checked, c.Model.Unverified})
		for _, side := range []*sim.Side{cmp.Or(c.Prefill, &c.Serve), &c.Serve} {
			experts, _ := side.Layout.ExpertsOn(side.GPU) // it has run, so it is known
			for _, gpu := range []*topology.GPU{&side.GPU, &experts} {
				a.Sources = appendNew(a.Sources, source{"GPU", gpu.Name, gpu.Source, gpu.Checked, gpu.Unverified})
			}
		}
		a.Sources = appendNew(a.Sources, source{Kind: "Engine", Name: c.Serve.Engine.Name, Source: c.Serve.Engine.Source})
	}
	return a
}

// valuesInForce lists a resolved scenario in the order of the schema, without
// the keys that [source] already shows.
func valuesInForce(tree map[string]any) []settingsTable {
	list := func(keys []schema.Key, values map[string]any) (settings []setting) {
		for _, k := range keys {
			value, set := values[k.Short()]
			_, isTable := value.(map[string]any)
			if set && (!isTable || k.Textual()) && !slices.Contains([]string{"source", "checked", "unverified", "description", "aliases"}, k.Short()) {
				settings = append(settings, setting{k.Short(), plainText(value)})
			}
		}
		return settings
	}
	tables := []settingsTable{{"general", list(scenarios.Schema().Keys, tree)}}
	for _, k := range scenarios.Schema().Keys {
		if values, _ := tree[k.Name].(map[string]any); len(values) > 0 {
			tables = append(tables, settingsTable{k.Name, list(k.Keys, values)})
		}
	}
	return tables
}

func plainText(value any) string {
	switch value.(type) {
	case map[string]any, []any:
		text, _ := json.Marshal(value) // a scenario's tree is made to be JSON
		return string(text)
	}
	return fmt.Sprint(value)
}
