package report

import (
	"cmp"
	"fmt"

	"github.com/jedib0t/go-pretty/v6/text"

	"moesim/engine"
	"moesim/internal/schema"
	"moesim/model"
	"moesim/scenarios"
	"moesim/topology"
)

// A Catalog lists what is built in.
type Catalog struct {
	Header
	Scenarios []Entry `json:"scenarios,omitempty"`
	Models    []Entry `json:"models,omitempty"`
	GPUs      []Entry `json:"gpus,omitempty"`
	Engines   []Entry `json:"engines,omitempty"`
}

// An Entry is one name in a [Catalog].
type Entry struct {
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Aliases     []string `json:"aliases,omitempty"`
}

// CatalogKinds returns the kinds of thing that are built in.
func CatalogKinds() []string { return []string{"scenarios", "models", "gpus", "engines"} }

// NewCatalog lists some of the [CatalogKinds].
func NewCatalog(kinds []string) *Catalog {
	c := &Catalog{Header: NewHeader(nil, nil)}
	for _, kind := range kinds {
		switch kind {
		case "scenarios":
			c.Scenarios = entries(scenarios.Builtins(), describeScenario)
		case "models":
			c.Models = entries(model.Presets(), describeModel)
		case "gpus":
			c.GPUs = entries(topology.Presets(), describeGPU)
		case "engines":
			c.Engines = entries(engine.Presets(), describeEngine)
		}
	}
	return c
}

func entries(names []string, describe func(*Entry)) []Entry {
	all := make([]Entry, len(names))
	for i, name := range names {
		all[i].Name = name
		describe(&all[i])
	}
	return all
}

func describeScenario(e *Entry) {
	text, _ := scenarios.Builtin(e.Name)
	tree, _, _ := schema.Decode(string(text)) // a test parses every built-in
	e.Description, _ = tree["description"].(string)
}

func describeModel(e *Entry) {
	m, _ := model.Preset(e.Name)
	experts := "dense"
	if m.Experts > 0 {
		experts = fmt.Sprintf("%s active, top-%d of %d experts", Params(m.ActiveParams()), m.TopK, m.Experts)
	}
	e.Aliases, e.Description = m.Aliases, fmt.Sprintf("%s, %s, %s", Params(m.TotalParams()), experts, cmp.Or(m.Weights, "bf16"))
}

func describeGPU(e *Entry) {
	g, _ := topology.Preset(e.Name)
	e.Description = fmt.Sprintf("%.0f GiB at %s TB/s, %s BF16 TFLOP/s, %d on %s GB/s %s links",
		g.HBM.GiB(), Number(float64(g.HBMBandwidth)/1e12), Number(float64(g.BF16)/1e12), g.Domain(), Number(float64(g.ScaleUpBandwidth)/1e9), g.ScaleUp)
	if g.PricePerHour > 0 {
		e.Description += ", " + Dollars(&g.PricePerHour) + "/h (cost model)"
	}
	if g.Announced {
		e.Description += "; announced, never measured"
	}
}

func describeEngine(e *Entry) {
	p, _ := engine.Preset(e.Name)
	e.Description = fmt.Sprintf("order %s, admission %s, router %s", p.Order, p.Admission, p.RequestRouter)
}

// Summary returns a table for each kind.
func (c *Catalog) Summary() string {
	var t Text
	for i, list := range [][]Entry{c.Scenarios, c.Models, c.GPUs, c.Engines} {
		room := lineWidth // beside the longest name, its indent and the gap
		for _, e := range list {
			room = min(room, lineWidth-len(e.Name)-4)
		}
		var rows [][]string
		for _, e := range list {
			rows = append(rows, []string{"  " + e.Name, text.WrapSoft(e.Description, room)})
		}
		if rows != nil {
			t.Line("%s", []string{"Scenarios", "Models", "GPUs", "Engines"}[i])
			t.Table("l", nil, rows)
			t.Gap()
		}
	}
	if c.GPUs != nil {
		t.Line("Prices are a cost model's, not quotes; cluster.price_per_hour gives your own.")
	}
	t.Line("moesim show NAME prints any of them.")
	return t.String()
}
