package launch_test

import (
	"strings"
	"testing"

	"moesim/scenarios"
	"moesim/scenarios/launch"
)

// Each case is refused, and allowed after one change. The command's comments and the run's warnings must agree.
func TestCommandSaysWhatItsEngineRefuses(t *testing.T) {
	const base = "model.name=deepseek-v3 cluster.gpu=h200 layout=dp16+ep "
	for _, c := range []struct{ settings, reason, cure string }{
		{"layout=dp8+ep layout.all2all=nvl-one-sided layout.overlap=true", "only with a DeepEP", "layout.all2all=deepep-ht"},
		{"layout.all2all=deepep-ht layout.overlap=true engine.version=0.10.2", "no dual-batch", "engine.version=0.11.0"},
		{"layout.all2all=deepep-ll engine.max_batched_tokens=8192", "buffers", "engine.max_batched_tokens=256"},
		{"layout.all2all=deepep-ht layout=dp256+ep", "at most 160", "layout=dp128+ep"},
		{"layout.all2all=deepep-ht layout=dp12+ep balance.eplb=periodic balance.redundant_experts=32", "multiple of 8", "layout=dp16+ep"},
		{"layout.all2all=deepep-ht cluster.gpu=mi355x", "NVIDIA", "layout.all2all=allgather"},
		{"layout=tp8/tp8xpp2", "NIXL", "layout=tp8xpp2/tp8"},
		{"layout=tp8+ep4", "all of tp x dp", "engine.name=sglang"},
		{"engine.chunked_prefill=false", "max_context", "model.max_context=8192"},
		{"model.name=gpt-oss-120b balance.eplb=periodic", "gpt-oss", "balance.eplb=off"},
		{"engine.name=sglang layout.all2all=deepep engine.low_latency_tokens=64 engine.max_running_requests=65", "above", "engine.max_running_requests=64"},
		{"engine.name=sglang layout.all2all=deepep engine.max_running_requests=1025", "above", "engine.max_running_requests=1024"},
		{"layout=dp8+ep layout.all2all=nvl-one-sided engine.version=0.24", "FP8", "engine.version=0.31"},
		{"balance.redundant_experts=16", "only with EPLB", "balance.eplb=periodic"},
		{"engine.name=sglang layout=tp8xpp2 engine.draft_tokens=1", "speculate", "layout=tp8"},
		{"engine.name=trtllm layout=tp8+ep balance.eplb=static", "attention DP", "layout=dp8+ep"},
	} {
		for _, cure := range []string{"", c.cure} {
			r, err := resolve(scenarios.Scenario{}, strings.Fields(base+c.settings+" "+cure)...)
			if err != nil {
				t.Fatal(err)
			}
			warnings, command := r.Config.StartWarnings(), launch.Command(&r.Config)
			refused := len(warnings) == 1 && strings.Contains(warnings[0], c.reason) && strings.Contains(command, "# "+warnings[0])
			allowed := warnings == nil && !strings.Contains(command, "would not start")
			if cure == "" && !refused || cure != "" && !allowed {
				t.Errorf("%s %s: warnings %q\n%s", c.settings, cure, warnings, command)
			}
		}
	}
}

func TestARefusedDeploymentRunsWithAWarning(t *testing.T) {
	r, err := resolve(scenarios.Scenario{}, "engine.name=trtllm", "cluster.gpu=mi300x", "workload.requests=8", "workload.concurrency=1")
	if err != nil {
		t.Fatal(err)
	}
	result, err := r.Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if warnings := strings.Join(result.Warnings, "\n"); result.Requests.Completed != 8 || !strings.Contains(warnings, "needs NVIDIA GPUs") {
		t.Errorf("%d requests completed, with warnings %q", result.Requests.Completed, warnings)
	}
}

func TestBuiltinsStartAsTheyAreWritten(t *testing.T) {
	for _, name := range scenarios.Builtins() {
		s, err := scenarios.Load(name)
		if err != nil {
			t.Fatal(err)
		}
		r, err := s.Resolve()
		if err != nil {
			t.Fatal(err)
		}
		warnings := r.Config.StartWarnings()
		for role, side := range r.Config.Sides() {
			if f, err := side.FitLaunched(&r.Config.Model, role); err == nil {
				warnings = append(warnings, f.Changes...)
			}
		}
		if warnings != nil {
			t.Errorf("%s: %q", name, warnings)
		}
	}
}

