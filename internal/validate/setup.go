package validate

import (
	"cmp"
	"strings"

	"moesim/engine"
	"moesim/internal/layout"
	"moesim/model"
	"moesim/scenarios"
	"moesim/units"
)

// draftTokens is assumed where a row does not say: the middle of the one to three that MTP recipes use.
const draftTokens = 2

// A setup is how a benchmark was run. It has no measured figure in it.
type setup struct {
	model, checkpoint, weights, kv string
	gpu, engine, moeKernel         string
	serve, prefill                 layout.Layout // prefill is zero unless disaggregated

	version, tuning, command string
	load                     load

	// In the engine's own meaning, and 0 for its default.
	batchedTokens, runningRequests int
	memoryFraction                 float64
	admitInterval, drafts          int
	draftMethod                    string
	acceptedTokens                 float64
}

func (s *setup) disaggregated() bool { return s.prefill.TP > 0 }

func (r *row) setup() setup {
	s := setup{
		model: r.text("model"), checkpoint: r.text("checkpoint"), weights: r.word("weight_dtype"), kv: r.word("kv_dtype"),
		gpu: r.word("gpu"), engine: cmp.Or(r.word("engine"), scenarios.DefaultEngine), moeKernel: strings.TrimPrefix(r.word("moe_backend"), "flashinfer_"),
		serve: r.layout(""), load: r.load(), acceptedTokens: r.acceptedTokens(),
		batchedTokens: r.whole("max_batched_tokens"), runningRequests: r.whole("max_running_requests"),
		memoryFraction: r.number("memory_fraction"), admitInterval: r.whole("scheduler_recv_interval"),
	}
	s.version, s.command, s.tuning = r.version(s.engine), r.command(s.engine), r.word("tuning")
	if r.word("mode") == "disaggregated" || r.whole("prefill_workers") > 0 {
		s.prefill = r.layout("prefill_")
	}
	if method := r.word("spec_method"); method != "" && method != "none" {
		s.draftMethod = model.DraftMethodIn(method)
		s.drafts = cmp.Or(r.whole("spec_draft_tokens"), draftTokens)
	}
	if gpus := r.whole("gpus"); gpus > 0 && r.text("tp")+r.text("dp") == "" && !s.disaggregated() {
		s.serve.TP = max(gpus/s.serve.Replicas/s.serve.PP, 1)
	}
	return s
}

func (r *row) layout(prefix string) layout.Layout {
	return layout.Layout{
		Replicas: r.whole(prefix + "workers"), TP: r.whole(prefix + "tp"), DP: r.whole(prefix + "dp"), EP: r.whole(prefix + "ep"), PP: r.whole(prefix + "pp"),
	}.WithDefaults()
}

// settings collects a scenario's settings.
type settings []scenarios.Setting

// set leaves a key alone if the value is zero.
func (s *settings) set(key string, value any) {
	if value != 0 && value != 0.0 && value != "" {
		*s = append(*s, scenarios.Setting{Key: key, Value: value})
	}
}

// scenario returns the benchmark. Its server is the row's command if there is one, and else
// the row's columns, with the tuning of published recipes for what those leave open.
func (s *setup) scenario(origin string) (scenarios.Scenario, error) {
	all := s.load.settings()
	m := s.addModel(&all)
	all.set("cluster.gpu", s.gpu)
	all.set("engine.name", s.engine)
	all.set("engine.version", s.version)
	scenario := scenarios.Scenario{}.WithDegrees(origin, "layout", s.asRun(&all, s.serve, &m))
	if s.disaggregated() {
		scenario = scenario.WithDegrees(origin, "prefill", s.asRun(&all, s.prefill, &m))
	}
	if s.acceptedTokens > 0 && s.drafts > 0 {
		all = append(all, scenarios.Setting{Key: "engine.acceptance", Value: acceptance(s.acceptedTokens, s.drafts)})
	}
	if s.command != "" {
		all.set("engine.tuning", s.tuning)
		return s.launched(scenario.With(origin, all...))
	}
	all.set("engine.tuning", cmp.Or(s.tuning, string(engine.Tuned)))
	s.addEngine(&all, &m)
	return scenario.With(origin, all...), nil
}

