package scenarios_test

import (
	"fmt"
	"strings"
)

// small is a deployment that runs in a millisecond or two. Every case builds on it.
const small = "model.name=qwen3-30b-a3b model.layers=4 layout=dp4+ep workload.requests=32 workload.concurrency=12 workload.input_tokens=200..900 workload.output_tokens=8..24"

// Changes to small under which further keys act.
const (
	latent     = "model.name=deepseek-v3 model.layers=5 layout=dp4+ep"
	sparse     = "model.name=deepseek-v3.2 model.layers=5 workload.input_tokens=4096"
	windowed   = "model.name=gpt-oss-20b model.layers=4"
	linear     = "model.name=qwen3-next-80b-a3b model.layers=4"
	compressed = "model.name=deepseek-v4-flash model.layers=4 workload.input_tokens=4096"
	kimiDelta  = "model.name=kimi-k3 model.layers=4"
	counted    = "-model.name -model.layers model.name=toy model.shared_params=1e9 model.expert_params=1e9 model.experts=8 model.top_k=2 model.hidden=1024"
	twoNodes   = "layout=dp16+ep"
	split      = "prefill=dp2+ep"
	open       = "workload.rate=2000"
	traced     = "workload.trace=trace.csv"
	prefixed   = "workload.prefix_tokens=192"
	sessions   = "workload.sessions=agentic-coding -workload.input_tokens -workload.output_tokens workload.sessions.turns=4 " +
		"workload.sessions.first_input_tokens=900 workload.sessions.system_tokens=256 workload.sessions.new_tokens=99 workload.sessions.output_tokens=20"
	twoClasses = "workload.classes.0.name=a workload.classes.1.name=b"
	classes    = twoClasses + " workload.classes.1.input_tokens=300"
	scheduled  = open + " workload.schedule.0.at=5ms workload.schedule.0.rate=100"
	static     = "balance.eplb=static"
	periodic   = "balance.eplb=periodic balance.interval=20 balance.window=10"
	slowed     = "faults.0.rank=1 faults.0.slowdown=3"
	crowded    = "engine.kv_tokens=2048"
	ranked     = twoClasses + " workload.classes.1.priority=20 engine.max_running_requests=1"
	scaled     = open + " autoscale.max_replicas=4 autoscale.startup=2ms autoscale.interval=2ms autoscale.target=800"
	timetabled = "autoscale.startup=1ms autoscale.schedule.0.at=5ms autoscale.schedule.0.replicas=2"
	evicting   = crowded + " workload.requests=120 workload.concurrency=4 workload.input_tokens=900 workload.prefix_tokens=800 workload.prefixes=16"
	offloaded  = evicting + " cache.host=1GiB"
	kvAware    = evicting + " engine.request_router=kv-aware"
	elastic    = static + " balance.redundant_experts=64 balance.elastic=true"
	resized    = elastic + " resizes.0.at=20ms resizes.0.dp=3 workload.requests=64"
	lowLag     = "layout.all2all=deepep-ll"
)

// A keyCase has a value that changes the result when it is added to small and when.
type keyCase struct{ key, value, when string }

// descriptive keys are for people and for the record.
var descriptive = []string{
	"format_version", "description", "model.aliases", "model.source", "model.checked", "model.unverified",
	"cluster.source", "cluster.checked", "cluster.unverified", "engine.source",
	"compare.layouts", "compare.concurrency", "compare.rate", "compare.seeds", // these are the compare command's flags
}

