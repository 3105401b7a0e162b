package model

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"testing"

	"moesim/units"
)

func TestNamesAsPeopleTypeThem(t *testing.T) {
	for _, c := range []struct {
		typed, sizes string
		weights      units.Precision
		context      int
	}{
		{"MiniMaxAI/MiniMax-M2.7", "minimax-m2.5", units.FP8, 196608},
		{"GLM-5.1-FP8", "glm-5", units.FP8, 202752},
		{"moonshotai/Kimi-K2-Thinking", "kimi-k2", units.INT4, 262144},
		{"nvidia/Kimi-K2-Thinking-NVFP4", "kimi-k2", units.NVFP4, 262144},
		{"Kimi-K2-Instruct-0905", "kimi-k2", units.FP8, 262144},
		{"Qwen3-235B-A22B-Instruct-2507", "qwen3-235b-a22b", units.BF16, 262144},
		{"Qwen/Qwen3-235B-A22B-Thinking-2507-FP8", "qwen3-235b-a22b", units.FP8, 262144},
		{"Qwen3-30B-A3B-FP8", "qwen3-30b-a3b", units.FP8, 40960},
		{"qwen3-30b", "qwen3-30b-a3b", units.BF16, 40960},
		{"Qwen/Qwen3-32B-GPTQ-Int4", "qwen3-32b", units.INT4, 40960},
		{"RedHatAI/Meta-Llama-3.1-70B-Instruct-FP8-dynamic", "llama-3.1-70b", units.FP8, 131072},
		{"llama3.1_8b", "llama-3.1-8b", units.BF16, 131072},
		{"models--unsloth--DeepSeek-V3.1-Terminus-BF16", "deepseek-v3", units.BF16, 163840},
		{"unsloth/gpt-oss-20b", "gpt-oss-20b", units.MXFP4, 131072},
	} {
		m, assumed, ok := Lookup(c.typed)
		if !ok || m.Validate() != nil || m.TotalParams() != preset(t, c.sizes).TotalParams() ||
			m.Weights.Bits() != c.weights.Bits() || m.MaxContext != c.context {
			t.Errorf("%+v: found %q in %s with a context of %d", c, m.Name, m.Weights, m.MaxContext)
			continue
		}
		if _, exact := Preset(c.typed); !exact && !strings.Contains(assumed, string(m.Weights)) {
			t.Errorf("%s: the note is %q", c.typed, assumed)
		}
		again, _, _ := Lookup(m.Name) // a saved scenario has this name
		again.Aliases = m.Aliases
		if !reflect.DeepEqual(again, m) {
			t.Errorf("%s is saved as %s, which is another model", c.typed, m.Name)
		}
	}
}

func TestOtherSizesAndArchitecturesAreNeitherFoundNorSuggested(t *testing.T) {
	for name := range strings.FieldsSeq(`Qwen3-8B Qwen3-14B-FP8 Qwen3-VL-235B-A22B-Instruct Qwen2.5-32B Qwen3-30B-A6B Qwen3-Omni-30B-A3B
		DeepSeek-R1-Distill-Llama-70B DeepSeek-R1-0528-Qwen3-8B DeepSeek-V2 DeepSeek-V2-Chat DeepSeek-V1 DeepSeek-R2 DeepSeek-R1-NextN
		GLM-4.5 GLM-5V GLM-5-Air GLM-5.9 Llama-3.1-405B Llama-3.2-8B Mistral-7B Mixtral-8x2B gpt-oss-12b gpt-oss-120b-Eagle3
		MiniMax-M2.5-REAP-139B Kimi-K4 Phi-3.5-mini-instruct Qwen3-32B-GPTQ-Int8 Qwen3-32B-GGUF Qwen3-32B-FP8-NVFP4
		Qwen3-32B-1000 fp8 instruct - / . `) {
		if m, _, ok := Lookup(name); ok || Suggest(name) != nil {
			t.Errorf("%s finds %q and suggests %v", name, m.Name, Suggest(name))
		}
	}
}

func TestSuggestionsMendSlipsAndCompleteNames(t *testing.T) {
	for typed, want := range map[string][]string{
		"mixtral":            {"mixtral-8x22b", "mixtral-8x7b"},
		"hunyuan":            {"hunyuan-a13b"},
		"mixtral-8x7":        {"mixtral-8x7b"},
		"mistral-8x7b":       {"mixtral-8x7b"},
		"deepsek-v3":         {"deepseek-v3"},
		"qwne3-30b-a3b-fp8":  {"qwen3-30b-a3b-fp8"},
		"meta-llama/Llama-4": {"llama-4-maverick", "llama-4-scout"},
	} {
		_, _, found := Lookup(typed)
		if got := Suggest(typed); found || !slices.Equal(got, want) {
			t.Errorf("%s suggests %v, want %v", typed, got, want)
		}
	}
}

// The rules must lead each preset's own names to its sizes, without the help of the exact match.
func TestRulesAgreeWithThePresets(t *testing.T) {
	for want := range presetsStating("") {
		for _, name := range append(want.Aliases, want.Name) {
			if m, _, ok := Lookup(name + "-hf"); ok && m.TotalParams() != want.TotalParams() {
				t.Errorf("%s leads to %s, not to the sizes of %s", name, m.Name, want.Name)
			}
		}
	}
	for _, r := range rules().Releases {
		name := strings.TrimSuffix(r.Names[0]+"-"+r.Word, "-")
		if m, _, ok := Lookup(name); !ok || m.TotalParams() != preset(t, r.Preset).TotalParams() {
			t.Errorf("the release %s leads to %q", name, m.Name)
		}
	}
}

func TestNamesOfMeasuredRuns(t *testing.T) {
	for _, row := range dataRows(t, "serving/more.csv") {
		base, _, known := Lookup(row["model"])
		m, _, found := Lookup(row["checkpoint"])
		weights := cmp.Or(units.Precision(row["weight_dtype"]), m.Weights)
		if !known || !found || m.TotalParams() != base.TotalParams() || m.Weights != weights && m.Weights != weights+"-tensor" {
			t.Fatalf("%s and %s in %s lead to %q and %q in %s", row["model"], row["checkpoint"], weights, base.Name, m.Name, m.Weights)
		}
	}
}
