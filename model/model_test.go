package model

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"moesim/input"
	"moesim/internal/block"
	"moesim/units"
)

func preset(t testing.TB, name string) Model {
	t.Helper()
	m, ok := Preset(name)
	if !ok {
		t.Fatalf("no preset %q", name)
	}
	return m
}

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s = %.6g, want %.6g within %.3g", what, got, want, tolerance)
	}
}

func wantProblem(t *testing.T, err error, want string) {
	t.Helper()
	if !input.IsProblem(err) || !strings.Contains(err.Error(), want) {
		t.Errorf("error = %v; want a problem with %q", err, want)
	}
}

// gpuBytes sums the weights on one GPU under tensor parallelism.
func gpuBytes(m Model, tp int) (sum units.Bytes) {
	stack := m.Stack()
	for _, layer := range stack.Layers {
		for _, b := range layer {
			sum += block.Bytes(underTP(b, tp).Matrices...)
		}
		if routed := layer.Routed(); routed != nil {
			sum += units.Bytes(m.Experts) * block.Bytes(routed.Expert(tp)...)
		}
	}
	return sum + 2*block.Bytes(stack.Head(tp))
}

func underTP(b block.Block, tp int) block.Footprint {
	return b.Footprint(block.Split{TP: tp, DCP: 1, Slices: tp})
}

var toy = Model{Hidden: 4096, Experts: 8, TopK: 2, SharedParams: 8e9, ExpertParams: 8e9}

func TestPublishedParameterCounts(t *testing.T) {
	for name, want := range map[string]struct{ total, active, tolerance float64 }{
		"mixtral-8x7b": {46.7, 12.9, 0.05}, "mixtral-8x22b": {141, 39, 0.5}, "deepseek-v3": {671, 37, 0.6},
		"qwen3-235b-a22b": {235, 22, 0.5}, "deepseek-v2-lite": {15.7, 2.4, 0.3}, "phi-3.5-moe": {42, 6.6, 0.2},
		"qwen3-next-80b-a3b": {80, 3, 0.9}, "llama-3.1-8b": {8, 8, 0.05},
	} {
		m := preset(t, name)
		near(t, name+" total", float64(m.TotalParams())/1e9, want.total, want.tolerance)
		near(t, name+" active", float64(m.ActiveParams())/1e9, want.active, want.tolerance)
	}
}

func TestMixtralSizes(t *testing.T) {
	m := preset(t, "mixtral-8x7b")
	near(t, "BF16 GiB", gpuBytes(m, 1).GiB(), 86.99, 0.01)
	ideal := units.Bytes(m.TotalParams())
	near(t, "idealised FP8 GiB", ideal.GiB(), 43.49, 0.01)
	// The two embedding matrices keep their second byte.
	near(t, "FP8 GiB", gpuBytes(m.Quantize(units.FP8), 1).GiB(), (ideal + 2*32000*4096).GiB(), 0.02)
}

func TestBuddyGPT(t *testing.T) {
	m := preset(t, "buddygpt-0.7b")
	total, active := m.MoELayerParams()
	got := []int64{block.Params(m.moe().Expert(1)...), block.Params(m.moe().Shared.Matrices(1)...), total, active}
	if want := []int64{1_179_648, 2_359_296, 21_233_664, 4_718_592}; !slices.Equal(got, want) {
		t.Errorf("expert, shared, total, active = %v, want %v", got, want)
	}
	near(t, "parameters", float64(m.TotalParams()), 0.80e9, 0.005e9)
}

func TestCountsOnly(t *testing.T) {
	m := toy
	if err := m.Validate(); err != nil || !m.CountsOnly() || m.Stack().Layers != nil {
		t.Errorf("Validate = %v; want a valid model without blocks", err)
	}
	m.Layers = 32
	total, active := m.MoELayerParams()
	if got, want := []int64{m.TotalParams(), m.ActiveParams(), total, active}, []int64{72e9, 24e9, 2e9, 0.5e9}; !slices.Equal(got, want) {
		t.Errorf("counts = %v, want %v", got, want)
	}
}

// The figures are from vllm-project/vllm issues 33155 and 21348, and vllm-project/recipes.
func TestLoggedMemory(t *testing.T) {
	near(t, "gpt-oss-120b GiB", gpuBytes(preset(t, "gpt-oss-120b"), 1).GiB(), 64.38, 6.4)
	for _, c := range []struct {
		name string
		kv   units.Precision
		tp   int
		want units.Bytes
	}{
		{"qwen3-235b-a22b-fp8", units.BF16, 4, 48_128},
		{"qwen3-235b-a22b-fp8", units.BF16, 8, 48_128}, // 4 KV heads replicate
		{"qwen3-235b-a22b-fp8", units.FP8, 1, 2 * 48_128},
		{"kimi-k2.5", units.BF16, 8, 70_272},
		{"deepseek-v3", units.BF16, 1, 70_272},
		{"deepseek-v3", units.FP8, 16, 70_272 / 2},
		{"deepseek-v3.2", units.BF16, 8, 61 * (1152 + 132)},
		{"deepseek-v3.2", units.FP8, 8, 61 * (656 + 132)},
		{"qwen3.5-397b-a17b", units.BF16, 1, 15 * 2048},
	} {
		m := preset(t, c.name)
		m.KV = c.kv
		var got units.Bytes
		for _, layer := range m.Stack().Layers {
			got += units.Bytes(underTP(layer[0], c.tp).TokenBytes)
		}
		if got != c.want {
			t.Errorf("%s, %s KV, tp %d: %d bytes a token, want %d", c.name, c.kv, c.tp, got, c.want)
		}
	}
}

