package sim_test

import (
	"strings"
	"testing"
)

func TestAWideLayoutRunsWithTheSettingThatLetsItStart(t *testing.T) {
	const wide = "model.name=deepseek-v3 cluster.gpu=h200 layout=dp64+ep workload.concurrency=64 workload.requests=64 workload.output_tokens=4 engine.name="
	for engine, key := range map[string]string{"vllm": "engine.max_batched_tokens", "sglang": "engine.memory_fraction"} {
		equal(t, engine+" starting with its defaults", place(t, wide+engine).Fits, false)
		warnings := strings.Join(run(t, wide+engine).Warnings, "\n")
		_, rest, named := strings.Cut(warnings, key+" = ")
		if !named {
			t.Fatalf("%s: %q", engine, warnings)
		}
		equal(t, engine+" starting as advised", place(t, wide+engine+" model.max_context=4096 "+key+"="+strings.Fields(rest)[0]).Fits, true)
	}
}
