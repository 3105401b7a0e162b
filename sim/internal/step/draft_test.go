package step_test

import (
	"testing"

	"moesim/model"
	"moesim/units"
)

// draftTime returns what a drafter adds to a step in which one request verifies its tokens.
func draftTime(method string, tokens int) units.Micros {
	const modelName = "llama-3.1-8b"
	b := decodes(1)
	b.Width += tokens
	with, _ := newSpeculating(modelName, 8, "tp1", method, tokens)
	without, _ := newSpeculating(modelName, 8, "tp1", method, -tokens)
	return run(with, b) - run(without, b)
}

func TestChainsPayForEachTokenAndParallelDraftsOnce(t *testing.T) {
	for _, method := range []string{model.MTP, model.EAGLE3} {
		near(t, method+" with 6 tokens", draftTime(method, 6), 3*draftTime(method, 2), 0.1)
	}
	near(t, "DFlash with 6 tokens", draftTime(model.DFlash, 6), draftTime(model.DFlash, 2), 0.05)
	if dspark, dflash := draftTime(model.DSpark, 6), draftTime(model.DFlash, 6); dspark <= dflash {
		t.Errorf("DSpark takes %v with its corrections, and DFlash %v", dspark, dflash)
	}
}

// For one request, a pass is bound by reading its weights from the H100's 3.35 TB/s.
func TestDraftPassReadsItsOwnWeights(t *testing.T) {
	const d, kv, bytesAMicrosecond = 4096, 2 * 8 * 128, 3.35e6
	for method, params := range map[string]float64{
		model.MTP:    d * (2*d + (d + kv) + d + 3*14336 + 128256),
		model.EAGLE3: d * (2*(d+kv) + d + 3*3*d + 32000),
	} {
		pass := float64(draftTime(method, 3) - draftTime(method, 2))
		if floor := 2 * params / bytesAMicrosecond; pass < floor || pass > 1.6*floor {
			t.Errorf("a pass of %s takes %.0f us, and reading its weights %.0f", method, pass, floor)
		}
	}
}