func TestStateBytes(t *testing.T) {
	m := preset(t, "qwen3.5-397b-a17b")
	const want = 64*128*128*4 + 3*12288*2
	linear := m.Stack().Layers[0][0]
	if whole, eighth := underTP(linear, 1).StateBytes, underTP(linear, 8).StateBytes; whole != want || eighth != want/8 {
		t.Errorf("state = %d, and %d at tp 8; want %d and an eighth", whole, eighth, want)
	}
}

func TestShardedShapes(t *testing.T) {
	v3, qwen := preset(t, "deepseek-v3.1-nvfp4").Stack(), preset(t, "qwen3-235b-a22b").Stack()
	for want, got := range map[string][]block.Matrix{
		"[{7168 2112 bf16} {1536 3072 bf16} {512 4096 bf16} {2048 7168 nvfp4}]": underTP(v3.Layers[0][0], 8).Matrices,
		"[{7168 512 nvfp4} {256 7168 nvfp4}]":                                   v3.Layers[3].Routed().Expert(8),
		"[{7168 4608 nvfp4} {2304 7168 nvfp4}]":                                 underTP(v3.Layers[0][1], 8).Matrices,
		"[{7168 16160 bf16}]":                                                   {v3.Head(8)},
		"[{4096 1280 bf16} {1024 4096 bf16}]":                                   underTP(qwen.Layers[0][0], 8).Matrices,
		"[{4096 128 bf16}]":                                                     underTP(qwen.Layers[0][1], 8).Matrices,
	} {
		if fmt.Sprint(got) != want {
			t.Errorf("matrices = %v, want %s", got, want)
		}
	}
}

// pattern spells the first layers: Full, Window or Linear, in upper case if MoE.
func pattern(m Model, layers int) string {
	types := m.layerTypes()
	return strings.Join(tabulate(layers, func(i int) string {
		letter := string(types[i][:1])
		if types[i].has(routedExperts) {
			return strings.ToUpper(letter)
		}
		return letter
	}), "")
}

func TestLayerPatterns(t *testing.T) {
	for name, want := range map[string]string{
		"deepseek-v3": "fffFFFFF", "gpt-oss-20b": "WFWFWFWF", "llama-4-maverick": "wWwFwWwF", "qwen3.5-397b-a17b": "LLLFLLLF", "qwen3-32b": "ffffffff",
	} {
		if got := pattern(preset(t, name), 8); got != want {
			t.Errorf("%s: layers %s, want %s", name, got, want)
		}
	}
}

func TestValidate(t *testing.T) {
	for want, change := range map[string]func(*Model){
		"model.top_k: a token cannot use 300 of 256": func(m *Model) { m.TopK = 300 },
		"model.top_k: is needed":                     func(m *Model) { m.TopK = 0 },
		"model.layers: 3 layers leave no MoE":        func(m *Model) { m.Layers = 3 },
		"model.layers: 9.2":                          func(m *Model) { m.Layers = math.MaxInt64 },
		"model.hidden: -1 is out of range":           func(m *Model) { m.Hidden = -1 },
		"model.expert_groups: 8 groups do not":       func(m *Model) { m.Experts = 100 },
		"model.groups_per_token: 4 groups of 1":      func(m *Model) { m.Experts = 8 },
		"model.kv: ":                                 func(m *Model) { m.KV = units.INT4 },
		"model.kv_heads: latent":                     func(m *Model) { m.KVHeads = 8 },
		"model.window: applies only":                 func(m *Model) { m.Window = 128 },
		"model.chunked: applies only":                func(m *Model) { m.Chunked = true },
		"model.index_heads: is needed":               func(m *Model) { m.IndexTopK = 2048 },
		"model.dense_width: applies only":            func(m *Model) { m.DenseLayers = 0 },
		"model.linear_weights: applies only":         func(m *Model) { m.LinearWeights = units.BF16 },
		"model.heads: applies only":                  func(m *Model) { m.SharedParams = 1e9 },
		"model.skew_sigma: NaN":                      func(m *Model) { m.SkewSigma = math.NaN() },
		`did you mean "sigmoid"`:                     func(m *Model) { m.Gate = "sigmod" },
		"model.expert_params: is needed":             func(m *Model) { *m = toy; m.ExpertParams = 0 },
		"more than the limit": func(m *Model) {
			m.Layers, m.Hidden, m.Experts, m.SharedExperts, m.ExpertWidth = maxLayers, maxWidth, maxExperts, maxExperts, maxWidth
		},
	} {
		m := preset(t, "deepseek-v3")
		change(&m)
		wantProblem(t, m.Validate(), want)
	}
}

func TestSkewEstimate(t *testing.T) {
	for _, name := range []string{"mixtral-8x7b", "gpt-oss-20b", "deepseek-v3", "qwen3-235b-a22b"} {
		m := preset(t, name)
		fitted, _ := m.Skew()
		m.SkewSigma = 0
		estimate, _ := m.Skew()
		near(t, name+" sigma", estimate, fitted, 0.01)
	}
	if sigma, _ := (Model{Experts: 2}).Skew(); sigma <= 0 {
		t.Errorf("sigma for 2 experts = %v, want some skew", sigma)
	}
}
