// Package scenarios turns TOML, flags and presets into a simulation's configuration.
//
// A [Scenario] is an ordered list of settings, each of which remembers where
// it came from. [Scenario.Resolve] lays them over the presets and defaults,
// and gives a [sim.Config] or every problem with its file and line.
package scenarios

import (
	"reflect"
	"sync"

	"moesim/engine"
	"moesim/internal/layout"
	"moesim/internal/schema"
	"moesim/model"
	"moesim/sim"
	"moesim/skew"
	"moesim/topology"
	"moesim/workload"
)

// formatVersion is the version of the scenario format that this package reads and writes.
const formatVersion = 1

// Spec is the schema of a scenario. Each field's tags give its key, its
// choices and its line in the reference.
type Spec struct {
	FormatVersion int          `toml:"format_version" help:"Version of this format; 1 by default"`
	Description   string       `toml:"description" help:"A line about the scenario, for people"`
	Seed          int          `toml:"seed" help:"Seed of every random stream; 1 by default"`
	Fidelity      sim.Fidelity `toml:"fidelity" choices:"pooled,exact" help:"Reuse routed samples, or route every token"`
	Calibration   string       `toml:"calibration" path:"true" help:"A file from moesim calibrate, in place of the shipped coefficients"`

	Model     ModelSpec       `toml:"model" help:"A preset or a config.json, and overrides of any size"`
	Cluster   topology.GPU    `toml:"cluster" help:"A GPU preset, and overrides of any figure"`
	Layout    layout.Layout   `toml:"layout" help:"How the model is spread over GPUs; with [prefill], the decode side"`
	Prefill   PrefillSpec     `toml:"prefill" help:"The prefill side of a disaggregated deployment"`
	Engine    engine.Profile  `toml:"engine" help:"The scheduler and its memory; limits are for one DP rank"`
	Cache     engine.Cache    `toml:"cache" help:"KV cache below the GPU, and what routers know of the caches"`
	Workload  workload.Config `toml:"workload" help:"Arrivals and lengths"`
	Skew      skew.Config     `toml:"skew" help:"Which experts tokens choose"`
	Balance   sim.Balance     `toml:"balance" help:"Where experts live, and what fights skew"`
	SLO       sim.SLO         `toml:"slo" help:"Limits on latency, for goodput and for plan"`
	Measure   sim.Measure     `toml:"measure" help:"What a run covers"`
	Faults    []sim.Fault     `toml:"faults" help:"Slow or failed ranks"`
	Resizes   []sim.Resize    `toml:"resizes" help:"Changes of an elastic expert group's size"`
	Autoscale sim.Autoscale   `toml:"autoscale" help:"Replicas that follow the load or a schedule"`
	Compare   CompareSpec     `toml:"compare" help:"What compare runs when its flags do not say"`
}

// ModelSpec is the [model] table.
type ModelSpec struct {
	Config      string `toml:"config" path:"true" help:"A Hugging Face config.json or its folder, in place of a preset"`
	DraftConfig string `toml:"draft_config" path:"true" help:"The config.json or folder of an EAGLE3, DFlash or DSpark draft, which becomes the usual one"`
	model.Model
}

// PrefillSpec is the [prefill] table. What it does not set is as on the decode side.
type PrefillSpec struct {
	GPU          string  `toml:"gpu" help:"A GPU preset, if not that of [cluster]"`
	PricePerHour float64 `toml:"price_per_hour" help:"As in [cluster], for that preset"`
	layout.Layout
	MaxBatchedTokens   int     `toml:"max_batched_tokens" help:"As in [engine], for this side"`
	MaxRunningRequests int     `toml:"max_running_requests" help:"As in [engine], for this side"`
	MemoryFraction     float64 `toml:"memory_fraction" help:"As in [engine], for this side"`
	MaxGraphTokens     int     `toml:"max_graph_tokens" help:"As in [engine], for this side"`
	RedundantExperts   int     `toml:"redundant_experts" help:"As in [balance], for this side"`
}

// CompareSpec is the [compare] table.
type CompareSpec struct {
	Layouts     []string  `toml:"layouts" help:"The layouts to compare"`
	Concurrency []int     `toml:"concurrency" help:"The closed loops to compare them under"`
	Rate        []float64 `toml:"rate" help:"Or the rates, in requests a second"`
	Seeds       int       `toml:"seeds" help:"How many seeds to repeat each point with; 3 by default"`
}

// Schema returns the keys of a scenario, as the tags of [Spec] give them.
func Schema() *schema.Key { return specSchema() }

var specSchema = sync.OnceValue(schema.Of[Spec])

// isTable reports whether a top-level key is a [table], whose keys are settings of their own.
func isTable(name string) bool {
	k := Schema().Lookup(name)
	return k != nil && k.Name == k.Short() && k.Type.Kind() == reflect.Struct
}
