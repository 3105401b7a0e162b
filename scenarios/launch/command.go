package launch

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"moesim/engine"
	"moesim/internal/layout"
	"moesim/model"
	"moesim/sim"
	"moesim/units"
)

// Command returns the shell text that starts a configuration on its engine,
// with a command for each side. Comments give the replicas and nodes, and say
// what the engine does not allow. The text has no final newline.
func Command(c *sim.Config) string {
	var sides []string
	for role, side := range c.Sides() {
		sides = slices.Insert(sides, 0, sideCommand(c, side, role)) // in the order that a request passes them
	}
	text := strings.Join(sides, "\n\n")
	if len(sides) > 1 {
		text += "\n# Put the engine's prefill/decode proxy in front of the two sides."
	}
	return text
}

// A writer builds one side's command.
type writer struct {
	shell
	layout.Layout
	dialect *dialect
	model   *model.Model
	side    *sim.Side
	role    sim.Role
	engine  engine.Profile // with the limits that are simulated
	context int
	nodes   int
}

func dialectOf(c *sim.Config) *dialect {
	return dialects[max(0, slices.IndexFunc(dialects, func(d *dialect) bool { return d.engine == c.Serve.Engine.Name }))]
}

func sideCommand(c *sim.Config, side *sim.Side, role sim.Role) string {
	w := &writer{
		Layout: side.Layout.WithDefaults(), dialect: dialectOf(c),
		model: &c.Model, side: side, role: role, engine: side.Engine, context: c.Model.MaxContext,
	}
	if f, err := side.Fit(&c.Model); err == nil {
		w.engine = f.Profile
		// Engines refuse to start unless the longest request fits.
		w.context = min(w.context, cmp.Or(f.KVTokens(max(w.context, 1)), w.context))
	}
	w.nodes = (w.ReplicaGPUs()-1)/max(side.GPU.GPUsPerNode, 1) + 1
	head := ""
	if role != sim.Aggregated {
		head = string(role) + ": "
	}
	if w.Replicas > 1 {
		w.comment("%s%d replicas of %d x %s: start one on each, behind a load balancer.", head, w.Replicas, w.ReplicaGPUs(), side.GPU.Name)
	} else {
		w.comment("%s1 replica of %d x %s.", head, w.ReplicaGPUs(), side.GPU.Name)
	}
	for _, refusal := range side.Refusals(&c.Model, role) {
		w.comment("%s.", refusal)
	}
	w.dialect.write(w)
	return w.shell.String()
}

// checkpoint returns a model's Hugging Face name, or else the name that it was given.
func checkpoint(m *model.Model) string {
	if len(m.Aliases) > 0 {
		return notAFlag(m.Aliases[0])
	}
	return notAFlag(m.Name)
}

// notAFlag keeps a path from being read as an option.
func notAFlag(path string) string {
	if strings.HasPrefix(path, "-") {
		return "./" + path
	}
	return path
}

// requantized reports whether the weights are served in another format than
// the checkpoint's, and the engine can convert them as it loads, if it converts at all.
func (w *writer) requantized(converts bool) bool {
	preset, _, known := model.Lookup(w.model.Name)
	if !known || preset.Weights == w.model.Weights {
		return false
	}
	if converts && preset.Weights.Bits() == 16 && w.model.Weights == units.FP8 {
		return true
	}
	w.comment("Name a checkpoint of this model with %s weights in place of the one below.", w.model.Weights)
	return false
}

// capsTokens reports whether low-latency DeepEP runs with another cap than the engine's usual one.
func (w *writer) capsTokens() bool {
	return isLowLatency(w.AllToAll) && w.engine.LowLatencyTokens != w.engine.Defaults().LowLatencyTokens
}

func (w *writer) fp8KV() bool { return w.model.KV.Bits() == 8 }

// memoryFraction returns 0 where the engine should choose.
func (w *writer) memoryFraction() float64 {
	if w.engine.Reserve > 0 {
		return 0
	}
	return w.engine.MemoryFraction
}

// word returns the engine's word for a key's value, or "". Later flags refine earlier ones.
func (w *writer) word(key, value string) string {
	for _, f := range slices.Backward(w.dialect.flags) {
		for _, word := range slices.Sorted(maps.Keys(f.values)) {
			if f.key == key && f.values[word] == value {
				return word
			}
		}
	}
	return ""
}

func (w *writer) kernel() string { return w.word("engine.moe_kernel", w.engine.MoEKernel) }
