package model

import (
	"cmp"

	"moesim/internal/block"
)

// TotalParams returns the parameters of the decoder and its embeddings,
// without draft layers.
func (m Model) TotalParams() int64 { return m.params(m.Experts) }

// ActiveParams returns the parameters that one token uses, both embedding
// matrices included.
func (m Model) ActiveParams() int64 { return m.params(m.TopK) }

// params counts the model with so many routed experts in each MoE layer.
func (m Model) params(routed int) int64 {
	if m.CountsOnly() {
		return int64(m.SharedParams + float64(routed)*m.ExpertParams)
	}
	return m.Stack().Params(routed)
}

// MoELayerParams returns the parameters of one MoE layer's routed and shared
// experts, and those that one token uses. A model given by counts without a
// number of layers is taken as one layer.
func (m Model) MoELayerParams() (total, active int64) {
	return m.moeParams(m.Experts), m.moeParams(m.TopK)
}

func (m Model) moeParams(routed int) int64 {
	if m.CountsOnly() {
		return int64(float64(routed) * m.ExpertParams / float64(cmp.Or(m.Layers, 1)))
	}
	moe := m.moe()
	return int64(routed)*block.Params(moe.Expert(1)...) + block.Params(moe.Shared.Matrices(1)...)
}
