package launch

import (
	"cmp"
	"math"
	"regexp"
	"strconv"

	"moesim/engine"
	"moesim/internal/collective"
	"moesim/internal/gating"
	"moesim/internal/layout"
	"moesim/model"
	"moesim/sim"
)

// sglangInterval is the steps between SGLang's rebalances, unless it is told otherwise.
const sglangInterval = "1000"

// sglangPrefillTokens is SGLang's token budget when prompts are not chunked.
const sglangPrefillTokens = 16384

// sglangPrefillDelay is the most steps that SGLang's prefill delayer holds a prompt, unless it is told otherwise.
const sglangPrefillDelay = 30

// sglangRenames is the first known version with new names for attention DP and the limit on graphs.
const sglangRenames = "0.5.22"

// The spellings of SGLang's sizes.
const (
	sglangTP          = "tp-size tensor-parallel-size tp"
	sglangDP          = "dp-size data-parallel-size dp"
	sglangAttentionDP = "attn-dp-size attention-data-parallel-size"
	sglangPP          = "pp-size pipeline-parallel-size pp"
	sglangEP          = "ep-size expert-parallel-size ep"
	sglangPCP         = "enable-prefill-cp"
	sglangPCPSize     = "attn-cp-size"
	sglangGraphs      = "cuda-graph-max-bs cuda-graph-max-bs-decode cuda-graph-bs cuda-graph-bs-decode"
)

// In SGLang tp is the whole group, which DP attention divides, and so are the limits.
var sglang = dialect{
	engine:   "sglang",
	launcher: regexp.MustCompile(`^sglang\.launch_server$|^dynamo\.sglang$|(^|/)sglang serve$`),
	port:     30000,
	flags: []flag{
		{names: "context-length", key: "model.max_context"},
		{names: "kv-cache-dtype", key: "model.kv", values: kvFormats},
		{names: "chunked-prefill-size", key: "engine.max_batched_tokens", shared: true},
		{names: "max-running-requests", key: "engine.max_running_requests", shared: true},
		{names: "mem-fraction-static", key: "engine.memory_fraction"},
		{names: "max-total-tokens", key: "engine.max_kv_tokens"},
		{names: "tokenizer-worker-num", key: "engine.front_ends"},
		{names: "page-size", key: "engine.block_tokens"},
		{names: "disable-radix-cache", key: "engine.prefix_caching", values: opposite},
		{names: "disable-overlap-schedule", key: "engine.async_scheduling", values: opposite},
		{names: "enable-mixed-chunk", key: "engine.order", values: map[string]string{"true": "mixed"}},
		{names: "scheduler-recv-interval", key: "engine.admit_interval"},
		{names: "disable-cuda-graph", key: "engine.graphs", values: eager},
		{names: "moe-runner-backend", key: "engine.moe_kernel", values: moeKernels, when: (*server).hasExperts},
		{names: "disable-shared-experts-fusion", key: "engine.fuse_shared_experts", values: map[string]string{"true": "off"}, when: (*server).sharesExperts},
		{names: "load-balance-method", key: "engine.request_router", values: map[string]string{
			"round_robin": "round-robin", "total_requests": "least-loaded", "shortest_queue": "least-loaded", "total_tokens": "least-tokens", "minimum_tokens": "least-tokens",
		}},
		{names: "enable-deepep-moe", key: "layout.all2all", values: map[string]string{"true": "deepep"}, when: (*server).wholeExperts},
		{names: "moe-a2a-backend", key: "layout.all2all", when: (*server).wholeExperts,
			values: map[string]string{"none": "allgather", "deepep": "deepep", "flashinfer": "nvl-one-sided", "mori": "mori", "megamoe": "mega-moe"},
			like:   map[string]string{"mooncake": "deepep-ll", "nixl": "deepep-ll", "pplx": "deepep-ll"}},
		{names: "deepep-mode", key: "layout.all2all", values: map[string]string{"auto": "deepep", "normal": "deepep-ht", "low_latency": "deepep-ll"},
			when: func(s *server) bool { return s.backend() == layout.DeepEP }},
		{names: "sglang-deepep-num-max-dispatch-tokens-per-rank", key: "engine.low_latency_tokens", when: (*server).lowLatency},
		{names: "enable-two-batch-overlap", key: "layout.overlap", values: same, when: (*server).hasAllToAll},
		{names: "enable-single-batch-overlap", key: "layout.single_batch_overlap", values: same,
			when: func(s *server) bool { return s.lowLatency() && s.value("layout.overlap") != "true" }},
		{names: "enable-eplb", key: "balance.eplb", values: periodic, when: (*server).spreadsExperts},
		{names: "eplb-rebalance-num-iterations", key: "balance.interval", when: (*server).rebalances},
		{names: "expert-distribution-recorder-buffer-size", key: "balance.window", when: (*server).rebalances},
		{names: "ep-dispatch-algorithm", key: "balance.dispatch", values: map[string]string{"static": "nearest", "dynamic": "hash", "lp": "lp"}, when: (*server).hasAllToAll},
		{names: "enable-waterfill", key: "balance.waterfill", values: same, when: (*server).hasAllToAll},
		{names: "elastic-ep-backend", key: "balance.elastic", values: map[string]string{"mooncake": "true", "nixl": "true"}, when: (*server).canRegroup},
		{names: "priority-scheduling-preemption-threshold", key: "engine.priority_margin"},
		{names: "disable-priority-preemption", key: "engine.priority_preemption", values: opposite},
		{names: "ep-num-redundant-experts", key: "balance.redundant_experts", when: (*server).spreadsExperts},
	},
	others: []string{
		"model-path model", sglangTP, sglangDP, sglangAttentionDP, sglangPP, sglangEP, sglangGraphs, "dcp-size", "enable-dp-attention", "enable-ep-moe",
		"quantization", "cpu-offload-gb", "max-prefill-tokens", "init-expert-location", "disaggregation-mode", "enable-prefill-delayer",
		"speculative-algorithm", "speculative-num-steps", "speculative-num-draft-tokens", "speculative-eagle-topk", "speculative-draft-model-path",
		"tokenizer-path", sglangPCP, sglangPCPSize, "cp-strategy", "dwdp-size",
		"enable-hierarchical-cache", "hicache-ratio", "hicache-size", "hicache-write-policy", "hicache-storage-backend",
	},
	readLayout: readSGLangLayout,
	readRest:   readSGLangRest,
	write:      writeSGLang,
}

