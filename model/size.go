package model

import (
	"cmp"

	"moesim/units"
)

const (
	bf16Bytes = 2
	fp32Bytes = 4
	// Sparse attention's FP8 caches keep an FP32 scale for each block of values.
	cacheScaleBlock = 128
)

// KVBytesPerToken returns what one token adds to the cache of one layer on one
// of tp GPUs. A latent has no heads to shard, so it does not shrink with tp.
func (m Model) KVBytesPerToken(a Attention, tp int) units.Bytes {
	element := m.KV.Bits() / 8
	switch {
	case a == Linear:
		return 0
	case !m.Latent():
		return units.Bytes(2 * shard(m.KVHeads, tp) * m.HeadDim * element)
	case !m.Sparse():
		return units.Bytes((m.KVRank + m.RopeDim) * element)
	}
	// Sparse kernels keep the RoPE part in BF16 and the indexer's key in FP8,
	// whatever the precision of the latent.
	latent := m.KVRank * element
	if element == 1 {
		latent = scaledFP8Bytes(m.KVRank)
	}
	return units.Bytes(latent + m.RopeDim*bf16Bytes + scaledFP8Bytes(m.IndexDim))
}

func scaledFP8Bytes(values int) int { return values + fp32Bytes*shard(values, cacheScaleBlock) }

// StateBytes returns what one request holds in one linear-attention layer on
// one of tp GPUs: an FP32 key-by-value matrix for each value head, and the
// convolution's earlier inputs in BF16.
func (m Model) StateBytes(tp int) units.Bytes {
	keys, values := m.linearWidths(tp)
	return units.Bytes(values*m.LinearKeyDim*fp32Bytes + max(0, m.LinearConv-1)*(2*keys+values)*bf16Bytes)
}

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
	n := m.Head(1).Params()
	if !m.TiedEmbeddings {
		n *= 2
	}
	for i := range m.Layers {
		layer := m.Layer(i)
		n += sumParams(m.Projections(layer.Attention, 1))
		if layer.MoE {
			n += m.Router().Params() + m.moeParams(routed)
		} else {
			n += sumParams(m.DenseMLP(1))
		}
	}
	return n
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
	return int64(routed)*sumParams(m.Expert(1)) + sumParams(m.SharedMLP(1))
}

func sumParams(list []Matrix) (n int64) {
	for _, w := range list {
		n += w.Params()
	}
	return n
}
