package model

import (
	"cmp"
	"math"

	"moesim/units"
)

// A Matrix is the weight of one GEMM on one GPU: it maps rows of In values to
// rows of Out values. Projections that engines fuse are one Matrix.
type Matrix struct {
	In, Out   int
	Precision units.Precision
}

// Params returns the number of weights.
func (w Matrix) Params() int64 { return int64(w.In) * int64(w.Out) }

// Bytes returns the memory that the weights and their scales take.
func (w Matrix) Bytes() units.Bytes {
	return units.Bytes(math.Ceil(float64(w.Params()) * w.Precision.WeightBytes()))
}

// shard returns the largest share of n over ranks. With more ranks than n it is
// 1, which is how KV heads come to be replicated.
func shard(n, ranks int) int { return units.CeilDiv(n, ranks) }

// precision resolves the precision of a part.
func (m Model) precision(part units.Precision) units.Precision {
	return cmp.Or(part, m.Weights, units.BF16)
}

// Projections returns the attention GEMMs of one layer on one of tp GPUs. The
// output projection comes last.
func (m Model) Projections(a Attention, tp int) []Matrix {
	switch {
	case m.CountsOnly():
		return nil
	case a == Linear:
		return m.linearProjections(tp)
	case m.Latent():
		return m.latentProjections(tp)
	}
	query := shard(m.Heads, tp) * m.HeadDim
	fused := query + 2*shard(m.KVHeads, tp)*m.HeadDim
	if m.GatedAttention {
		fused += query
	}
	return []Matrix{
		{m.Hidden, fused, m.precision(m.AttentionWeights)},
		{query, m.Hidden, m.precision(m.OutputWeights)},
	}
}

// latentProjections shards the up-projections by head. The down-projections
// and the indexer have no heads to shard by, so every GPU holds them whole.
func (m Model) latentProjections(tp int) []Matrix {
	heads, p := shard(m.Heads, tp), m.precision(m.AttentionWeights)
	queryIn := cmp.Or(m.QueryRank, m.Hidden)
	list := []Matrix{
		{m.Hidden, m.QueryRank + m.KVRank + m.RopeDim, p},
		{queryIn, heads * (m.HeadDim + m.RopeDim), p},
		{m.KVRank, heads * (m.HeadDim + m.ValueDim), p},
	}
	if m.Sparse() {
		list = append(list,
			Matrix{queryIn, m.IndexHeads * m.IndexDim, p},
			Matrix{m.Hidden, m.IndexDim, p},
			Matrix{m.Hidden, m.IndexHeads, units.BF16}) // a weight for each head's score
	}
	return append(list, Matrix{heads * m.ValueDim, m.Hidden, m.precision(m.OutputWeights)})
}

func (m Model) linearProjections(tp int) []Matrix {
	keys, values := m.linearWidths(tp)
	p := m.precision(m.LinearWeights)
	return []Matrix{
		{m.Hidden, 2*keys + 2*values, p},                          // queries, keys, values and the output gate
		{m.Hidden, 2 * shard(m.LinearValueHeads, tp), units.BF16}, // each head's decay and step size
		{values, m.Hidden, p},
	}
}

// linearWidths returns the widths of one GPU's linear-attention keys and values.
func (m Model) linearWidths(tp int) (keys, values int) {
	return shard(m.LinearKeyHeads, tp) * m.LinearKeyDim, shard(m.LinearValueHeads, tp) * m.LinearValueDim
}

// DenseMLP returns a dense layer's MLP on one of tp GPUs, or nil if there is none.
func (m Model) DenseMLP(tp int) []Matrix { return m.mlp(m.DenseWidth, tp, m.DenseWeights) }

// SharedMLP returns a layer's shared experts, which run as one wide MLP, on one
// of tp GPUs, or nil if there are none.
func (m Model) SharedMLP(tp int) []Matrix {
	return m.mlp(m.SharedExperts*cmp.Or(m.SharedWidth, m.ExpertWidth), tp, m.SharedWeights)
}

// Expert returns one slice of a routed expert, or nil if there are none.
func (m Model) Expert(slices int) []Matrix { return m.mlp(m.ExpertWidth, slices, m.Weights) }

// mlp returns the fused gate and up projections, then the down projection.
func (m Model) mlp(width, ranks int, part units.Precision) []Matrix {
	if width == 0 {
		return nil
	}
	width, p := shard(width, ranks), m.precision(part)
	return []Matrix{{m.Hidden, 2 * width, p}, {width, m.Hidden, p}}
}

// Router returns a MoE layer's gate, which every GPU holds whole.
func (m Model) Router() Matrix { return Matrix{m.Hidden, m.Experts, units.BF16} }

// Head returns the output head on one of tp GPUs. The embedding table has the
// same size, and is the same memory if [Model.TiedEmbeddings] is set.
func (m Model) Head(tp int) Matrix { return Matrix{m.Hidden, shard(m.Vocab, tp), units.BF16} }
