package launch

import (
	"cmp"
	"encoding/json"
	"regexp"

	"moesim/engine"
	"moesim/internal/collective"
	"moesim/internal/layout"
	"moesim/sim"
)

const vllmPCP = "prefill-context-parallel-size pcp"

// In vLLM a replica has tp x dp x pp GPUs, EP is a switch, and limits are for one DP rank.
var vllm = dialect{
	engine:   "vllm",
	launcher: regexp.MustCompile(`(^|/)vllm serve$|^dynamo\.vllm$|^vllm\.entrypoints\.(openai\.)?api_server$|(^|/)vllm-openai[\w-]*([:@]\S*)?$`),
	port:     8000,
	flags: []flag{
		{names: "max-model-len", key: "model.max_context"},
		{names: "kv-cache-dtype", key: "model.kv", values: kvFormats},
		{names: "max-num-batched-tokens", key: "engine.max_batched_tokens"},
		{names: "api-server-count", key: "engine.front_ends"},
		{names: "max-num-seqs", key: "engine.max_running_requests"},
		{names: "gpu-memory-utilization", key: "engine.memory_fraction"},
		{names: "kv-cache-memory-bytes", key: "engine.kv_bytes"},
		{names: "performance-mode", key: "engine.double_limits", values: map[string]string{"throughput": "true", "balanced": "false"}},
		{names: "prefill-schedule-interval", key: "engine.admit_interval", when: (*server).hasDP},
		{names: "scheduling-policy", key: "engine.scheduling_policy", values: map[string]string{"fcfs": "fcfs", "priority": "priority"}},
		{names: "long-prefill-token-threshold", key: "engine.long_prefill_tokens"},
		{names: "block-size", key: "engine.block_tokens"},
		{names: "enable-prefix-caching", key: "engine.prefix_caching", values: same},
		{names: "no-enable-prefix-caching", key: "engine.prefix_caching", values: opposite},
		{names: "enable-chunked-prefill", key: "engine.chunked_prefill", values: same},
		{names: "no-enable-chunked-prefill", key: "engine.chunked_prefill", values: opposite},
		{names: "async-scheduling", key: "engine.async_scheduling", values: same},
		{names: "no-async-scheduling", key: "engine.async_scheduling", values: opposite},
		{names: "compilation-config.cudagraph-mode cc.cudagraph-mode o.cudagraph-mode", key: "engine.graphs",
			values: map[string]string{"none": "off", "full_decode_only": "decode", "full_and_piecewise": "mixed"}},
		{names: "enforce-eager", key: "engine.graphs", values: eager},
		{names: "max-cudagraph-capture-size compilation-config.max-cudagraph-capture-size cuda-graph-sizes cudagraph-capture-sizes", key: "engine.max_graph_tokens", when: (*server).capturesGraphs},
		{names: "moe-backend", key: "engine.moe_kernel", values: moeKernels, when: (*server).hasExperts},
		{names: "all2all-backend vllm-all2all-backend", key: "layout.all2all", when: (*server).wholeExperts, values: map[string]string{
			"allgather_reducescatter": "allgather", "deepep_high_throughput": "deepep-ht", "deepep_low_latency": "deepep-ll", "flashinfer_nvlink_one_sided": "nvl-one-sided",
			"deepep_v2": "deepep-v2", "mori_high_throughput": "mori", "mori_low_latency": "mori",
		}, like: map[string]string{
			"nixl_ep": "deepep-ll", "pplx": "deepep-ll", "flashinfer_nvlink_two_sided": "nvl-one-sided", "flashinfer_all2allv": "nvl-one-sided",
		}},
		{names: "moe-backend", key: "layout.all2all", values: map[string]string{"deep_gemm_mega_moe": "mega-moe"}, when: (*server).wholeExperts},
		{names: "vllm-moe-dp-chunk-size", key: "engine.low_latency_tokens", when: (*server).lowLatency},
		{names: "enable-dbo", key: "layout.overlap", values: same, when: (*server).hasAllToAll},
		{names: "dbo-decode-token-threshold", key: "engine.overlap_tokens", when: func(s *server) bool { return s.value("layout.overlap") == "true" }},
		{names: "enable-eplb", key: "balance.eplb", values: periodic, when: (*server).spreadsExperts},
		{names: "eplb-config.num-redundant-experts num-redundant-experts", key: "balance.redundant_experts", when: (*server).balances},
		{names: "enable-elastic-ep", key: "balance.elastic", values: same, when: (*server).canRegroup},
		{names: "eplb-config.step-interval eplb-step-interval", key: "balance.interval", when: (*server).rebalances},
		{names: "eplb-config.window-size eplb-window-size", key: "balance.window", when: (*server).rebalances},
		{names: "eplb-config.use-async", key: "balance.blocking", values: opposite, when: (*server).rebalances},
		{names: "expert-placement-strategy", key: "balance.placement", values: map[string]string{"linear": "linear", "round_robin": "round-robin"},
			when: func(s *server) bool { return s.spreadsExperts() && !s.balances() }},
	},
	others: []string{
		"model", "tensor-parallel-size tp", "data-parallel-size dp", "pipeline-parallel-size pp", "decode-context-parallel-size dcp",
		vllmPCP, "enable-expert-parallel ep", "quantization", "cpu-offload-gb", "speculative-config", "compilation-config", "eplb-config", "kv-transfer-config",
		"kv-offloading-size", "kv-offloading-backend",
	},
	readLayout: readVLLMLayout,
	readRest:   readVLLMRest,
	write:      writeVLLM,
}

