package model

import (
	"math"
	"slices"
	"strings"
	"testing"

	"moesim/internal/block"
	"moesim/units"
)

// meanTokens is the closed form: one, and the chance that each draft and all before it are kept.
func meanTokens(chances []float64, tokens int) float64 {
	mean, kept := 1.0, 1.0
	for i := range tokens {
		kept *= chances[min(i, len(chances)-1)]
		mean += kept
	}
	return mean
}

func TestAcceptanceGivesTheMeasuredTokensAStep(t *testing.T) {
	drafts := []Draft{{TokensPerStep: []float64{1.84, 2.51, 3.01, 3.36, 3.61, 3.77, 3.73, 3.47}}} // it dips
	for m := range presetsStating("") {
		for _, d := range m.Drafts {
			if d.Source == "" || d.Title() == "" {
				t.Errorf("%s has a draft without a source or a known method: %+v", m.Name, d)
			}
			drafts = append(drafts, m.Draft(d.Method))
		}
	}
	for _, d := range drafts {
		for i, want := range d.TokensPerStep {
			chances := d.Acceptance(i + 1)
			if got := meanTokens(chances, i+1); math.Abs(got-want) > 0.005 || slices.Max(chances) > 1 || slices.Min(chances) < 0 {
				t.Errorf("%s with %d: %v gives %.3f tokens a step, want %g", d.MeasuredOn, i+1, chances, got, want)
			}
		}
		last := d.TokensPerStep[len(d.TokensPerStep)-1]
		if far := meanTokens(d.Acceptance(16), 16); !(far > last-0.005 && far < 1.2*last) {
			t.Errorf("%s: 16 drafts give %.2f tokens a step, after a curve that flattens at %g", d.MeasuredOn, far, last)
		}
	}
}

func TestUsualDraftAndWhatIsAssumed(t *testing.T) {
	for _, c := range []struct{ model, asked, method, drafter, acceptance string }{
		{"deepseek-r1", "", MTP, "", ""},
		{"deepseek-r1-nvfp4", "", MTP, "", ""},
		{"deepseek-v3.2", "", MTP, "", "deepseek-r1's with MTP is assumed"},
		{"qwen3.5-397b-a17b-fp8", "", MTP, "", ""},
		{"qwen3-next-80b-a3b", "", MTP, "", "deepseek-r1's with MTP is assumed"},
		{"kimi-k2.5-nvfp4", "", EAGLE3, "sizes", ""},
		{"kimi-k2.5", DFlash, DFlash, "sizes", "no acceptance was measured"},
		{"qwen3-235b-a22b-fp8", "", EAGLE3, "", "kimi-k2.5's with EAGLE3 is assumed"},
		{"deepseek-v4-flash", "", MTP, "", "deepseek-v4-pro's with MTP is assumed"},
		{"deepseek-v4-pro", DSpark, DSpark, "", ""},
		{"kimi-k3", DFlash, DFlash, "sizes", "kimi-k3's with DSpark is assumed"},
		{"minimax-m3", "", EAGLE3, "sizes", ""},
		{"mixtral-8x7b", MTP, MTP, "no MTP layer", "deepseek-r1's with MTP is assumed"},
	} {
		m := preset(t, c.model)
		drafter, acceptance := m.DraftNotes(c.asked, 3)
		says := func(note, want string) bool { return strings.Contains(note, want) && (note == "") == (want == "") }
		if got := m.Draft(c.asked).Method; got != c.method || !says(drafter, c.drafter) || !says(acceptance, c.acceptance) {
			t.Errorf("%+v: got %s, %q, %q", c, got, drafter, acceptance)
		}
	}
	if _, note := preset(t, "deepseek-r1").DraftNotes("", 5); !strings.Contains(note, "extrapolated") {
		t.Errorf("five drafts from a curve of four: %q", note)
	}
}

// drafterSize returns a drafter's billions of parameters, and its cache for a token.
func drafterSize(m Model, method string) (billions, tokenBytes float64) {
	layers := m.Drafter(method, 3).Layers
	for _, g := range block.Groups(layers...) {
		tokenBytes += float64(g.Count) * g.Footprint(block.Whole).TokenBytes
	}
	return float64(block.Stack{Layers: layers}.Params(m.Experts)) / 1e9, tokenBytes
}

func TestDrafterSizes(t *testing.T) {
	for _, c := range []struct {
		model, method        string
		billions, tokenBytes float64
	}{
		{"glm-5", MTP, 9.95, 1152 + 132},
		{"glm-5.2", MTP, 9.95, 1152 + 132},
		{"deepseek-v4-pro", MTP, 25.8, 0},
		{"deepseek-v4-pro", DSpark, 3 * 25.8, 0},
		{"deepseek-v4-flash", MTP, 6.62, 0},
		{"nemotron-3-super", MTP, 2.94, 1024},
		{"nemotron-3-ultra", MTP, 11.2, 1024},
		{"kimi-k3", DSpark, 2.39, 5 * 576 * 2},
		{"qwen3-235b-a22b", EAGLE3, 0.59, 2 * 4 * 128 * 2},
	} {
		billions, tokenBytes := drafterSize(preset(t, c.model), c.method)
		near(t, c.model+"'s drafter", billions, c.billions, 0.005*c.billions)
		near(t, c.model+"'s draft cache", tokenBytes, c.tokenBytes, 0)
	}
}

// The sizes of published checkpoints include their drafts.
func TestCheckpointSizesWithTheirDrafts(t *testing.T) {
	const gib = 1 << 30
	for name, want := range map[string]float64{
		"DeepSeek-V4-Pro": 805 * gib, "DeepSeek-V4-Pro-0813": 893e9, "DeepSeek-V4-Flash": 148.66 * gib, "GLM-5.2": 1.51e12,
		"GLM-5.2-NVFP4": 465e9,
	} {
		m, _, _ := Lookup(name)
		stack := m.Stack()
		got := block.Bytes(stack.Head(1), stack.Embedding(1))
		for _, g := range block.Groups(slices.Concat(stack.Layers, m.Drafter("", 1).Layers)...) {
			each := block.Bytes(g.Footprint(block.Whole).Matrices...)
			if routed, ok := g.Block.(block.Routed); ok {
				each += units.Bytes(m.Experts) * block.Bytes(routed.Expert(1)...)
			}
			got += units.Bytes(g.Count) * each
		}
		near(t, name, float64(got), want, 0.005*want)
		t.Logf("%s: %+.2f%%", name, 100*(float64(got)/want-1))
	}
}

func TestNVFP4CheckpointsLeaveMTPAsItWas(t *testing.T) {
	for name, want := range map[string]units.Precision{
		"deepseek-r1": units.FP8, "deepseek-r1-nvfp4": units.BF16, "DeepSeek-V4-Pro-NVFP4": units.MXFP4,
	} {
		m, _, _ := Lookup(name)
		if got := m.Drafter(MTP, 1).Layers[1].Routed().Expert(1)[0].Precision; got != want {
			t.Errorf("%s drafts with experts in %s, want %s", name, got, want)
		}
	}
}
