package sim_test

import "testing"

func TestLowLatencyBuffersFollowVLLMsTokenBudget(t *testing.T) {
	const wide = "model.name=deepseek-v3 model.layers=61 cluster.gpu=h200 layout=dp32+ep layout.all2all=deepep-ll engine.max_batched_tokens=8192"
	if place(t, wide).Fits || !place(t, wide, "engine.max_batched_tokens=512").Fits || !place(t, wide, "engine.version=0.14").Fits {
		t.Error("112 GiB of buffers must not fit, while a small budget, or a version that slices its batches, must")
	}
}

func TestOverridesOfTheEnginesLimits(t *testing.T) {
	tokens := func(settings ...string) (kv, budget, running int) {
		c := configure(t, append([]string{"model.name=llama-3.1-8b model.layers=32 cluster.gpu=h200 layout=tp1"}, settings...)...)
		f, err := c.Serve.Fit(&c.Model)
		if err != nil {
			t.Fatal(err)
		}
		return f.KVTokens(1), f.Profile.MaxBatchedTokens, f.Profile.MaxRunningRequests
	}
	usual, budget, running := tokens()
	// A token has keys and values of 8 heads of 128 in 32 layers, which is 128 KiB.
	for setting, want := range map[string]int{"engine.kv_bytes=1GiB": 8192, "engine.max_kv_tokens=4096": 4096, "engine.max_kv_tokens=100000000": usual} {
		if got, _, _ := tokens(setting); got != want {
			t.Errorf("%s gives %d tokens, want %d", setting, got, want)
		}
	}
	if _, b, r := tokens("engine.double_limits=true"); b != 2*budget || r != 2*running {
		t.Errorf("doubled limits are %d and %d", b, r)
	}
}
