package launch

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"moesim/engine"
	"moesim/internal/layout"
	"moesim/sim"
)

// In TensorRT-LLM tp is the whole group, and attention DP makes each of its GPUs
// a DP rank. Limits are for one DP rank, and most settings are in a YAML file.
var trtllm = dialect{
	engine:   "trtllm",
	launcher: regexp.MustCompile(`(^|/)trtllm-serve( serve)?$|^tensorrt_llm\.commands\.serve( serve)?$`),
	port:     8000,
	flags: []flag{
		{names: "max-seq-len", key: "model.max_context"},
		{names: "kv-cache-dtype kv-cache-config.dtype", key: "model.kv", values: kvFormats},
		{names: "max-num-tokens", key: "engine.max_batched_tokens"},
		{names: "num-serve-frontends", key: "engine.front_ends"},
		{names: "max-batch-size", key: "engine.max_running_requests"},
		{names: "free-gpu-memory-fraction kv-cache-free-gpu-memory-fraction kv-cache-config.free-gpu-memory-fraction", key: "engine.memory_fraction"},
		{names: "kv-cache-config.tokens-per-block", key: "engine.block_tokens"},
		{names: "kv-cache-config.enable-block-reuse", key: "engine.prefix_caching", values: same},
		{names: "enable-chunked-prefill", key: "engine.chunked_prefill", values: same},
		{names: "disable-overlap-scheduler", key: "engine.async_scheduling", values: opposite},
		{names: "scheduler-config.capacity-scheduler-policy", key: "engine.admission", values: map[string]string{"guaranteed_no_evict": "full", "max_utilization": "prompt"}},
		{names: "cuda-graph-config", key: "engine.graphs", values: map[string]string{"null": "off", "~": "off"}},
		{names: "moe-config.backend", key: "engine.moe_kernel", when: (*server).hasExperts,
			values: map[string]string{"cutlass": "cutlass", "trtllm": "trtllm", "deepgemm": "deepgemm", "triton": "triton"}},
		{names: "trtllm-force-comm-method", key: "layout.all2all", when: (*server).wholeExperts, values: map[string]string{
			"allgather": "allgather", "nvlink_one_sided": "nvl-one-sided", "deepep": "deepep-ht", "deepeplowlatency": "deepep-ll",
		}, like: map[string]string{"nvlink_two_sided": "nvl-one-sided"}},
	},
	readLayout: readTRTLLMLayout,
	readRest:   readTRTLLMRest,
	write:      writeTRTLLM,
}

func readTRTLLMLayout(s *server) {
	s.layout = layout.Layout{
		TP: s.degree("tp-size tensor-parallel-size"), PP: s.degree("pp-size pipeline-parallel-size"),
		EP: s.degree("ep-size moe-expert-parallel-size"),
	}
	if s.on("enable-attention-dp") {
		s.layout.TP, s.layout.DP = 1, s.layout.TP
	}
	readTRTLLMDWDP(s)
}

func readTRTLLMRest(s *server) {
	s.readSpeculation(trtllmDraft)
	s.take("cuda-graph-config.enable-padding") // padding is simulated either way
	s.readGraphRequests("cuda-graph-config.max-batch-size cuda-graph-config.batch-sizes")
	if s.layout.DP > 1 && s.on("attention-dp-config.enable-balance") {
		const timeout = "attention-dp-config.timeout-iters"
		s.set("engine.dp_prefill_wait", strconv.Itoa(cmp.Or(s.count(timeout), engine.UsualPrefillWait)), timeout)
	}
	const slots, updates = "moe-config.load-balancer.num-slots", "moe-config.load-balancer.layer-updates-per-iter"
	if s.has(slots) && s.spreadsExperts() && s.model != nil {
		s.set("balance.redundant_experts", strconv.Itoa(s.count(slots)-s.model.Experts), slots)
		s.set("balance.eplb", "static", slots)
		if s.count(updates) > 0 {
			s.set("balance.eplb", "periodic", updates)
		}
	}
	if s.take("cache-transceiver-config.backend") != "" {
		s.role = eitherSide
	}
	s.role = cmp.Or(map[string]sim.Role{"context": sim.Prefill, "generation": sim.Decode}[strings.ToLower(s.take("server-role"))], s.role)
	readTRTLLMCache(s)
}

