package sim_test

import (
	"strings"
	"testing"

	"moesim/internal/memory"
	"moesim/units"
)

func budget(t *testing.T, settings string) memory.Budget {
	t.Helper()
	c := configure(t, "cluster.gpu=b300 "+settings)
	f, err := c.Serve.Fit(&c.Model)
	if err != nil {
		t.Fatal(err)
	}
	return f.Budget
}

func TestDraftsTakeCacheAndState(t *testing.T) {
	// Kimi-K3's DSpark has five MLA layers, and each of the model's 69 KDA layers keeps a state for each draft.
	const kimi = "model.name=kimi-k3 layout=tp8"
	plain, drafting := budget(t, kimi), budget(t, kimi+" engine.draft_tokens=7")
	if got, want := drafting.FullBytes-plain.FullBytes, units.Bytes(5*576*2); got != want {
		t.Errorf("the drafter caches %v a token, want %v", got, want)
	}
	if drafting.StateBytes != 8*plain.StateBytes || drafting.StateBytes-drafting.DraftBytes != plain.StateBytes {
		t.Errorf("a state of %v becomes %v, of which %v for drafts", plain.StateBytes, drafting.StateBytes, drafting.DraftBytes)
	}
	// DeepSeek-V4's MTP has only a window, and its compressors' states are not copied.
	const v4 = "model.name=deepseek-v4-flash layout=tp8"
	plain, drafting = budget(t, v4), budget(t, v4+" engine.draft_tokens=3")
	if drafting.FullBytes != plain.FullBytes || drafting.StateBytes != plain.StateBytes || drafting.LocalBytes != plain.LocalBytes/43*44 {
		t.Errorf("%+v becomes %+v", plain, drafting)
	}
}

func TestAnswersSayWhatIsAssumed(t *testing.T) {
	for settings, want := range map[string]string{
		"engine.draft_tokens=2":                       "kimi-k2.5's with EAGLE3 is assumed",
		"cluster.gpu=vr200":                           "never measured",
		"model.max_context=100":                       "raise model.max_context",
		"engine.kv_tokens=96 engine.draft_method=mtp": "KV cache",
	} {
		r := run(t, smallMixtral, "layout=tp1 "+settings, closedLoop(1, 2, 200, 10))
		got := strings.Join(r.Warnings, " ") + r.Trust.Summary
		if !strings.Contains(got, want) || strings.Contains(got, "max_context") != strings.Contains(settings, "max_context") {
			t.Errorf("%s: want %q in %q", settings, want, got)
		}
	}
}
