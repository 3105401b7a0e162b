package plan

import (
	"slices"

	"moesim/engine"
	"moesim/model"
	"moesim/scenarios"
	"moesim/units"
)

// An Option is a choice that is searched only on request, because it changes
// the software or the model's output, or has never been measured.
type Option string

// The options.
const (
	Engines Option = "engines" // every engine that is known
	Designs Option = "designs" // attention-FFN disaggregation, DWDP, prefill context parallelism, single-batch overlap and mega-MoE
	FP8KV   Option = "fp8-kv"  // an FP8 KV cache
	FP4     Option = "fp4"     // the model's FP4 checkpoint, on GPUs that multiply in FP4
)

// Options returns them all.
func Options() []Option { return []Option{Engines, Designs, FP8KV, FP4} }

func (r *Request) searches(o Option) bool { return slices.Contains(r.Options, o) }

// changes returns the settings that an option tries in a scenario, each in a search of its own.
func (o Option) changes(r *scenarios.Resolved) (changes []scenarios.Setting) {
	c := &r.Config
	switch {
	case o == Engines && !r.Scenario.Has("engine.version"):
		for _, name := range engine.Presets() {
			if name != c.Serve.Engine.Name {
				changes = append(changes, scenarios.Setting{Key: "engine.name", Value: name})
			}
		}
	case o == FP8KV && c.Model.KV.Bits() > units.FP8.Bits() && !r.Scenario.Has("model.kv"):
		changes = append(changes, scenarios.Setting{Key: "model.kv", Value: string(units.FP8)})
	case o == FP4 && c.Serve.GPU.FP4 > 0 && c.Model.Weights.Bits() > units.NVFP4.Bits() && !r.Scenario.Has("model.weights"):
		changes = append(changes, fp4Checkpoint(r))
	}
	return changes
}

// fp4Checkpoint names the model's published FP4 checkpoint, or else asks for its weights in that format.
func fp4Checkpoint(r *scenarios.Resolved) scenarios.Setting {
	format := units.NVFP4
	if r.Config.Serve.GPU.AMD() {
		format = units.MXFP4
	}
	published, known := model.Preset(r.Config.Model.Name + "-" + string(format))
	if known && !r.Scenario.Has("model.config") {
		return scenarios.Setting{Key: "model.name", Value: published.Name}
	}
	return scenarios.Setting{Key: "model.weights", Value: string(format)}
}
