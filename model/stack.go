package model

import (
	"cmp"

	"moesim/internal/block"
	"moesim/units"
)

// attentionKind is how a layer looks back at earlier tokens.
type attentionKind uint8

const (
	fullAttention   attentionKind = iota // caches every token
	localAttention                       // sees a sliding window or a chunk
	linearAttention                      // keeps a state of fixed size
)

// A layerType is all that tells one of a model's layers from another.
type layerType struct {
	attention attentionKind
	moe       bool // routed experts take the place of a dense MLP
}

// layerType returns the type of layer i, counted from 0.
func (m *Model) layerType(i int) layerType {
	t := layerType{moe: m.Experts > 0 && i >= m.DenseLayers && (i-m.DenseLayers)%max(1, m.MoEEvery) == 0}
	switch {
	case m.FullAttentionEvery > 0 && (i+1)%m.FullAttentionEvery == 0:
		t.attention = fullAttention
	case m.LinearValueHeads > 0:
		t.attention = linearAttention
	case m.Window > 0:
		t.attention = localAttention
	}
	return t
}

// MoELayers returns the indices of the layers that have routed experts.
func (m Model) MoELayers() []int {
	var layers []int
	for i := range m.Layers {
		if m.layerType(i).moe {
			layers = append(layers, i)
		}
	}
	return layers
}

// Stack returns the model as the simulator sees it: a list of layers, each a
// list of blocks. A model that is given by counts has none.
func (m Model) Stack() block.Stack {
	s := block.Stack{Hidden: m.Hidden, Vocab: m.Vocab, TiedEmbeddings: m.TiedEmbeddings}
	if m.CountsOnly() || m.Layers == 0 {
		return s
	}
	built := map[layerType]block.Layer{}
	s.Layers = tabulate(m.Layers, func(i int) block.Layer {
		t := m.layerType(i)
		if built[t] == nil {
			built[t] = m.layer(t)
		}
		return built[t]
	})
	s.Draft = s.Layers[m.Layers-1:] // multi-token prediction adds a layer like the last
	return s
}

func (m *Model) layer(t layerType) block.Layer {
	if t.moe {
		return block.Layer{m.attention(t.attention), m.moe()}
	}
	return block.Layer{m.attention(t.attention), m.mlp(m.DenseWidth, m.DenseWeights)}
}

func (m *Model) attention(kind attentionKind) block.Block {
	in, out := m.precision(m.AttentionWeights), m.precision(m.OutputWeights)
	switch {
	case kind == linearAttention:
		return block.DeltaNet{
			Hidden: m.Hidden, KeyHeads: m.LinearKeyHeads, KeyDim: m.LinearKeyDim,
			ValueHeads: m.LinearValueHeads, ValueDim: m.LinearValueDim,
			Conv: m.LinearConv, Weights: m.precision(m.LinearWeights),
		}
	case m.Latent():
		mla := block.MLA{
			Hidden: m.Hidden, Heads: m.Heads, HeadDim: m.HeadDim, RopeDim: m.RopeDim, ValueDim: m.ValueDim,
			QueryRank: m.QueryRank, KVRank: m.KVRank, Input: in, Output: out, KV: m.KV,
		}
		if m.Sparse() {
			return block.SparseMLA{MLA: mla, IndexHeads: m.IndexHeads, IndexDim: m.IndexDim, TopK: m.IndexTopK}
		}
		return mla
	}
	gqa := block.GQA{
		Hidden: m.Hidden, Heads: m.Heads, KVHeads: m.KVHeads, HeadDim: m.HeadDim,
		Gated: m.GatedAttention, JointQKNorm: m.JointQKNorm, Input: in, Output: out, KV: m.KV,
	}
	if kind == localAttention {
		gqa.Span = block.Span{Limit: m.Window, Resets: m.Chunked}
	}
	return gqa
}

func (m *Model) moe() block.MoE {
	return block.MoE{
		Experts: m.Experts, TopK: m.TopK, Biased: m.Gate == SigmoidBias,
		Routed: m.mlp(m.ExpertWidth, m.Weights),
		Shared: m.mlp(m.SharedExperts*cmp.Or(m.SharedWidth, m.ExpertWidth), m.SharedWeights),
	}
}

func (m *Model) mlp(width int, part units.Precision) block.MLP {
	return block.MLP{Hidden: m.Hidden, Width: width, Weights: m.precision(part)}
}

// precision resolves the precision of a part.
func (m *Model) precision(part units.Precision) units.Precision {
	return cmp.Or(part, m.Weights, units.BF16)
}
