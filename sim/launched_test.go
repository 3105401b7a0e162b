package sim_test

import (
	"strings"
	"testing"

	"moesim/sim"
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

func TestPlaceAndWhatIfsHaveTheLimitsOfTheRun(t *testing.T) {
	settings := smallDeepSeek + " engine.name=sglang layout=dp4+ep layout.all2all=deepep-ll " + closedLoop(4, 4, 16, 2)
	r, p := run(t, settings), place(t, settings)
	equal(t, "the cache that place reports", *p.KVTokensPerDPRank, int64(r.Sides[0].KVTokensPerDPRank))
	equal(t, "its naming the change", strings.Contains(strings.Join(p.Notes, " "), "engine.max_batched_tokens"), true)
	lifted := runWithout(t, settings, sim.BatchLimit)
	equal(t, "the cache without the batch limit", lifted.Sides[0].KVTokensPerDPRank, r.Sides[0].KVTokensPerDPRank)
}