func readSGLangLayout(s *server) {
	group, attention := s.degree(sglangTP), sglangAttentionDP
	s.layout = layout.Layout{PP: s.degree(sglangPP), EP: s.degree(sglangEP), DCP: s.degree("dcp-size")}
	if s.on("enable-dp-attention") && !s.has(sglangAttentionDP) { // the older way to say it
		attention = sglangDP
	} else if replicas := s.degree(sglangDP); replicas > 1 {
		s.layout.Replicas = replicas
	}
	dp := s.degree(attention)
	if group%dp != 0 {
		s.refuse(attention, "with DP attention, dp (%d) must divide tp (%d), which is the whole group", dp, group)
	}
	s.layout.TP, s.layout.DP = group/dp, dp
	// An all-to-all backend spreads the experts over the whole group, whatever ep says.
	if backend := s.find("moe-a2a-backend"); s.on("enable-ep-moe") || s.has("enable-deepep-moe") || backend != nil && backend.value != "none" {
		s.layout.EP = group
	}
	readSGLangDesigns(s)
}

func readSGLangRest(s *server) {
	s.readOffload()
	if s.hasAllToAll() { // dense MLPs and the head are then simulated on each DP rank
		s.take("moe-dense-tp-size")
		s.take("enable-dp-lm-head")
	}
	readSGLangSpeculation(s)
	readSGLangPriorities(s)
	s.readGraphRequests(sglangGraphs)
	if s.hasDP() && s.on("enable-prefill-delayer") {
		s.set("engine.dp_prefill_wait", strconv.Itoa(cmp.Or(s.count("prefill-delayer-max-delay-passes"), sglangPrefillDelay)), "enable-prefill-delayer")
	}
	const chunk = "chunked-prefill-size"
	if o := s.find(chunk); o != nil && o.value == "-1" {
		s.set("engine.chunked_prefill", "false", chunk)
		s.set("engine.max_batched_tokens", strconv.Itoa(cmp.Or(s.count("max-prefill-tokens"), sglangPrefillTokens)), chunk)
	}
	readSGLangSchedule(s)
	readSGLangStart(s)
	s.role = map[string]sim.Role{"prefill": sim.Prefill, "decode": sim.Decode}[s.take("disaggregation-mode")]
	readSGLangCache(s)
}