func keyCases() []keyCase {
	cases := []keyCase{
		{"seed", "2", ""}, {"fidelity", "exact", "workload.input_tokens=16"}, {"calibration", "calibration.toml", ""},

		{"cluster.announced", "true", ""}, {"model.draft_config", "draft.json", "engine.draft_tokens=2"},
		{"model.config", "config.json", ""}, {"model.name", "mixtral-8x7b", ""}, {"model.layers", "6", ""}, {"model.hidden", "3072", ""},
		{"model.vocab", "32000", ""}, {"model.max_context", "600", ""}, {"model.tied_embeddings", "true", ""},
		{"model.draft_layers", "1", "engine.draft_tokens=1"}, {"model.heads", "64", ""}, {"model.kv_heads", "2", ""},
		{"model.head_dim", "64", ""}, {"model.joint_qk_norm", "true", "layout=tp2"}, {"model.gated_attention", "true", ""},
		{"model.query_rank", "512", latent}, {"model.kv_rank", "256", latent}, {"model.rope_dim", "32", latent}, {"model.value_dim", "64", latent},
		{"model.index_heads", "32", sparse}, {"model.index_dim", "64", sparse}, {"model.index_top_k", "512", sparse},
		{"model.window", "64", windowed}, {"model.chunked", "true", windowed}, {"model.full_attention_every", "4", windowed},
		{"model.linear_key_heads", "8", linear}, {"model.linear_value_heads", "16", linear}, {"model.linear_key_dim", "64", linear},
		{"model.linear_value_dim", "64", linear}, {"model.linear_conv", "8", linear},
		{"model.dense_width", "4096", latent}, {"model.dense_layers", "1", latent}, {"model.moe_every", "2", latent},
		{"model.experts", "64", ""}, {"model.top_k", "4", ""}, {"model.expert_width", "1024", ""}, {"model.shared_experts", "2", latent},
		{"model.shared_width", "1024", latent}, {"model.gate", "sigmoid-bias", "skew.routing=scores workload.input_tokens=16"},
		{"model.expert_groups", "16", latent + " " + twoNodes + " " + static}, {"model.groups_per_token", "1", latent + " " + twoNodes + " layout.all2all=deepep-ht"},
		{"model.weights", "int4", ""}, {"model.attention_weights", "int4", ""}, {"model.output_weights", "int4", ""}, {"model.linear_weights", "fp8", linear},
		{"model.shared_weights", "int4", latent}, {"model.dense_weights", "int4", latent}, {"model.kv", "fp8", ""},
		{"model.pattern", "full+moe,moe", ""}, {"model.head_weights", "fp8", ""},
		{"model.residual_streams", "4", ""}, {"model.residual_every", "2", ""}, {"model.head_gate", "true", ""}, {"model.keys_as_values", "true", ""},
		{"model.output_groups", "4", compressed}, {"model.output_rank", "512", compressed},
		{"model.sparse_compression", "8", compressed}, {"model.heavy_compression", "16", compressed},
		{"model.window_heads", "32", windowed}, {"model.window_kv_heads", "4", windowed}, {"model.window_head_dim", "128", windowed},
		{"model.linear_kind", "mamba2", linear}, {"model.linear_gate_rank", "128", kimiDelta}, {"model.bf16_state", "true", linear},
		{"model.ungated_mlp", "true", ""}, {"model.expert_latent", "512", ""}, {"model.zero_experts", "64", ""}, {"model.hash_layers", "2", ""},
		{"model.shared_params", "2e9", counted}, {"model.expert_params", "2e9", counted}, {"model.skew_sigma", "0.1", ""}, {"model.skew_cluster", "0.9", ""},

		{"cluster.gpu", "b200", ""}, {"cluster.generation", "ampere", ""}, {"cluster.hbm", "60GiB", ""}, {"cluster.hbm_bandwidth", "1TB/s", ""},
		{"cluster.bf16_flops", "100TFLOP/s", ""}, {"cluster.fp8_flops", "100TFLOP/s", latent}, {"cluster.fp4_flops", "100TFLOP/s", "cluster.gpu=b200 model.weights=nvfp4"},
		{"cluster.sms", "40", ""}, {"cluster.scale_up_bandwidth", "50GB/s", ""}, {"cluster.scale_up", "mesh", ""}, {"cluster.domain_size", "16", twoNodes},
		{"cluster.gpus_per_node", "2", ""}, {"cluster.nic_bandwidth", "10GB/s", twoNodes},
		{"cluster.gpus_per_rack", "16", twoNodes + " cluster.gpus_per_rack=8 cluster.rack_bandwidth=5GB/s"},
		{"cluster.rack_bandwidth", "1GB/s", twoNodes + " cluster.gpus_per_rack=8 cluster.rack_bandwidth=5GB/s"},
		{"cluster.host_bandwidth", "10GB/s", "layout.offload=1GiB"}, {"cluster.power_w", "300", ""}, {"cluster.price_per_hour", "9.99", ""},

		{"prefill.gpu", "b200", split}, {"prefill.max_batched_tokens", "512", split}, {"prefill.max_running_requests", "1", split},
		{"prefill.max_graph_tokens", "8192", split}, {"prefill.price_per_hour", "9", split},
		{"prefill.memory_fraction", "0.5", split}, {"prefill.redundant_experts", "16", split + " " + static},

		{"engine.version", "0.13", ""}, {"engine.tuning", "recipe", "engine.name=trtllm"}, {"workload.prompts", "random", ""},
		{"engine.name", "trtllm", ""}, {"engine.max_batched_tokens", "512", ""}, {"engine.max_running_requests", "2", ""}, {"engine.order", "prefill-first", ""},
		{"engine.chunked_prefill", "false", "engine.max_batched_tokens=512"}, {"engine.admission", "full", crowded + " workload.output_tokens=200"}, {"engine.admit_interval", "8", ""},
		{"engine.async_scheduling", "false", ""}, {"engine.request_router", "round-robin", ""}, {"engine.first_token", "prefill", split},
		{"engine.memory_accounting", "free", ""}, {"engine.memory_fraction", "0.5", ""}, {"engine.reserve", "20GiB", ""}, {"engine.kv_tokens", "2048", ""},
		{"engine.block_tokens", "256", ""}, {"engine.prefix_caching", "false", prefixed}, {"engine.graphs", "off", ""}, {"engine.max_graph_tokens", "2", ""},
		{"engine.front_ends", "64", ""}, {"engine.dp_padding", "false", ""}, {"engine.dp_prefill_wait", "20", ""}, {"engine.low_latency_tokens", "32", lowLag}, {"engine.overlap_tokens", "1", lowLag + " layout.overlap=true"},
		{"engine.overlap_shared_experts", "false", latent}, {"engine.moe_kernel", "cutlass", ""},
		{"engine.double_limits", "true", "workload.input_tokens=20000"}, {"engine.max_kv_tokens", "2048", ""}, {"engine.kv_bytes", "1GiB", ""},
		{"engine.fuse_shared_experts", "on", latent}, {"balance.dispatch", "nearest", lowLag + " " + static + " balance.redundant_experts=16"},
		{"engine.overlap_order", "staged", lowLag + " layout.overlap=true engine.overlap_tokens=1 cluster.scale_up_bandwidth=1GB/s"},
		{"engine.draft_tokens", "2", latent}, {"engine.draft_method", "dflash", "engine.draft_tokens=2"},
		{"engine.acceptance", "0.1", latent + " engine.draft_tokens=1"},

		{"cache.host", "1GiB", evicting}, {"cache.host_ratio", "8", evicting}, {"cache.disk", "1GiB", evicting}, {"cache.shared", "true", offloaded},
		{"cache.disk_bandwidth", "1GB/s", evicting + " cache.disk=1GiB"}, {"cache.connector", "lmcache", offloaded},
		{"cache.write", "selective", offloaded}, {"cache.load", "blocking", offloaded}, {"cache.decode_prefixes", "false", split + " " + prefixed},
		{"cache.state_interval", "64", linear + " workload.prefix_tokens=800"}, {"cache.report_delay", "10s", kvAware},
		{"cache.prefill_weight", "0.1", kvAware + " workload.concurrency=12 workload.input_tokens=810..1200"}, {"cluster.host_memory", "512MiB", offloaded},

		{"workload.requests", "30", ""}, {"workload.concurrency", "5", ""}, {"workload.rate", "50", ""}, {"workload.burstiness", "0.2", open},
		{"workload.schedule.0.at", "1ms", scheduled}, {"workload.schedule.0.rate", "500", scheduled},
		{"workload.trace", "trace.csv", ""}, {"workload.trace_start", "1s", traced}, {"workload.trace_end", "2s", traced}, {"workload.speedup", "4", traced},
		{"workload.prefix_tokens", "128", ""}, {"workload.prefixes", "7", prefixed},
		{"workload.classes.0.name", "c", classes}, {"workload.classes.0.share", "5", classes + " workload.classes.0.share=1 workload.classes.1.share=1"}, {"workload.classes.0.prefix_tokens", "128", classes},
		{"workload.classes.0.prefixes", "7", classes + " workload.classes.0.prefix_tokens=128"},

		{"workload.classes.0.priority", "30", ranked}, {"engine.scheduling_policy", "fcfs", ranked}, {"engine.priority_first", "high", ranked},
		{"engine.priority_preemption", "true", ranked}, {"engine.priority_margin", "20", ranked + " engine.priority_preemption=true"},
		{"engine.long_prefill_tokens", "64", ""},

		{"skew.kind", "zipf", ""}, {"skew.sigma", "0.2", ""}, {"skew.alpha", "0.5", "skew.kind=dirichlet"}, {"skew.exponent", "0.2", "skew.kind=zipf"},
		{"skew.cluster", "0.9", ""}, {"skew.loads", ramp(","), ""}, {"skew.file", "counts.json", ""}, {"skew.prefill_file", "counts.json", ""},
		{"skew.strength", "0.5", ""}, {"skew.phase_shift", "1", ""}, {"skew.drift", "20ms", ""}, {"skew.shift_at", "20ms", ""},
		{"skew.correlation", "0.8", "fidelity=exact workload.input_tokens=16"}, {"skew.routing", "scores", "fidelity=exact workload.input_tokens=16"}, {"skew.overloaded_above", "3", ""},

		{"balance.placement", "round-robin", ""}, {"balance.map", "map.json", ""}, {"balance.eplb", "static", ""},
		{"balance.policy", "global", latent + " " + twoNodes + " " + static}, {"balance.redundant_experts", "16", static}, {"balance.counts", "counts.json", static},
		{"balance.interval", "12", periodic}, {"balance.window", "2", periodic}, {"balance.blocking", "true", periodic}, {"balance.capacity_factor", "1", ""},

		{"autoscale.min_replicas", "2", scaled}, {"autoscale.max_replicas", "2", scaled}, {"autoscale.target", "5000", scaled}, {"autoscale.metric", "requests", scaled},
		{"autoscale.startup", "5ms", scaled}, {"autoscale.interval", "4ms", scaled}, {"autoscale.cooldown", "1ms", scaled},
		{"autoscale.prefill.min_replicas", "2", split + " " + scaled + " autoscale.prefill.target=800"},
		{"autoscale.prefill.max_replicas", "2", split + " " + scaled + " autoscale.prefill.target=800"},
		{"autoscale.prefill.target", "5000", split + " " + scaled + " autoscale.prefill.target=800"},
		{"autoscale.schedule.0.at", "20ms", timetabled}, {"autoscale.schedule.0.replicas", "3", timetabled}, {"autoscale.schedule.0.prefill_replicas", "2", split + " " + timetabled},

		{"balance.waterfill", "true", latent + " " + lowLag}, {"balance.elastic", "false", elastic + " faults.0.at=20ms faults.0.down_for=1s"},
		{"balance.regroup", "1s", resized}, {"resizes.0.at", "40ms", resized}, {"resizes.0.dp", "6", resized},

		{"measure.rebalanced", "true", periodic}, {"measure.phase", "decode", ""},
		{"measure.steady", "false", "workload.requests=200"}, {"measure.from", "50ms", ""}, {"measure.until", "50ms", ""},

		{"faults.0.rank", "0", slowed}, {"faults.0.at", "30ms", slowed}, {"faults.0.slowdown", "9", slowed}, {"faults.0.link_slowdown", "9", slowed},
		{"faults.0.for", "30ms", slowed}, {"faults.0.down_for", "2s", "faults.0.at=20ms faults.0.down_for=1s"}, {"faults.0.retry", "true", "faults.0.at=20ms faults.0.down_for=1s"},
	}
	for limit := range strings.FieldsSeq("ttft_p50 ttft_p90 ttft_p99 tpot_p50 tpot_p90 tpot_p99 itl_p99 e2e_p99") {
		cases = append(cases, keyCase{"slo." + limit, "1ms", ""}, keyCase{"workload.classes.0.slo." + limit, "1ms", twoClasses})
	}
	for _, table := range []string{"layout", "prefill"} {
		cases = append(cases, layoutCases(table)...)
	}
	cases = append(cases, sessionCases()...)
	for _, length := range []string{"input_tokens", "output_tokens"} {
		cases = append(cases, lengthCases("workload."+length)...)
		for _, c := range lengthCases("workload.classes.0." + length) {
			cases = append(cases, keyCase{c.key, c.value, twoClasses + " " + c.when})
		}
	}
	return cases
}

