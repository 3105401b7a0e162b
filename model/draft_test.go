package model

import (
	"math"
	"slices"
	"strings"
	"testing"

	"moesim/internal/block"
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
		{"qwen3-235b-a22b", EAGLE3, 0.59, 2 * 4 * 128 * 2},
	} {
		billions, tokenBytes := drafterSize(preset(t, c.model), c.method)
		near(t, c.model+"'s drafter", billions, c.billions, 0.005*c.billions)
		near(t, c.model+"'s draft cache", tokenBytes, c.tokenBytes, 0)
	}
}
