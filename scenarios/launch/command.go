package launch

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"moesim/engine"
	"moesim/internal/layout"
	"moesim/model"
	"moesim/sim"
	"moesim/units"
)

// contextShare is how much of the estimated KV cache one request may ask for. vLLM refuses to start
// unless its cache holds the whole context, and the estimate errs by a few percent.
const contextShare = 0.9

// Command returns the shell text that starts a configuration on its engine, in that engine's version:
// a command for each side and kind of node, with its environment, and then the router's if one is needed.
// Comments say where each runs, which variables it needs, and what the engine does not allow.
// The text has no final newline.
func Command(c *sim.Config) string {
	var parts []string
	servers := asServers(c)
	for role, side := range c.Sides() {
		parts = slices.Insert(parts, 0, sideCommand(c, servers, side, role)) // in the order that a request passes them
	}
	if needsRouter(servers) {
		parts = append(parts, routerCommand(servers))
	}
	return strings.Join(parts, "\n\n")
}

// A writer builds one side's command.
type writer struct {
	shell
	layout.Layout
	dialect *dialect
	config  *sim.Config
	model   *model.Model
	side    *sim.Side
	role    sim.Role
	engine  engine.Profile // with the limits that are simulated
	fit     *sim.Fitting   // nil if the layout is illegal
	context int

	// followers, if set, is the command of a replica's other nodes, where that is not the first node's.
	followers *shell
}

func dialectOf(c *sim.Config) *dialect {
	return dialects[max(0, slices.IndexFunc(dialects, func(d *dialect) bool { return d.engine == c.Serve.Engine.Name }))]
}

// sideCommand starts one of c's sides. servers is c [asServers].
func sideCommand(c, servers *sim.Config, side *sim.Side, role sim.Role) string {
	server := &servers.Serve
	if side == c.Prefill {
		server = servers.Prefill
	}
	w := &writer{
		Layout: server.Layout.WithDefaults(), dialect: dialectOf(c), config: servers,
		model: &c.Model, side: server, role: role, engine: side.Engine, context: c.Model.MaxContext,
	}
	w.fit, _ = side.FitLaunched(&c.Model, role) // running the configuration reports why not
	if w.fit != nil {
		w.engine, w.context = w.fit.Profile, longestContext(c)
	}
	head, replicas := "", "replica"
	if role != sim.Aggregated {
		head = string(role) + ": "
	}
	if w.Replicas > 1 {
		replicas += "s"
	}
	w.comment("%s%d %s of %d x %s, for %s %s.",
		head, w.Replicas, replicas, w.ReplicaGPUs(), side.GPU.Name, w.dialect.engine, w.engine.Defaults().Version)
	for _, refusal := range side.Refusals(&c.Model, role) {
		w.comment("%s.", refusal)
	}
	w.describeFFN(side.Layout)
	w.dialect.write(w)
	if w.followers != nil {
		return w.shell.String() + "\n" + w.followers.String()
	}
	return w.shell.String()
}

// longestContext returns the model's context, or less if some side's cache cannot be trusted to hold it.
func longestContext(c *sim.Config) int {
	context := c.Model.MaxContext
	needed, _ := c.Longest() // 0 if the workload cannot be read
	for role, side := range c.Sides() {
		f, err := side.FitLaunched(&c.Model, role)
		if err != nil {
			continue
		}
		held := f.KVTokens(max(c.Model.MaxContext, 1))
		context = min(context, cmp.Or(max(int(contextShare*float64(held)), min(needed, held)), context))
	}
	return context
}

// needsRemoteCode reports whether a model's checkpoints name code of their own, as Kimi's and MiniMax's do.
func needsRemoteCode(m *model.Model) bool {
	name := strings.ToLower(m.Name)
	return strings.Contains(name, "kimi") || strings.Contains(name, "minimax")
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

// widensKV reports whether the cache has 16 bits although the checkpoint asks for 8.
func (w *writer) widensKV() bool {
	preset, _, known := model.Lookup(w.model.Name)
	return known && preset.KV.Bits() == 8 && w.model.KV.Bits() == 16
}

// memoryFraction returns 0 where the engine should choose. A default that follows from a formula is written out,
// since the engine's own formula changes between releases.
func (w *writer) memoryFraction() float64 {
	const places = 1e3
	switch {
	case w.engine.Reserve > 0:
		return 0
	case w.engine.MemoryFraction == 0 && w.fit != nil:
		return max(math.Round(places*float64(w.fit.Budget.Usable)/float64(w.side.GPU.HBM))/places, 0)
	}
	return w.engine.MemoryFraction
}

// frontEnds returns how many to ask an engine for that has one by default, or 0.
func (w *writer) frontEnds() int {
	if w.side.Engine.FrontEnds == 0 && (w.role == sim.Decode || w.engine.FrontEnds == 1) {
		return 0
	}
	return w.engine.FrontEnds
}

// graphRequests returns the most requests in a captured batch, or 0 without graphs.
func (w *writer) graphRequests() int { return w.engine.MaxGraphTokens / (1 + w.engine.DraftTokens) }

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

// kernel returns the engine's word for the MoE kernel that was asked for, or "" if the engine chooses.
func (w *writer) kernel() string { return w.word("engine.moe_kernel", w.side.Engine.MoEKernel) }
