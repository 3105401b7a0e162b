package sim_test

import (
	"fmt"
	"strings"
	"testing"

	"moesim/sim"
)

// A few layers of each family have all its kinds of block.
func TestPooledKeepsToExactInEachFamily(t *testing.T) {
	for _, name := range []string{"deepseek-v4-flash", "kimi-k3", "minimax-m3", "glm-5.2", "nemotron-3-super", "gemma-4-26b-a4b", "longcat-flash"} {
		for _, layout := range []string{"tp8", "dp8+ep layout.all2all=deepep"} {
			t.Run(name+" "+layout, func(t *testing.T) {
				holdPooledToExact(t, "cluster.gpu=b300 model.layers=8 model.name="+name+" layout="+layout, closedLoop(40, 80, 8, 30))
			})
		}
	}
}

func TestLatentExpertsNarrowTheAllToAll(t *testing.T) {
	const super = "model.name=nemotron-3-super cluster.gpu=b300 layout=dp8+ep"
	narrow, wide := place(t, super), place(t, super, "model.expert_latent=0")
	equal(t, "logical bytes", 4*narrow.LogicalDispatchBytes, wide.LogicalDispatchBytes)
	equal(t, "bytes on the wire", 4*narrow.WireDispatchBytes, wide.WireDispatchBytes)
}

func TestPlaceTellsGrowingCacheFromBounded(t *testing.T) {
	v4, nemotron := place(t, "model.name=deepseek-v4-pro cluster.gpu=b300 layout=tp8"), place(t, "model.name=nemotron-3-nano layout=tp1")
	equal(t, "DeepSeek-V4's bytes a token", *v4.KVBytesPerToken, 9848)
	equal(t, "Nemotron's bytes a token", nemotron.GrowingBytes, 6144)
	equal(t, "Nemotron's state", nemotron.BoundedBytes, 23*(4096*128*4+3*(4096+2048)*2))
}

// What a longer context adds to a decode step falls with the share of the cache that attention reads.
func TestSelectiveAttentionReadsLess(t *testing.T) {
	growth := func(settings string) float64 {
		tpot := func(context int) float64 {
			load := fmt.Sprintf("workload.concurrency=8 workload.requests=8 workload.input_tokens=%d workload.output_tokens=8", context)
			return *runWithout(t, "cluster.gpu=b300 layout=tp4 model.layers=8 measure.phase=decode "+settings+" "+load, sim.Host).TPOT.Mean
		}
		return tpot(1_000_000) - tpot(100_000)
	}
	for selective, plain := range map[string]string{
		"model.name=glm-5.2":           `model.pattern="sparse+mlp,sparse+moe"`,
		"model.name=minimax-m3":        `model.pattern="full+mlp,full+moe" model.index_top_k=0 model.index_heads=0 model.index_dim=0`,
		"model.name=deepseek-v4-flash": "model.sparse_compression=1 model.heavy_compression=1",
	} {
		between(t, selective+": growth over that of "+plain, growth(selective)/growth(selective+" "+plain), 0.001, 0.9)
	}
}

func TestNewKindsOfAttentionAreNotValidated(t *testing.T) {
	for name, lack := range map[string]string{
		"deepseek-v4-flash": "compressed attention", "kimi-linear-48b-a3b": "KDA attention",
		"glm-5.2-fp8": "shared-index sparse attention", "nemotron-3-super": "Mamba-2 attention", "minimax-m1": "lightning attention",
	} {
		trust := run(t, "cluster.gpu=b200 layout=tp8 model.name="+name, closedLoop(8, 8, 1024, 8)).Trust
		if text := marshal(t, trust); trust.Validated || !strings.Contains(text, lack) {
			t.Errorf("%s: %s; want it to lack %s", name, text, lack)
		}
	}
}