// addModel prefers the checkpoint's own preset, whose mix of precisions is known.
func (s *setup) addModel(all *settings) model.Model {
	var headline units.Precision
	_ = headline.UnmarshalText([]byte(s.weights)) // the scenario reports a bad name
	base, _, _ := model.Lookup(s.model)
	if isConfig(s.model) {
		base, _ = model.ReadConfig(s.model) // the scenario reports a bad file
	}
	name, m, matched := s.model, base, false
	candidates := []string{s.checkpoint, s.model, base.Name + "-" + s.weights}
	if isConfig(s.model) { // the file may differ from any preset that shares its name
		candidates = nil
	}
	for _, candidate := range candidates {
		if preset, ok := s.named(candidate); ok && !matched && (s.weights == "" || sameFormat(preset.Weights, headline)) {
			name, m, matched = preset.Name, preset, true
		}
	}
	if isConfig(name) {
		all.set("model.config", name)
	} else {
		all.set("model.name", name)
	}
	if !matched {
		all.set("model.weights", s.weights)
		m.Weights = cmp.Or(headline, m.Weights)
	}
	if s.kv != "auto" {
		all.set("model.kv", s.kv)
	}
	if s.kv == "" && s.disaggregated() && s.command == "" { // published recipes for disaggregation all quantise the cache
		all.set("model.kv", "fp8")
	}
	return m
}

// named returns the model of a name. A precision that is added to the model's name must be a preset's.
func (s *setup) named(name string) (model.Model, bool) {
	if name != s.checkpoint && name != s.model {
		return model.Preset(name)
	}
	m, _, ok := model.Lookup(name)
	return m, ok
}

func isConfig(name string) bool { return strings.HasSuffix(strings.ToLower(name), ".json") }

func sameFormat(a, b units.Precision) bool {
	return cmp.Or(a, units.BF16) == b || a == units.FP8Tensor && b == units.FP8
}

// asRun returns a side's layout as the engine ran it.
func (s *setup) asRun(all *settings, l layout.Layout, m *model.Model) layout.Layout {
	if m.Experts == 0 {
		l.EP = 1
	}
	// Recipes for disaggregation pair attention DP with whole experts. Their ep
	// of 1 records a flag left unset, which an all-to-all overrides.
	if s.disaggregated() && l.DP > 1 && m.Experts > 0 {
		l.EP = l.Ranks()
	}
	// Engines pad a slice of an expert up to FP8's block; a coarser scale has the same size and speed.
	if m.Weights == units.FP8 && m.Experts > 0 && l.Ranks()%l.EP == 0 && m.ExpertWidth/l.Slices()%128 != 0 {
		all.set("model.weights", "fp8-tensor")
	}
	return l
}

// addEngine adds the limits that the row gives.
func (s *setup) addEngine(all *settings, m *model.Model) {
	tokens, running := s.batchedTokens, s.runningRequests
	if s.engine == "sglang" { // its limits are for all DP ranks together
		tokens, running = units.CeilDiv(tokens, s.serve.DP), units.CeilDiv(running, s.serve.DP)
	} else if tokens > 0 { // no more requests run than have a token in the step
		running = min(running, max(tokens/(1+s.drafts), 1))
	}
	all.set("engine.max_batched_tokens", tokens)
	all.set("engine.max_running_requests", running)
	all.set("engine.memory_fraction", s.memoryFraction)
	all.set("engine.admit_interval", s.admitInterval)
	all.set("engine.draft_tokens", s.drafts)
	all.set("engine.draft_method", s.draftMethod)
	if m.Experts > 0 {
		all.set("engine.moe_kernel", s.moeKernel)
	}
}
