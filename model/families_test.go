package model

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"moesim/internal/block"
	"moesim/units"
)

// familyConfigs returns the configs of the current families, by the name that they read as.
func familyConfigs(t *testing.T) map[string]Model {
	t.Helper()
	models := map[string]Model{}
	for _, folder := range []string{"configs", "configs/reconstructed", "cases/configs"} {
		files, err := os.ReadDir(dataPath(t, folder))
		if err != nil {
			t.Fatal(err)
		}
		for _, f := range files {
			if !strings.Contains(f.Name(), ".json") || strings.Contains(f.Name(), quantFile) {
				continue
			}
			m, err := ReadConfig(filepath.Join(dataPath(t, folder), f.Name()))
			if err != nil {
				t.Fatal(err)
			}
			if strings.Contains(m.Unverified, "unknown keys") {
				t.Errorf("%s: %s", m.Name, m.Unverified)
			}
			models[m.Name] = m
		}
	}
	return models
}

// withoutNotes leaves what decides a model's figures.
func withoutNotes(m Model) Model {
	m.Name, m.Aliases, m.Source, m.Checked, m.Unverified, m.Drafts = "", nil, "", "", "", nil
	for _, p := range m.parts() {
		*p.precision = m.precision(*p.precision)
		if !p.present {
			*p.precision = ""
		}
	}
	return m
}

func TestFamilyPresetsEqualTheirConfigs(t *testing.T) {
	// These files have no Hugging Face name, or are known to lack something.
	differing := map[string]func() Model{
		"ernie-4.5-21b":      func() Model { return preset(t, "ernie-4.5-21b-a3b") },
		"mimo-v2-flash":      func() Model { return preset(t, "mimo-v2-flash").Quantize(units.BF16) },
		"mistral-large-3":    func() Model { return preset(t, "mistral-large-3").Quantize(units.BF16) },
		"qwen3-30b-awq-g128": func() Model { m := preset(t, "qwen3-30b-a3b"); m.Weights = units.INT4G128; return m },
		"qwen3.5-gptq":       func() Model { return preset(t, "qwen3.5-35b-a3b").Quantize(units.INT4G128) },
	}
	for name, got := range familyConfigs(t) {
		var want Model
		if other := differing[name]; other != nil {
			want = other()
		} else {
			want = preset(t, name)
		}
		if strings.Contains(name, "Step-3.7") { // an edited copy, without the windowed layers' heads or the gate
			want.WindowHeads, want.HeadGate, want.MaxContext = 0, false, 65536
		}
		if got, want := withoutNotes(got), withoutNotes(want); !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\nconfig %+v\npreset %+v", name, got, want)
		}
	}
}

// Billions, summed by hand from each family's code, without draft layers or vision towers.
func TestFamilyParameters(t *testing.T) {
	for name, want := range map[string][2]float64{
		"deepseek-v4-pro": {1573.0, 49.8}, "deepseek-v4-flash": {284.3, 13.8}, "kimi-k3": {2779.5, 105.4},
		"kimi-linear-48b-a3b": {49.12, 3.5}, "minimax-m3": {426.2, 26.0}, "glm-5.1": {743.9, 41.8}, "glm-5.2": {743.4, 41.3},
		"nemotron-3-nano": {31.6, 3.6}, "nemotron-3-super": {120.7, 12.8}, "nemotron-3-ultra": {549.3, 56.1},
		"qwen3.6-35b-a3b": {34.7, 3.5}, "gemma-4-26b-a4b": {25.2, 3.8}, "step-3.5-flash": {197.0, 12.0}, "longcat-flash": {560.7, 28.0},
	} {
		m := preset(t, name)
		near(t, name+" total", float64(m.TotalParams())/1e9, want[0], 0.06) // the sums have one decimal
		near(t, name+" active", float64(m.ActiveParams())/1e9, want[1], 0.06)
	}
	// Makers' own totals. Hy3's includes its draft layer, and Mistral's a vision tower.
	for name, want := range map[string]float64{
		"qwen3-coder-480b-a35b": 480, "hunyuan-a13b": 80, "hy3": 298.8, "mistral-large-3": 675, "minimax-m1": 456, "mimo-v2-flash": 309,
	} {
		m := preset(t, name)
		m.Layers += m.DraftLayers
		near(t, name+" total", float64(m.TotalParams())/1e9, want, want/100)
	}
	// ERNIE's name rounds down. Its sum is 28 x attention + an MLP + 27 x (66 experts + a router) + two embeddings.
	const ernie = 2560 * (28*(2*2560+2*512) + 3*12288 + 27*(66*3*1536+64) + 2*103424)
	near(t, "ERNIE total", float64(preset(t, "ernie-4.5-21b-a3b").TotalParams()), ernie, 0)
}