func sessionCases() []keyCase {
	const key = "workload.sessions."
	const compacts, forks = sessions + " " + key + "compact_at=1000", sessions + " " + key + "fork_share=0.5"
	return []keyCase{
		{"workload.sessions", "chat", sessions}, {key + "preset", "chat", sessions}, {"workload.max_pause", "1s", sessions},
		{"workload.duration", "200ms", ""}, {"workload.independent", "true", "workload.trace=turns.csv"},
		{key + "turns", "2", sessions}, {key + "first_input_tokens", "500", sessions}, {key + "new_tokens", "9", sessions},
		{key + "output_tokens", "9", sessions}, {key + "system_tokens", "512", sessions + " " + key + "share_system=true"},
		{key + "share_system", "true", sessions}, {key + "reuse_answers", "false", sessions}, {key + "prefix_loss", "0.5", sessions},
		{key + "pause", "1s", sessions}, {key + "long_pause", "1s", sessions}, {key + "long_pause_share", "0.9", sessions},
		{key + "pause.p10", "1s", sessions}, {key + "pause.p50", "5s", sessions}, {key + "pause.p90", "20s", sessions}, {key + "pause.p99", "90s", sessions},
		{key + "compact_at", "1000", sessions}, {key + "compacted_tokens", "300", compacts}, {key + "max_context", "1000", sessions},
		{key + "long_context_share", "1", compacts},
		{key + "fork_share", "0.5", sessions}, {key + "fork_agents", "4", forks}, {key + "fork_turns", "1", forks},
	}
}

