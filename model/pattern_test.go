package model

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestPatternFillsTheLayers(t *testing.T) {
	for text, want := range map[string]string{
		"full+mlp 2*linear+moe":      "[full+mlp linear+moe linear+moe full+mlp linear+moe]",
		"2*(Full 2*(moe)), window:8": "[full moe moe full moe]",
		"9*window:64+mlp":            "[window:64+mlp window:64+mlp window:64+mlp window:64+mlp window:64+mlp]",
	} {
		m := Model{Layers: 5, Pattern: text}
		if got := fmt.Sprint(m.layerTypes()); got != want {
			t.Errorf("%s = %s, want %s", text, got, want)
		}
	}
}

func TestSpelledPatternsParseBack(t *testing.T) {
	rng, types := rand.New(rand.NewPCG(1, 2)), []layerType{"full+moe", "linear", "moe"}
	for range 300 {
		layers := tabulate(1+rng.IntN(40), func(int) layerType { return types[rng.IntN(len(types))] })
		if got, err := parsePattern(spellPattern(layers)); err != nil || !slices.Equal(got, layers) {
			t.Fatalf("%v is spelled %q, which gives %v, %v", layers, spellPattern(layers), got, err)
		}
	}
}

func TestPatternProblems(t *testing.T) {
	const rest = " full+mlp sparse+moe"
	for text, want := range map[string]string{
		"ful+moe": `did you mean "full"`, "full+": "is not a sublayer", "window:0": "is not a sublayer", "moe+moe": "more than one moe",
		"0*full": "not one count", "2*2*full": "not one count", "3*": "ends before", "(full": "ends before", " ": "ends before",
		"full)": "a bracket closes", "1024*(1024*(1024*full))": "more than 1024 layers", strings.Repeat("(", 1e5): "ends before",
		"full+moe":           "model.index_top_k: applies only",
		"linear+moe" + rest:  "model.linear_value_heads: is needed",
		"window+moe" + rest:  "model.window: is needed",
		"heavy+moe" + rest:   "model.output_groups: is needed",
		"sparse+moe":         "model.dense_width: applies only",
		"60*full+mlp" + rest: "have no MoE layer",
		"60*moe" + rest:      "have no attention",
		rest + " reuse+moe":  "needs latent attention",
	} {
		m := preset(t, "minimax-m3")
		m.Pattern = text
		wantProblem(t, m.Validate(), want)
	}
	for _, c := range [][3]string{
		{"glm-5.2", "reuse+mlp sparse+moe", "a sparse layer before it"},
		{"glm-5.2", "window+mlp sparse+moe", "latent attention has no window layers"},
		{"deepseek-v4-pro", "full+moe sparse+moe heavy+moe", "has no full layers"},
		{"step-3.5-flash", "window+mlp window:1+moe window:2+moe window:3+moe", "4 different windows"},
	} {
		m := preset(t, c[0])
		m.Pattern = c[1]
		wantProblem(t, m.Validate(), c[2])
	}
}