// Published sizes of checkpoints, which include a draft layer where one is named.
func TestFamilyCheckpointSizes(t *testing.T) {
	const gb, gib = 1e9, 1 << 30
	for _, c := range []struct {
		name      string
		draft     layerType
		bf16Draft bool
		want      float64
	}{
		{"deepseek-v4-pro", "window+moe", false, 805 * gib}, {"deepseek-v4-flash", "window+moe", false, 148.66 * gib},
		{"glm-5.2", "sparse+moe", true, 1510 * gb}, {"glm-5.2-nvfp4", "sparse+moe", true, 465 * gb},
		{"kimi-k3", "", false, 1561 * gb}, {"kimi-linear-48b-a3b", "", false, 91.5 * gib},
		{"minimax-m3-mxfp8", "", false, 444 * gb}, {"minimax-m3-nvfp4", "", false, 250 * gb},
	} {
		m := preset(t, c.name)
		got := gpuBytes(m, 1)
		if c.bf16Draft {
			m = m.Quantize(units.BF16)
		}
		if c.draft != "" {
			m.Layers, m.Pattern, m.Vocab = 1, string(c.draft), 0
			got += gpuBytes(m, 1)
		}
		near(t, c.name+" bytes", float64(got), c.want, c.want/100)
	}
	awq := preset(t, "qwen3-30b-a3b")
	awq.Weights = units.INT4G128
	near(t, "Qwen3-30B with groups of 128, GiB", gpuBytes(awq, 1).GiB(), 15.7, 0.1)
}

// cacheOf sums what one GPU holds: bytes a token, and MB a request of full windows and of state.
func cacheOf(m Model, s block.Split) (token, windowsMB, stateMB float64) {
	for _, g := range block.Groups(m.Stack().Layers...) {
		f, n := g.Footprint(s), float64(g.Count)
		token += n * f.TokenBytes
		windowsMB += n * f.WindowBytes * float64(f.Window) / 1e6
		stateMB += n * float64(f.StateBytes) / 1e6
	}
	return token, windowsMB, stateMB
}

// The figures follow from the shapes of the engines' cache tensors.
func TestFamilyCaches(t *testing.T) {
	const bf16, fp8 = units.BF16, units.FP8
	for _, c := range []struct {
		name                  string
		kv                    units.Precision
		tp, dcp               int
		token, windows, state float64
	}{
		{"deepseek-v4-pro", bf16, 1, 1, 9848, 8.0, 18.7}, {"deepseek-v4-pro", fp8, 8, 1, 5511, 4.6, 18.7},
		{"deepseek-v4-flash", bf16, 4, 1, 6880, 5.6, 12.2}, {"deepseek-v4-flash", fp8, 1, 1, 3850, 3.2, 12.2},
		{"kimi-k3", bf16, 1, 1, 27648, 0, 449.4}, {"kimi-k3", fp8, 8, 1, 13824, 0, 449.4 / 8},
		{"kimi-k3", fp8, 8, 8, 13824 / 8, 0, 449.4 / 8}, {"kimi-linear-48b-a3b", bf16, 1, 1, 8064, 0, 43.4},
		{"minimax-m3", bf16, 1, 1, 137472, 0, 0}, {"minimax-m3", fp8, 1, 1, 76032, 0, 0},
		{"minimax-m3", bf16, 4, 1, 45312, 0, 0}, {"minimax-m3", fp8, 8, 1, 29952, 0, 0}, {"minimax-m3", fp8, 8, 2, 29952 / 2, 0, 0},
		{"glm-5.2", bf16, 8, 1, 92628, 0, 0}, {"glm-5.2", fp8, 1, 1, 53940, 0, 0},
		{"nemotron-3-nano", bf16, 1, 1, 6144, 0, 49.1}, {"nemotron-3-super", bf16, 1, 1, 8192, 0, 170.2},
		{"nemotron-3-ultra", fp8, 1, 1, 6144, 0, 408.0}, {"nemotron-3-ultra", bf16, 8, 1, 6144, 0, 408.0 / 8},
		{"qwen3.6-35b-a3b", bf16, 1, 1, 20480, 0, 64.4}, {"longcat-flash", bf16, 8, 1, 64512, 0, 0},
		{"gemma-4-26b-a4b", bf16, 1, 1, 20480, 209.7, 0}, {"gemma-4-26b-a4b", bf16, 8, 1, 10240, 209.7 / 8, 0},
		{"step-3.5-flash", bf16, 1, 1, 49152, 69.2, 0},
	} {
		m := preset(t, c.name)
		m.KV = c.kv
		token, windows, state := cacheOf(m, block.Split{TP: c.tp, DCP: c.dcp, Slices: c.tp})
		near(t, c.name+" bytes a token", token, c.token, 1)
		near(t, c.name+" MB of windows", windows, c.windows, 0.06)
		near(t, c.name+" MB of state", state, c.state, 0.06)
	}
	k3 := preset(t, "kimi-k3")
	k3.BF16State = true
	_, _, state := cacheOf(k3, block.Whole)
	near(t, "Kimi-K3's MB of BF16 state", state, 232.3, 0.06)
}

// With w bytes whole on every GPU and d divided, tp 1 holds w + d and tp 2 holds w + d/2.
func TestKimiK3ReplicatedWeights(t *testing.T) {
	m := preset(t, "kimi-k3")
	near(t, "GB that TP copies", float64(2*gpuBytes(m, 2)-gpuBytes(m, 1))/1e9, 11.5, 0.06)
}
