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
		{"engine.name=sglang layout.all2all=deepep engine.max_running_requests=129", "above", "engine.max_running_requests=128"},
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