// readSGLangSchedule gives periodic EPLB SGLang's defaults, which are not a scenario's.
func readSGLangSchedule(s *server) {
	if s.rebalances() && s.value("balance.interval") == "" {
		s.set("balance.interval", sglangInterval, "enable-eplb")
	}
	if s.rebalances() && s.value("balance.window") == "" { // it keeps one interval's counts
		s.set("balance.window", s.value("balance.interval"), "enable-eplb")
	}
	if s.rebalances() && s.take("eplb-rebalance-layers-per-chunk") == "" {
		s.set("balance.blocking", "true", "enable-eplb")
	}
}

// readSGLangStart takes the file that places the experts at the start, which is a map or recorded counts.
func readSGLangStart(s *server) {
	const name = "init-expert-location"
	o := s.find(name)
	if o == nil || o.value == "trivial" || !s.spreadsExperts() {
		return
	}
	if s.model != nil && s.disk.has(o.value) && isExpertMap(o.value, s.model) {
		s.set("balance.map", o.value, name)
		s.unset("balance.redundant_experts") // the map has them
	} else if !s.rebalances() {
		s.set("balance.eplb", "static", name)
		s.notes = append(s.notes, o.spelled+" is taken as balanced for the simulated skew; to use its file, set balance.counts")
	}
}

func isExpertMap(path string, m *model.Model) bool {
	_, err := gating.ReadMap(path, sim.SkewShape(m))
	return err == nil
}

func writeSGLang(w *writer) {
	e, usual := &w.engine, w.engine.Defaults()
	w.line("python3", "-m", "sglang.launch_server", "--model-path", checkpoint(w.model))
	w.line("--tp-size", w.Ranks())
	w.lineIf(w.DP > 1 && e.Before(sglangRenames), "--dp-size", w.DP, "--enable-dp-attention")
	w.lineIf(w.DP > 1 && !e.Before(sglangRenames), "--attn-dp-size", w.DP)
	w.lineIf(w.PP > 1, "--pp-size", w.PP)
	w.lineIf(w.EP > 1, "--ep-size", w.EP)
	w.lineIf(w.DCP > 1, "--dcp-size", w.DCP)
	writeSGLangBackend(w)
	w.lineIf(w.DP > 1 && w.AllToAll != collective.AllGather, "--moe-dense-tp-size", 1, "--enable-dp-lm-head")
	w.lineIf(w.Overlap, "--enable-two-batch-overlap")
	writeSGLangDesigns(w)
	w.exportIf(w.capsTokens(), "SGLANG_DEEPEP_NUM_MAX_DISPATCH_TOKENS_PER_RANK", e.LowLatencyTokens)
	w.lineIf(w.requantized(true), "--quantization", "fp8")
	w.lineIf(needsRemoteCode(w.model), "--trust-remote-code")
	w.lineIf(w.fp8KV(), "--kv-cache-dtype", "fp8_e4m3")
	w.lineIf(w.widensKV(), "--kv-cache-dtype", "bf16")
	w.number("--context-length", w.context)
	if e.ChunkedPrefill {
		w.number("--chunked-prefill-size", e.MaxBatchedTokens*w.DP)
	} else {
		w.line("--chunked-prefill-size", -1)
		w.number("--max-prefill-tokens", e.MaxBatchedTokens)
	}
	w.number("--max-running-requests", e.MaxRunningRequests*w.DP)
	w.number("--mem-fraction-static", w.memoryFraction())
	w.number("--max-total-tokens", e.MaxKVTokens)
	w.number("--tokenizer-worker-num", w.frontEnds())
	method := sglangBalancing[e.RequestRouter]
	w.lineIf((w.DP > 1 || w.config.Prefill != nil) && method != "", "--load-balance-method", method)
	w.lineIf(w.DP > 1 && e.DPPrefillWait > 0, "--enable-prefill-delayer", "--prefill-delayer-max-delay-passes", e.DPPrefillWait)
	w.number("--cpu-offload-gb", math.Ceil(w.Offload.GiB()))
	w.lineIf(e.BlockTokens != usual.BlockTokens, "--page-size", e.BlockTokens)
	w.lineIf(!e.PrefixCaching, "--disable-radix-cache")
	w.lineIf(!w.side.Engine.AsyncScheduling, "--disable-overlap-schedule")
	w.lineIf(e.Order == engine.Mixed, "--enable-mixed-chunk")
	w.number("--scheduler-recv-interval", e.AdmitInterval)
	w.lineIf(e.Graphs == engine.NoGraphs, "--disable-cuda-graph")
	graphs := "--cuda-graph-max-bs-decode"
	if e.Before(sglangRenames) {
		graphs = "--cuda-graph-max-bs"
	}
	w.number(graphs, w.graphRequests())
	w.lineIf(e.FuseSharedExperts == "off", "--disable-shared-experts-fusion")
	writeSGLangSpeculation(w)
	writeSGLangPriorities(w)
	writeSGLangBalance(w)
	writeSGLangCache(w)
	w.lineIf(w.role != sim.Aggregated, "--disaggregation-mode", w.role)
	writeSGLangNodes(w)
}