func layoutCases(table string) []keyCase {
	dp, tp, ffn := table+"=dp4+ep", table+"=tp8", table+"=dp4+ffn2"
	return []keyCase{
		{table + ".tp", "2", dp}, {table + ".dp", "8", dp}, {table + ".ep", "2", dp}, {table + ".pp", "2", dp}, {table + ".dcp", "2", tp},
		{table + ".replicas", "2", dp}, {table + ".all2all", "deepep-ht", dp}, {table + ".offload", "1GiB", dp},
		{table + ".overlap", "true", dp + " " + table + ".all2all=deepep-ht"},
		{table + ".single_batch_overlap", "true", dp + " " + table + ".all2all=deepep-ll"},
		{table + ".pcp", "2", tp}, {table + ".dwdp", "2", table + "=4xtp1"},
		{table + ".ffn", "4", ffn}, {table + ".ffn_gpu", "h20", ffn}, {table + ".micro_batches", "3", ffn},
	}
}

func lengthCases(key string) []keyCase {
	normal := key + `={dist="normal",mean=30,sigma=9,min=2,max=90}`
	measured := key + "={p50=20,p90=40}"
	return []keyCase{
		{key, "33", ""}, {key + ".value", "9", key + "=33"}, {key + ".dist", "lognormal", normal + " " + key + ".sigma=2"}, {key + ".mean", "40", normal},
		{key + ".sigma", "2", normal}, {key + ".min", "28", normal}, {key + ".max", "32", normal},
		{key + ".median", "40", key + `={dist="lognormal",median=20,sigma=0.5}`},
		{key + ".p10", "2", measured}, {key + ".p50", "35", measured}, {key + ".p90", "90", measured}, {key + ".p99", "900", measured},
	}
}

