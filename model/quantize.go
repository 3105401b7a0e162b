package model

import (
	"moesim/units"
)

// A part is a set of matrices whose precision may differ from the headline.
type part struct {
	key, name string
	precision *units.Precision
	present   bool
}

// parts lists the parts in a fixed order, those that the model lacks included.
func (m *Model) parts() []part {
	const attention = "attention of a given shape"
	return []part{
		{"attention_weights", attention, &m.AttentionWeights, m.Heads > 0},
		{"output_weights", attention, &m.OutputWeights, m.Heads > 0},
		{"linear_weights", "linear attention", &m.LinearWeights, m.LinearValueHeads > 0},
		{"shared_weights", "shared experts", &m.SharedWeights, m.SharedExperts > 0},
		{"dense_weights", "both experts and dense layers", &m.DenseWeights, m.Experts > 0 && m.hasDenseMLPs()},
	}
}

// Quantize returns the model as a checkpoint with headline precision p holds
// it. Checkpoints leave sensitive parts in BF16, so the mix is that of a preset
// with this architecture and precision, or else the format's usual one. The KV
// cache keeps its precision.
func (m Model) Quantize(p units.Precision) Model {
	if p == m.precision("") {
		return m
	}
	mix := m.mixFor(p)
	m.Weights, m.HeadWeights = p, mix.HeadWeights
	from := mix.parts()
	for i, part := range m.parts() {
		*part.precision = ""
		if part.present {
			*part.precision = *from[i].precision
		}
	}
	return m
}

// mixFor prefers the model's own release in a precision, since those of one architecture may differ in their mix.
func (m Model) mixFor(p units.Precision) Model {
	like := func(preset Model) bool { return preset.Weights == p && sameArchitecture(preset, m) }
	if own := m.Name + "-" + string(p); presetTexts()[own] != "" && like(loadPreset(own)) {
		return loadPreset(own)
	}
	for preset := range presetsStating(string(p)) {
		if like(preset) {
			return preset
		}
	}
	return m.usualMix(p)
}

// usualMix returns a model that holds only the precisions of the parts.
func (m Model) usualMix(p units.Precision) Model {
	const kept = units.BF16
	switch {
	case m.Experts == 0 || p.Bits() > 4:
		return Model{}
	case p == units.INT4 || p == units.INT4G128: // routed experts alone, as in Kimi-K2.5
		return Model{AttentionWeights: kept, OutputWeights: kept, LinearWeights: kept, SharedWeights: kept, DenseWeights: kept}
	default: // every MLP, as in gpt-oss and most of NVIDIA's NVFP4 checkpoints
		return Model{AttentionWeights: kept, OutputWeights: kept, LinearWeights: kept}
	}
}
