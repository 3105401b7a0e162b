package sim_test

import "testing"

// Each figure is from an engine's log, as published in the named issue or page.
func TestMemoryMatchesLogs(t *testing.T) {
	const qwen = "model.name=qwen3-235b-a22b-fp8 cluster.gpu=h100 layout=tp4 "
	for _, c := range []struct {
		source, settings     string
		weightsGiB, kvTokens float64
	}{
		{"vllm-project/vllm issue 33155", "model.name=gpt-oss-120b cluster.gpu=h100 layout=tp1", 64.38, 0},
		{"vllm-project/vllm issue 23278", "model.name=gpt-oss-120b cluster.gpu=h100 layout=tp1", 65.97, 0},
		{"vllm-project/vllm issue 21348, SGLang", qwen + "engine.name=sglang engine.memory_fraction=0.93", 0, 367_404},
		{"SGLang's deploy_on_k8s.md", "model.name=deepseek-r1 cluster.gpu=h20 layout=tp16 engine.name=sglang engine.memory_fraction=0.93", 0, 712_400},
		{"vllm-project/recipes, Kimi-K2-Think.md", "model.name=kimi-k2.5 cluster.gpu=h200 layout=tp8 engine.version=0.11", 0, 715_072},
		{"the same with DCP", "model.name=kimi-k2.5 cluster.gpu=h200 layout=tp8xdcp8 engine.version=0.11", 0, 5_721_088},
		{"vllm-project/vllm issue 13074", "model.name=deepseek-r1 cluster.gpu=h20 cluster.hbm=139.72GiB layout=tp8xpp2 engine.memory_fraction=1", 39.66, 0},
	} {
		p := place(t, c.settings)
		if c.weightsGiB > 0 {
			within(t, c.source+": weights", p.WeightsGiB, c.weightsGiB, 0.1)
		} else {
			within(t, c.source+": KV tokens", float64(*p.KVTokensPerDPRank), c.kvTokens, 0.1)
		}
	}
	// The same issue's vLLM run had a KV connector loaded, which takes memory too.
	near(t, "KV under vLLM, in GiB", place(t, qwen+"engine.version=0.10").KVGiB, 8.11, 1)
}

func TestRunHasTheCapacityThatPlaceReports(t *testing.T) {
	const settings = "model.name=mixtral-8x7b layout=tp2 workload.concurrency=400 workload.requests=400 workload.input_tokens=1000 workload.output_tokens=2000"
	r := run(t, settings)
	equal(t, "KV tokens", int64(r.Sides[0].KVTokensPerDPRank), *place(t, settings).KVTokensPerDPRank)
	near(t, "peak KV use", r.Sides[0].PeakKVUse, 1, 0.001)
	equal(t, "the limit", string(r.Limit.Resource), "kv-space")
	equal(t, "vLLM preempting", r.Preemptions > 0, true)
	equal(t, "TensorRT-LLM's preemptions", run(t, settings, "engine.name=trtllm").Preemptions, 0)
}

// The fractions follow from SGLang's server_args.py, for DeepSeek-V3 on H200 with DeepEP.
func TestSGLangsDefaultFractionGoesByRole(t *testing.T) {
	const sglang = "model.name=deepseek-v3 cluster.gpu=h200 engine.name=sglang layout.all2all=deepep "
	const decode = " measure.phase=decode engine.max_running_requests=2048"
	for settings, want := range map[string]float64{
		"layout=dp8+ep": 0.74, "layout=dp16+ep": 0.60, "layout=dp8+ep" + decode: 0.67, "layout=dp16+ep" + decode: 0.36,
	} {
		p := place(t, sglang+settings)
		near(t, settings, p.UsableGiB/p.HBMGiB, want, 0.02)
	}
}

// One token of a step holds 470 kB of compressor state and windows, by the sizes in vLLM's compressor.py.
func TestAStepsPromptsBorrowCompressedCache(t *testing.T) {
	borrowed := func(tokens string) float64 {
		p := place(t, "model.name=deepseek-v4-pro model.kv=fp8 cluster.gpu=gb300 layout=tp4 engine.max_batched_tokens="+tokens)
		return p.RequiredGiB - p.RuntimeGiB
	}
	within(t, "kB for a token", (borrowed("16384")-borrowed("8192"))*(1<<30)/8192/1000, 470, 0.01)
}