// ramp lists the numbers of small's 128 experts, which also serve as their loads.
func ramp(separator string) string {
	var numbers []string
	for i := range 128 {
		numbers = append(numbers, fmt.Sprint(i*5%128))
	}
	return strings.Join(numbers, separator)
}

// keyFiles are the files that the cases name.
func keyFiles() map[string]string {
	layers := "[" + strings.Repeat("["+ramp(",")+"],", 3) + "[" + ramp(",") + "]]"
	return map[string]string{
		"trace.csv":        "arrival_s,input_tokens,output_tokens\n0,100,10\n0.5,200,10\n1.5,300,10\n2.5,400,10\n",
		"turns.csv":        "session,arrival_s,input_tokens,output_tokens,delay\na,0,100,10,\na,1,200,10,900\n",
		"draft.json":       `{"dflash_config": {}, "num_hidden_layers": 2, "num_attention_heads": 16, "intermediate_size": 4096}`,
		"counts.json":      `{"logical_count": ` + layers + "}",
		"map.json":         `{"physical_to_logical_map": ` + layers + "}",
		"calibration.toml": "format_version = 1\n[collectives.sets]\n'all-gather hopper nccl' = 'floor=20 peer=1 small=0.2 setup=20 large=0.5'\n",
		"config.json": `{"model_type": "mixtral", "num_hidden_layers": 2, "hidden_size": 1024, "intermediate_size": 2048, "num_attention_heads": 8,
			"num_key_value_heads": 8, "num_local_experts": 8, "num_experts_per_tok": 2, "vocab_size": 32000, "max_position_embeddings": 4096}`,
	}
}