func writeTRTLLM(w *writer) {
	w.requantized(false)
	w.commentOnTiers(engine.Cache{Connector: "trtllm"})
	method := w.word("layout.all2all", string(w.AllToAll))
	w.exportIf(w.WholeExperts() && method != "", "TRTLLM_FORCE_COMM_METHOD", strings.ToUpper(method))
	writeTRTLLMNodes(w)
	w.line("trtllm-serve", checkpoint(w.model))
	w.line("--tp_size", w.Ranks())
	w.lineIf(w.PP > 1, "--pp_size", w.PP)
	w.lineIf(w.EP > 1, "--ep_size", w.EP)
	w.number("--max_seq_len", w.context)
	w.number("--max_num_tokens", w.engine.MaxBatchedTokens)
	w.number("--max_batch_size", w.engine.MaxRunningRequests)
	w.number("--num_serve_frontends", w.frontEnds())
	w.lineIf(needsRemoteCode(w.model), "--trust_remote_code")
	w.lineIf(w.role != sim.Aggregated, "--server_role", map[sim.Role]string{sim.Prefill: "context", sim.Decode: "generation"}[w.role])
	file := "trtllm-serve.yaml"
	if w.role != sim.Aggregated {
		file = "trtllm-" + string(w.role) + ".yaml"
	}
	text, _ := yaml.Marshal(trtllmOptions(w)) // maps of numbers and words cannot fail
	w.before = append(w.before, "cat > "+file+" <<'EOF'\n"+string(text)+"EOF")
	w.line("--extra_llm_api_options", file)
	w.listen()
}

// trtllmOptions returns the YAML file's tree. No text of the user's is in it.
func trtllmOptions(w *writer) map[string]any {
	e, b, usual := &w.engine, &w.side.Balance, w.engine.Defaults()
	tree := map[string]any{}
	set := func(wanted bool, path string, value any) {
		if !wanted {
			return
		}
		table, names := tree, strings.Split(path, ".")
		for _, name := range names[:len(names)-1] {
			if table[name] == nil {
				table[name] = map[string]any{}
			}
			table = table[name].(map[string]any)
		}
		table[names[len(names)-1]] = value
	}
	fraction, graphs := w.memoryFraction(), e.Graphs != engine.NoGraphs
	set(w.DP > 1, "enable_attention_dp", true)
	dwdp := trtllmDWDP(w)
	set(dwdp != nil, "dwdp_config", dwdp)
	set(e.DPPrefillWait > 0, "attention_dp_config.enable_balance", true)
	set(e.DPPrefillWait > 0, "attention_dp_config.timeout_iters", e.DPPrefillWait)
	set(e.ChunkedPrefill, "enable_chunked_prefill", true)
	set(!e.AsyncScheduling, "disable_overlap_scheduler", true)
	set(e.Admission != engine.AdmitFull, "scheduler_config.capacity_scheduler_policy", "MAX_UTILIZATION")
	set(fraction > 0, "kv_cache_config.free_gpu_memory_fraction", fraction)
	set(w.fp8KV(), "kv_cache_config.dtype", "fp8")
	set(e.BlockTokens != usual.BlockTokens, "kv_cache_config.tokens_per_block", e.BlockTokens)
	set(!e.PrefixCaching, "kv_cache_config.enable_block_reuse", false)
	tiers, _ := w.tiers()
	set(tiers.Host > 0, "kv_cache_config.host_cache_size", int64(tiers.Host))
	set(!graphs, "cuda_graph_config", nil)
	set(graphs, "cuda_graph_config.enable_padding", true)
	set(graphs, "cuda_graph_config.max_batch_size", w.graphRequests())
	set(w.kernel() != "", "moe_config.backend", strings.ToUpper(w.kernel()))
	set(e.DraftTokens > 0, "speculative_config", trtllmSpeculation(w))
	set(b.EPLB == sim.StaticEPLB || b.EPLB == sim.PeriodicEPLB, "moe_config.load_balancer.num_slots", w.model.Experts+b.RedundantExperts)
	set(b.EPLB == sim.PeriodicEPLB, "moe_config.load_balancer.layer_updates_per_iter", 1)
	set(w.role != sim.Aggregated, "cache_transceiver_config.backend", "DEFAULT")
	return tree
}
