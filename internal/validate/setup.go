package validate

import (
	"cmp"
	"math"
	"strings"

	"moesim/engine"
	"moesim/internal/collective"
	"moesim/internal/layout"
	"moesim/model"
	"moesim/scenarios"
	"moesim/topology"
	"moesim/units"
	"moesim/workload"
)

// What is assumed where a row does not say.
const (
	requestsPerClient = 10  // as benchmark scripts commonly send
	draftTokens       = 2   // the middle of the one to three that MTP recipes use
	tunedFraction     = 0.9 // of memory, in disaggregated deployments
)

// A setup is how a benchmark was run. It has no measured figure in it.
type setup struct {
	model, checkpoint, weights, kv string
	gpu, engine, moeKernel         string
	serve, prefill                 layout.Layout // prefill is zero unless disaggregated

	input, output         int
	lengthRatio           float64
	concurrency, requests int

	// In the engine's own meaning, and 0 for its default.
	batchedTokens, runningRequests int
	memoryFraction                 float64
	admitInterval, drafts          int
	draftMethod                    string
}

func (s *setup) disaggregated() bool { return s.prefill.TP > 0 }

func (r *row) setup() setup {
	s := setup{
		model: r.text("model"), checkpoint: r.text("checkpoint"), weights: r.word("weight_dtype"), kv: r.word("kv_dtype"),
		gpu: r.word("gpu"), engine: cmp.Or(r.word("engine"), scenarios.DefaultEngine), moeKernel: strings.TrimPrefix(r.word("moe_backend"), "flashinfer_"),
		serve: r.layout(""), input: r.whole("input_tokens"), output: r.whole("output_tokens"), lengthRatio: cmp.Or(r.number("length_ratio"), 1),
		concurrency: r.whole("concurrency"), requests: r.whole("requests"),
		batchedTokens: r.whole("max_batched_tokens"), runningRequests: r.whole("max_running_requests"),
		memoryFraction: r.number("memory_fraction"), admitInterval: r.whole("scheduler_recv_interval"),
	}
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

// scenario returns the benchmark as a closed loop with no think time. Its
// first requests arrive together, and that burst and the drain are measured.
func (s *setup) scenario(origin string) scenarios.Scenario {
	var all settings
	m := s.addModel(&all)
	gpu, _ := topology.Preset(s.gpu)
	all.set("cluster.gpu", s.gpu)
	scenario := scenarios.Scenario{}.WithDegrees(origin, "layout", s.addLayout(&all, "layout", s.serve, &m, &gpu))
	if s.disaggregated() {
		scenario = scenario.WithDegrees(origin, "prefill", s.addLayout(&all, "prefill", s.prefill, &m, &gpu))
	}
	s.addEngine(&all, &m)
	length := func(most int) workload.Length {
		if least := int(math.Ceil(s.lengthRatio * float64(most))); least != most {
			return workload.Uniform(least, most)
		}
		return workload.Fixed(most)
	}
	all = append(all, scenarios.Setting{Key: "workload.concurrency", Value: s.concurrency}, scenarios.Setting{Key: "measure.steady", Value: false})
	all.set("workload.requests", cmp.Or(s.requests, requestsPerClient*s.concurrency))
	all.set("workload.input_tokens", length(s.input))
	all.set("workload.output_tokens", length(s.output))
	return scenario.With(origin, all...)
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
	if s.kv == "" && s.disaggregated() { // published recipes for disaggregation all quantise the cache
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

// addLayout adds the settings that go with a side's layout, and returns the layout as the engine ran it.
func (s *setup) addLayout(all *settings, table string, l layout.Layout, m *model.Model, gpu *topology.GPU) layout.Layout {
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
	backend := s.backend(l, gpu)
	all.set(table+".all2all", string(backend))
	// An all-to-all needs as many slots on every rank.
	spare := layout.SpareSlots(*m, l.EP, 0)
	if backend == "" || table != "layout" || spare == 0 {
		return l
	}
	all.set("balance.redundant_experts", spare)
	if s.disaggregated() {
		*all = append(*all, scenarios.Setting{Key: "prefill.redundant_experts", Value: layout.SpareSlots(*m, s.prefill.EP, 0)})
	}
	return l
}

// backend returns the all-to-all that the engine picks, or that its recipes do.
func (s *setup) backend(l layout.Layout, gpu *topology.GPU) collective.Backend {
	switch {
	case !l.WholeExperts() || gpu.ScaleUp != topology.Switched:
		return ""
	case l.Ranks() > gpu.Domain():
		return layout.DeepEP
	case l.Ranks() <= gpu.GPUsPerNode: // within a host, gathering is as fast
		return ""
	case s.engine == "trtllm":
		return collective.OneSided
	case s.engine == "sglang":
		return layout.DeepEP
	}
	return ""
}

func (s *setup) addEngine(all *settings, m *model.Model) {
	all.set("engine.name", s.engine)
	profile, _ := engine.Preset(s.engine)
	l := s.serve
	tokens, running := s.batchedTokens, s.runningRequests
	if s.engine == "sglang" { // its limits are for all DP ranks together
		tokens, running = units.CeilDiv(tokens, l.DP), units.CeilDiv(running, l.DP)
	}
	// No rank runs more than its share of the clients, and benchmarks capture CUDA graphs that far.
	share := max(units.CeilDiv(s.concurrency, l.Replicas*l.DP), 1)
	running = min(cmp.Or(running, 2*share), 2*share)
	if tokens > 0 && profile.Order == engine.Mixed {
		running = max(min(running, tokens/(1+s.drafts)), 1)
	}
	all.set("engine.max_batched_tokens", tokens)
	all.set("engine.max_running_requests", running)
	if profile.Graphs == engine.DecodeGraphs {
		all.set("engine.max_graph_tokens", running*(1+s.drafts))
	}
	if !profile.ChunkedPrefill && tokens < s.input {
		all.set("engine.chunked_prefill", true)
	}
	if s.disaggregated() { // a prefill side is given room for whole prompts
		all.set("prefill.max_batched_tokens", max(s.input, 8192)*2)
		all.set("prefill.max_running_requests", 256)
		all.set("prefill.memory_fraction", tunedFraction)
		s.memoryFraction = cmp.Or(s.memoryFraction, tunedFraction)
	}
	all.set("engine.memory_fraction", s.memoryFraction)
	if s.engine == "trtllm" && l.DP > 1 && !s.disaggregated() { // tuned runs turn on its attention-DP balancing
		all.set("engine.dp_prefill_wait", engine.UsualPrefillWait)
	}
	all.set("engine.admit_interval", s.admitInterval)
	all.set("engine.draft_tokens", s.drafts)
	all.set("engine.draft_method", s.draftMethod)
	if m.Experts > 0 {
		all.set("engine.moe_kernel", s.moeKernel)
	}
}
