package model

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"moesim/units"
)

func TestPresets(t *testing.T) {
	for _, name := range Presets() {
		m := preset(t, name)
		if err := m.Validate(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if m.Source == "" || m.Checked == "" || m.Weights == "" || m.KV == "" || (m.SkewSigma > 0) != (m.Experts > 0) {
			t.Errorf("%s lacks a source, date, precision or skew: %+v", name, m)
		}
		for _, alias := range append(m.Aliases, name) {
			for _, spelling := range []string{strings.ToUpper(alias), alias[strings.Index(alias, "/")+1:]} {
				if got := preset(t, spelling).Name; got != name {
					t.Errorf("%q finds %s, want %s", spelling, got, name)
				}
			}
		}
	}
	for _, name := range []string{"", "bf16", "v3", "deepseek-ai/", "../model"} {
		if m, ok := Preset(name); ok {
			t.Errorf("%q finds %s", name, m.Name)
		}
	}
}

// mix spells the headline precision and the parts that differ from it.
func mix(m Model) string {
	words := []string{string(m.Weights)}
	for _, p := range m.parts() {
		if m.precision(*p.precision) != m.Weights {
			words = append(words, fmt.Sprint(strings.TrimSuffix(p.key, "_weights"), "=", *p.precision))
		}
	}
	return strings.Join(words, " ")
}

func TestQuantize(t *testing.T) {
	for _, c := range [][3]string{
		{"deepseek-r1", "nvfp4", "nvfp4 attention=bf16"},
		{"deepseek-r1-nvfp4-v1", "nvfp4", "nvfp4 attention=bf16 output=bf16"},
		{"qwen3-235b-a22b", "nvfp4", "nvfp4"},
		{"qwen3.5-397b-a17b", "nvfp4", "nvfp4 attention=bf16 output=bf16 linear=bf16 shared=bf16"},
		{"kimi-k2.5", "fp8", "fp8"},
		{"gpt-oss-120b", "bf16", "bf16"},
		{"mixtral-8x7b", "mxfp4", "mxfp4 attention=bf16 output=bf16"},
		{"glm-5", "int4", "int4 attention=bf16 output=bf16 shared=bf16 dense=bf16"},
		{"qwen3-32b", "int4", "int4"},
	} {
		before := preset(t, c[0])
		after := before.Quantize(units.Precision(c[1]))
		if got := mix(after); got != c[2] || after.KV != before.KV {
			t.Errorf("%s in %s = %s with %s KV; want %s with %s", c[0], c[1], got, after.KV, c[2], before.KV)
		}
	}
}

func TestQuantizeKeepsModelsValid(t *testing.T) {
	for _, m := range append(slices.Collect(presetsStating("")), toy) {
		for _, p := range []units.Precision{units.FP8Tensor, units.NVFP4, units.MXFP4, units.INT4} {
			q := m.Quantize(p)
			if err := q.Validate(); err != nil || q.Weights != p || q.TotalParams() != m.TotalParams() {
				t.Errorf("%s in %s: %v, %s, %d parameters", m.Name, p, err, q.Weights, q.TotalParams())
			}
		}
	}
}

func BenchmarkPresetByAlias(b *testing.B) {
	for b.Loop() {
		preset(b, "nvidia/DeepSeek-R1-0528-FP4-V2")
	}
}

func BenchmarkEveryPreset(b *testing.B) {
	for b.Loop() {
		for _, name := range Presets() {
			preset(b, name)
		}
	}
}
