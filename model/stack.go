package model

import (
	"cmp"

	"moesim/internal/block"
	"moesim/units"
)

// MoELayers returns the indices of the layers that have routed experts.
func (m Model) MoELayers() []int {
	var layers []int
	for i, t := range m.layerTypes() {
		if t.has(routedExperts) {
			layers = append(layers, i)
		}
	}
	return layers
}

// Stack returns the model as the simulator sees it: a list of layers, each a
// list of blocks. A model that is given by counts has none.
func (m Model) Stack() block.Stack {
	s := block.Stack{
		Hidden: m.Hidden, Vocab: m.Vocab, TiedEmbeddings: m.TiedEmbeddings, HeadWeights: m.HeadWeights,
		Streams: m.ResidualStreams, SaveEvery: m.ResidualEvery,
	}
	if m.CountsOnly() || m.Layers == 0 {
		return s
	}
	built, types := map[layerType]block.Layer{}, m.layerTypes()
	s.Layers = tabulate(m.Layers, func(i int) block.Layer {
		t := types[i]
		if built[t] == nil {
			built[t] = m.layer(t)
		}
		return built[t]
	})
	s.Draft = []block.Layer{m.layer(m.mtpType(types[m.Layers-1]))}
	return s
}

// layer builds each sublayer, followed by whatever joins it to the residual.
func (m *Model) layer(t layerType) (layer block.Layer) {
	for _, sublayer := range t.sublayers() {
		switch sublayer {
		case routedExperts:
			layer = append(layer, m.moe())
		case denseMLP:
			layer = append(layer, m.mlp(m.DenseWidth, m.DenseWeights))
		default:
			layer = append(layer, m.attention(sublayer))
		}
		if m.ResidualStreams > 0 {
			layer = append(layer, block.HyperConnection{Hidden: m.Hidden, Streams: m.ResidualStreams})
		}
		if m.ResidualEvery > 0 { // from two vectors, up to the residual and every saved copy
			layer = append(layer, block.AttentionResidual{Hidden: m.Hidden, Vectors: (units.CeilDiv(m.Layers, m.ResidualEvery) + 3) / 2})
		}
	}
	return layer
}

func (m *Model) attention(kind layerType) block.Block {
	switch {
	case kind == linearAttention:
		return m.linear()
	case m.Compressed():
		return m.compressed(kind)
	case m.Latent():
		return m.latent(kind)
	}
	gqa := block.GQA{
		Hidden: m.Hidden, Heads: m.Heads, KVHeads: m.KVHeads, HeadDim: m.HeadDim, ValueDim: m.ValueDim,
		Gated: m.GatedAttention, HeadGate: m.HeadGate, JointQKNorm: m.JointQKNorm, KeysAsValues: m.KeysAsValues,
		Input: m.precision(m.AttentionWeights), Output: m.precision(m.OutputWeights), KV: m.KV,
	}
	switch {
	case kind == sparseAttention:
		return block.SparseGQA{GQA: gqa, IndexHeads: m.IndexHeads, IndexDim: m.IndexDim, TopK: m.IndexTopK}
	case kind.has(localAttention):
		gqa.Span, gqa.KeysAsValues = block.Span{Limit: cmp.Or(kind.ownWindow(), m.Window), Resets: m.Chunked}, false
		gqa.Heads, gqa.KVHeads = m.windowHeads()
		gqa.HeadDim = cmp.Or(m.WindowHeadDim, m.HeadDim)
	}
	return gqa
}

func (m *Model) windowHeads() (heads, kvHeads int) {
	return cmp.Or(m.WindowHeads, m.Heads), cmp.Or(m.WindowKVHeads, m.KVHeads)
}

func (m *Model) latent(kind layerType) block.Block {
	mla := block.MLA{
		Hidden: m.Hidden, Heads: m.Heads, HeadDim: m.HeadDim, RopeDim: m.RopeDim, ValueDim: m.ValueDim,
		QueryRank: m.QueryRank, KVRank: m.KVRank, Gated: m.GatedAttention,
		Input: m.precision(m.AttentionWeights), Output: m.precision(m.OutputWeights), KV: m.KV,
	}
	switch kind {
	case sparseAttention:
		return block.SparseMLA{MLA: mla, IndexHeads: m.IndexHeads, IndexDim: m.IndexDim, TopK: m.IndexTopK}
	case reusedAttention:
		return block.SparseMLA{MLA: mla, TopK: m.IndexTopK}
	}
	return mla
}

func (m *Model) compressed(kind layerType) block.Block {
	a := block.Compressed{
		Hidden: m.Hidden, Heads: m.Heads, HeadDim: m.HeadDim, RopeDim: m.RopeDim, QueryRank: m.QueryRank,
		OutputGroups: m.OutputGroups, OutputRank: m.OutputRank, Window: cmp.Or(kind.ownWindow(), m.Window),
		Input: m.precision(m.AttentionWeights), Output: m.precision(m.OutputWeights), KV: m.KV,
	}
	switch kind {
	case sparseAttention:
		a.Ratio, a.IndexHeads, a.IndexDim, a.TopK = m.SparseCompression, m.IndexHeads, m.IndexDim, m.IndexTopK
	case heavyAttention:
		a.Ratio = m.HeavyCompression
	}
	return a
}

func (m *Model) linear() block.Block {
	shape := block.Recurrent{
		Hidden: m.Hidden, KeyHeads: m.LinearKeyHeads, KeyDim: m.LinearKeyDim,
		ValueHeads: m.LinearValueHeads, ValueDim: m.LinearValueDim,
		Conv: m.LinearConv, BF16State: m.BF16State, Weights: m.precision(m.LinearWeights),
	}
	switch m.LinearKind {
	case kda:
		return block.KDA{Recurrent: shape, GateRank: m.LinearGateRank}
	case mamba2:
		return block.Mamba2{Recurrent: shape}
	case lightning:
		return block.Lightning{Recurrent: shape}
	}
	return block.DeltaNet{Recurrent: shape}
}

func (m *Model) moe() block.MoE {
	moe := block.MoE{
		Experts: m.Experts, ZeroExperts: m.ZeroExperts, TopK: m.TopK, Biased: m.Gate == SigmoidBias,
		Routed: m.mlp(m.ExpertWidth, m.Weights),
		Shared: m.mlp(m.SharedExperts*cmp.Or(m.SharedWidth, m.ExpertWidth), m.SharedWeights),
	}
	if m.ExpertLatent > 0 {
		moe.Routed.Hidden, moe.Outer = m.ExpertLatent, m.Hidden
	}
	return moe
}

func (m *Model) mlp(width int, part units.Precision) block.MLP {
	return block.MLP{Hidden: m.Hidden, Width: width, Ungated: m.UngatedMLP, Weights: m.precision(part)}
}

// precision resolves the precision of a part.
func (m *Model) precision(part units.Precision) units.Precision {
	return cmp.Or(part, m.Weights, units.BF16)
}