func readVLLMLayout(s *server) {
	s.layout = layout.Layout{
		TP: s.degree("tensor-parallel-size tp"), DP: s.degree("data-parallel-size dp"),
		PP: s.degree("pipeline-parallel-size pp"), DCP: s.degree("decode-context-parallel-size dcp"),
	}
	readVLLMPCP(s)
	if s.hasExperts() && s.on("enable-expert-parallel ep") {
		s.layout.EP = s.layout.Ranks()
	}
}

func readVLLMRest(s *server) {
	s.readOffload()
	s.readSpeculation(vllmDraft)
	if s.rebalances() && s.release.Before("0.14") && s.value("balance.blocking") == "" {
		s.set("balance.blocking", "true", "enable-eplb")
	}
	s.role = map[string]sim.Role{"kv_producer": sim.Prefill, "kv_consumer": sim.Decode, "kv_both": eitherSide}[s.take("kv-transfer-config.kv-role")]
	if s.role != "" {
		s.take("kv-transfer-config.kv-connector")
	}
	if s.on("is-prefill-worker") { // under Dynamo
		s.role = sim.Prefill
	}
	s.role = cmp.Or(map[string]sim.Role{"prefill": sim.Prefill, "decode": sim.Decode}[s.take("disaggregation-mode")], s.role)
	readVLLMCache(s)
}