func TestOnlyWhatRunsAsSimulatedIsLaunchable(t *testing.T) {
	const base = "model.name=deepseek-v3 cluster.gpu=h200 layout=dp16+ep "
	for settings, reason := range map[string]string{
		"balance.eplb=periodic":                  "",
		"balance.eplb=static":                    "no static EPLB",
		"balance.eplb=static engine.name=sglang": "",
		"engine.dp_prefill_wait=10":              "no flag for engine.dp_prefill_wait",
		"layout=tp2":                             "no KV cache",
		"layout=tp8xpp2 measure.phase=decode":    "NIXL",
		"layout=tp8xpp2 measure.phase=prefill":   "",
		"layout=dp64+ep":                         "",
	} {
		r, err := resolve(scenarios.Scenario{}, strings.Fields(base+settings)...)
		if err != nil {
			t.Fatal(err)
		}
		err = r.Config.Launchable()
		if (err == nil) != (reason == "") || err != nil && !strings.Contains(err.Error(), reason) {
			t.Errorf("%s: got %v, want %q", settings, err, reason)
		}
	}
}

// Each deployment comes with parts of its commands, and after a ! with what they must not have.
func TestTheRecipeIsWhole(t *testing.T) {
	for settings, want := range map[string]string{
		"layout=2xtp8/dp16+ep engine.front_ends=4": `VLLM_NIXL_SIDE_CHANNEL_HOST="$NODE_IP"; --data-parallel-size-local 8; --api-server-count 4 --host; ` +
			`kv_consumer"}' --data-parallel-size-local 8 --data-parallel-address "$HEAD" --data-parallel-rpc-port 5000 --headless; ` +
			"vllm-router --vllm-pd-disaggregation; bench serve --model deepseek-ai/DeepSeek-V3 --port 8000",
		"layout=dp64+ep": "--max-num-batched-tokens 2048; $((NODE_RANK * 8)); !router",
		"layout=tp16":    "--nnodes 2; --headless --node-rank",
		"layout=dp16+ep layout.all2all=deepep-ht engine.version=0.11":     "VLLM_ALL2ALL_BACKEND=deepep_high_throughput; !--all2all-backend",
		"layout=dp16+ep balance.eplb=periodic workload.output_tokens=101": "--num-prompts 640 --max-concurrency 64 --ignore-eos --temperature 0 --seed 2; rebalanced=true",
		"engine.name=sglang layout=tp8/dp16+ep layout.all2all=deepep": "--attn-dp-size 16; --max-running-requests 2048; --mem-fraction-static; " +
			"launch_router --pd-disaggregation --prefill $PREFILL_URLS; --port 8000; !--enable-dp-attention",
		"engine.name=sglang engine.version=0.5.6 layout=dp8+ep balance.eplb=static":              "--enable-dp-attention; --cuda-graph-max-bs 512; <time>.pt; --port 30000",
		"engine.name=sglang layout=dp8+ep layout.all2all=nvl-one-sided engine.moe_kernel=trtllm": "--moe-runner-backend flashinfer_trtllm_routed",
		"engine.name=trtllm layout=tp8/dp16+ep":                                                  "srun --nodes 2 --ntasks 16; trtllm-serve disaggregated; TRTLLM_FORCE_COMM_METHOD=DEEPEP",
		"model.name=minimax-m2.5 layout=2xtp4 cluster.gpu=mi355x":                                `HIP_VISIBLE_DEVICES="$GPUS"; --trust-remote-code; --worker-urls`,
	} {
		r, err := resolve(scenarios.Scenario{}, strings.Fields("model.name=deepseek-v3 cluster.gpu=h200 "+settings)...)
		if err != nil {
			t.Fatal(err)
		}
		text := strings.ReplaceAll(launch.Command(&r.Config)+"\n"+launch.Benchmark(&r.Config, "r.json"), "\\\n  ", "")
		for part := range strings.SplitSeq(want, "; ") {
			if part, absent := strings.CutPrefix(part, "!"); strings.Contains(text, part) == absent {
				t.Errorf("%s: %s\n%s", settings, part, text)
			}
		}
	}
}