// sglangBalancing has the ways, beside its usual one, in which SGLang itself spreads requests over DP ranks.
var sglangBalancing = map[engine.Router]string{engine.LeastLoaded: "total_requests", engine.LeastTokens: "total_tokens"}

// flashInferRunners are the MoE kernels that take tokens from FlashInfer's all-to-all.
var flashInferRunners = map[string]string{"cutlass": "flashinfer_cutlass", "trtllm": "flashinfer_trtllm_routed"}

func writeSGLangBackend(w *writer) {
	kernel := w.kernel()
	switch word := w.word("layout.all2all", string(w.AllToAll)); w.AllToAll {
	case collective.AllGather:
	case collective.OneSided:
		kernel = cmp.Or(flashInferRunners[w.engine.MoEKernel], kernel)
		fallthrough
	case collective.MoRI, collective.MegaMoE:
		w.line("--moe-a2a-backend", word)
	case collective.DeepEPV2: // a comment has said that there is none
		w.line("--moe-a2a-backend", "deepep")
	default:
		w.line("--moe-a2a-backend", "deepep", "--deepep-mode", word)
	}
	w.lineIf(kernel != "", "--moe-runner-backend", kernel)
}

func writeSGLangBalance(w *writer) {
	b := &w.side.Balance
	spare := b.RedundantExperts
	if b.Map != "" && w.fit != nil { // it must be told how many slots the map has
		spare = w.fit.Plan.Slots - w.model.Experts
	}
	w.number("--ep-num-redundant-experts", spare)
	algorithm := map[engine.Dispatch]string{engine.Evenly: "dynamic", engine.ByHash: "dynamic", engine.ByLP: "lp"}[b.Dispatch]
	w.lineIf(algorithm != "" && w.AllToAll != collective.AllGather, "--ep-dispatch-algorithm", algorithm)
	w.lineIf(b.Waterfill, "--enable-waterfill")
	w.lineIf(b.Elastic, "--elastic-ep-backend", "mooncake")
	start := cmp.Or(b.Map, b.Counts)
	if b.EPLB == sim.StaticEPLB && start == "" {
		w.comment("Record counts first: start it with --expert-distribution-recorder-mode stat in place of --init-expert-location,")
		w.comment("POST /start_expert_distribution_record, send your traffic, and POST /dump_expert_distribution_record.")
		w.comment("EXPERT_COUNTS is the file that this saves, expert_distribution_recorder_<time>.pt.")
		w.line("--init-expert-location", code(`"$EXPERT_COUNTS"`))
	} else if b.Counts != "" {
		w.comment("SGLang reads the counts only under the key logical_count.")
	}
	w.lineIf(start != "", "--init-expert-location", start)
	if b.EPLB == sim.PeriodicEPLB {
		interval := cmp.Or(b.Interval, sim.DefaultInterval)
		w.line("--enable-eplb", "--eplb-rebalance-num-iterations", interval)
		w.line("--expert-distribution-recorder-buffer-size", min(cmp.Or(b.Window, sim.DefaultWindow), interval))
		w.lineIf(!b.Blocking, "--eplb-rebalance-layers-per-chunk", 1)
	}
}
