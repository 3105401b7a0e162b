package launch_test

import (
	"slices"
	"strings"
	"testing"

	"moesim/scenarios"
	"moesim/scenarios/launch"
)

func TestDesignsPasteBack(t *testing.T) {
	beside := strings.Fields("cluster.gpu=b200 workload.concurrency=16 workload.requests=32 workload.output_tokens=8..24 measure.steady=false")
	for settings, flags := range map[string]string{
		"engine.name=sglang layout=dwdp4":                                                         "--dwdp-size 4",
		"engine.name=sglang layout=2xdwdp4/tp4":                                                   "--dwdp-size 4",
		"engine.name=trtllm layout=2xdwdp4/tp4":                                                   "num_experts_per_worker: 32",
		"engine.name=sglang layout=tp4xpcp4":                                                      "--enable-prefill-cp",
		"engine.name=sglang layout=tp4xpcp2+ep":                                                   "--attn-cp-size 2",
		"engine.name=vllm layout=tp4xpcp2+ep":                                                     "--prefill-context-parallel-size 2",
		"engine.name=sglang layout=dp8+ep layout.all2all=deepep layout.single_batch_overlap=true": "--enable-single-batch-overlap",
	} {
		r, err := resolve(scenarios.Scenario{}, slices.Concat(beside, strings.Fields("model.name=qwen3-30b-a3b "+settings))...)
		if err != nil {
			t.Fatal(err)
		}
		command := launch.Command(&r.Config)
		if fault := pasteBack(t, r, command, beside); fault != nil || !strings.Contains(command, flags) {
			t.Errorf("%s: %v; want %s in\n%s", settings, fault, flags, command)
		}
	}
}

func TestPastedDesigns(t *testing.T) {
	const sglang, vllm = "python -m sglang.launch_server --model-path Qwen/Qwen3-30B-A3B ", "vllm serve Qwen/Qwen3-30B-A3B "
	for command, want := range map[string]string{
		sglang + "--tp 4 --dwdp-size 4":                                    "dwdp4",
		sglang + "--tp 4 --enable-prefill-cp --cp-strategy interleave":     "tp4xpcp4",
		sglang + "--tp 8 --dp 2 --enable-dp-attention --enable-prefill-cp": "tp4xdp2xpcp4",
		vllm + "-tp 2 --prefill-context-parallel-size 4":                   "tp8xpcp4",
	} {
		if r, err := paste(command); err != nil || r.Config.LayoutName() != want {
			t.Errorf("%s does not give %s: %v", command, want, err)
		}
	}
	if _, err := paste(sglang + "--tp 8 --dwdp-size 4"); err == nil || !strings.Contains(err.Error(), "must equal tp") {
		t.Errorf("unequal sizes give %v", err)
	}
}

func TestFFNGPUsAreNotLaunchedInSilence(t *testing.T) {
	r, err := resolve(scenarios.Scenario{}, "model.name=qwen3-30b-a3b", "layout=dp6+ffn2", "layout.ffn_gpu=h20")
	if err != nil {
		t.Fatal(err)
	}
	command := launch.Command(&r.Config)
	if r.Config.Launchable() == nil || !strings.Contains(command, "plug-in") || !strings.Contains(command, "2 x h20 for its experts") {
		t.Errorf("the command is\n%s", command)
	}
}

func TestATerminalsPromptsAreNotRedirections(t *testing.T) {
	for text, want := range map[string]string{
		"$ vllm serve Qwen/Qwen3-30B-A3B \\\n> --tensor-parallel-size 4 \\\n>   -ep": "tp4+ep",
		"vllm serve Qwen/Qwen3-30B-A3B -tp 2 \\\n> server.log":                       "tp2",
	} {
		r, err := paste(text)
		if err != nil || r.Config.LayoutName() != want {
			t.Errorf("%s does not give %s: %v", text, want, err)
		}
	}
}