func writeVLLM(w *writer) {
	e, usual := &w.engine, w.engine.Defaults()
	w.line("vllm", "serve", checkpoint(w.model))
	w.line("--tensor-parallel-size", w.TP/max(w.PCP, 1))
	w.lineIf(w.PCP > 1, "--prefill-context-parallel-size", w.PCP)
	w.lineIf(w.DP > 1, "--data-parallel-size", w.DP)
	w.lineIf(w.PP > 1, "--pipeline-parallel-size", w.PP)
	w.lineIf(w.DCP > 1, "--decode-context-parallel-size", w.DCP)
	w.lineIf(w.EP > 1, "--enable-expert-parallel")
	writeVLLMBackend(w)
	w.lineIf(w.Overlap, "--enable-dbo")
	w.lineIf(w.Overlap && e.OverlapTokens != usual.OverlapTokens, "--dbo-decode-token-threshold", e.OverlapTokens)
	w.exportIf(w.capsTokens() && e.Before("0.31"), "VLLM_MOE_DP_CHUNK_SIZE", e.LowLatencyTokens)
	w.lineIf(w.requantized(true), "--quantization", "fp8")
	w.lineIf(needsRemoteCode(w.model), "--trust-remote-code")
	w.lineIf(w.fp8KV(), "--kv-cache-dtype", "fp8")
	w.lineIf(w.widensKV(), "--kv-cache-dtype", "bfloat16")
	w.number("--max-model-len", w.context)
	w.number("--max-num-batched-tokens", e.MaxBatchedTokens)
	w.number("--max-num-seqs", e.MaxRunningRequests)
	w.number("--gpu-memory-utilization", w.memoryFraction())
	w.lineIf(e.KVBytes > 0, "--kv-cache-memory-bytes", int(e.KVBytes))
	w.lineIf(w.DP > 1 && e.AdmitInterval > 0 && !e.Before("0.19"), "--prefill-schedule-interval", e.AdmitInterval)
	w.lineIf(e.SchedulingPolicy == engine.ByPriority, "--scheduling-policy", e.SchedulingPolicy)
	w.number("--long-prefill-token-threshold", e.LongPrefillTokens)
	w.number("--cpu-offload-gb", w.Offload.GiB())
	w.lineIf(e.BlockTokens != usual.BlockTokens, "--block-size", e.BlockTokens)
	w.lineIf(!e.PrefixCaching, "--no-enable-prefix-caching")
	w.lineIf(!e.ChunkedPrefill, "--no-enable-chunked-prefill")
	w.lineIf(!e.AsyncScheduling && usual.AsyncScheduling, "--no-async-scheduling")
	w.lineIf(e.AsyncScheduling && !usual.AsyncScheduling, "--async-scheduling")
	w.lineIf(e.Graphs == engine.NoGraphs, "--enforce-eager")
	w.lineIf(e.Graphs == engine.DecodeGraphs, "--compilation-config", `{"cudagraph_mode":"FULL_DECODE_ONLY"}`)
	writeVLLMGraphLimit(w)
	w.lineIf(w.kernel() != "" && !e.Before("0.19") && w.AllToAll != collective.MegaMoE, "--moe-backend", w.kernel())
	writeVLLMSpeculation(w)
	writeVLLMBalance(w)
	writeVLLMConnectors(w)
	writeVLLMNodes(w)
}

// writeVLLMGraphLimit names the limit if it was given, or if drafts raise it, which vLLM does not do by itself.
func writeVLLMGraphLimit(w *writer) {
	name := "--max-cudagraph-capture-size"
	if w.engine.Before("0.14") {
		name = "--cuda-graph-sizes"
	}
	if w.side.Engine.MaxGraphTokens > 0 || w.engine.DraftTokens > 0 {
		w.number(name, w.engine.MaxGraphTokens)
	}
}

// writeVLLMBackend names the backend. vLLM keeps one of a library's two modes, so only a decode side has the low-latency one.
func writeVLLMBackend(w *writer) {
	mode := "high_throughput"
	if w.role == sim.Decode {
		mode = "low_latency"
	}
	name := func(backend string) {
		w.exportIf(w.engine.Before("0.14"), "VLLM_ALL2ALL_BACKEND", backend)
		w.lineIf(!w.engine.Before("0.14"), "--all2all-backend", backend)
	}
	switch word := w.word("layout.all2all", string(w.AllToAll)); w.AllToAll {
	case collective.AllGather:
	case collective.MegaMoE:
		w.line("--moe-backend", word)
	case layout.DeepEP, collective.MoRI:
		name(string(w.AllToAll) + "_" + mode)
	default:
		name(word)
	}
}

func writeVLLMBalance(w *writer) {
	b := &w.side.Balance
	w.lineIf(b.Placement == "round-robin", "--expert-placement-strategy", "round_robin")
	if b.EPLB != sim.StaticEPLB && b.EPLB != sim.PeriodicEPLB {
		return
	}
	async := new(!b.Blocking)
	if w.engine.Before("0.14") { // it has no such key, and always stalls
		async = nil
	}
	config, _ := json.Marshal(struct { // numbers cannot fail
		Redundant int   `json:"num_redundant_experts"`
		Interval  int   `json:"step_interval,omitempty"`
		Window    int   `json:"window_size,omitempty"`
		Async     *bool `json:"use_async,omitempty"`
	}{b.RedundantExperts, b.Interval, b.Window, async})
	w.lineIf(b.Elastic, "--enable-elastic-ep")
	w.line("--enable-eplb")
	w.line("--eplb-config", string(config))
}
