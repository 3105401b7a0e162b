package model

import (
	"cmp"
	"slices"

	"moesim/internal/block"
	"moesim/units"
)

// usualDraftWidth is a drafter's MLP as a multiple of the hidden size. SpecForge's configs have 2 to 6.
const usualDraftWidth = 3

// Drafter returns the blocks that draft so many tokens a step by a method, as [Model.Draft]
// takes it. It is nil if there are no tokens, or the model is given by counts.
func (m Model) Drafter(method string, tokens int) *block.Drafter {
	if tokens == 0 || m.CountsOnly() {
		return nil
	}
	switch d := m.Draft(method); d.Method {
	case MTP:
		return m.mtpDrafter(tokens)
	case EAGLE3:
		return m.eagleDrafter(d, tokens)
	default:
		return m.parallelDrafter(d, tokens)
	}
}

// chain returns the passes of a drafter that proposes one token at a time. The first
// runs over all that the target has just computed, which fills the drafter's cache.
func chain(first, later []block.Layer, tokens int) []block.Pass {
	passes := []block.Pass{{Layers: first, Samples: 1, Times: 1}}
	if tokens > 1 {
		passes = append(passes, block.Pass{Layers: later, Width: 1, Samples: 1, Times: tokens - 1})
	}
	return passes
}

// merge returns the matrix that takes some hidden states down to one.
func (m *Model) merge(states int) block.Layer {
	return block.Layer{block.Projection{In: states * m.Hidden, Out: m.Hidden}}
}

// mtpDrafter merges a token's embedding with the last hidden state, and shares the model's head.
// A checkpoint with several modules uses them in turn.
func (m *Model) mtpDrafter(tokens int) *block.Drafter {
	own := m.asMTPIsStored()
	first := append([]block.Layer{m.merge(2)}, own.Stack().Draft...)
	later := first
	if m.named().has(reusedAttention) { // as layers share an indexer's choice, so do a step's drafts
		later = []block.Layer{m.merge(2), own.layer(reusedAttention + "+" + routedExperts)}
	}
	return &block.Drafter{
		Layers: slices.Repeat(first, min(max(m.DraftLayers, 1), tokens)),
		Passes: chain(first, later, tokens), Vocab: m.Vocab,
	}
}

// mtpType returns the sublayers of an MTP module, which as a rule are those of the model's last layer.
func (m *Model) mtpType(last layerType) layerType {
	stated, _ := m.ownDraft(MTP)
	switch {
	case stated.Sublayers != "":
		return layerType(stated.Sublayers)
	case m.Compressed():
		return localAttention + "+" + routedExperts
	case last.has(reusedAttention): // it has no earlier layer to take a choice from
		return sparseAttention + "+" + routedExperts
	case !last.caches() && last.has(routedExperts, denseMLP) && !last.has(linearAttention): // layers of one sublayer
		return fullAttention + "+" + last
	}
	return last
}

// asMTPIsStored returns the model in the precisions of its MTP module, which
// NVIDIA's NVFP4 checkpoints leave as it was in the maker's.
func (m Model) asMTPIsStored() *Model {
	if m.Weights != units.NVFP4 {
		return &m
	}
	stated, _ := m.ownDraft(MTP)
	m.Weights = cmp.Or(stated.Weights, units.BF16)
	if m.Weights == units.BF16 {
		for _, p := range m.parts() {
			*p.precision = ""
		}
	}
	return &m
}

// eagleDrafter merges the outputs of a few of the model's layers once. Its
// attention projects both that state and the token's embedding.
func (m *Model) eagleDrafter(d Draft, tokens int) *block.Drafter {
	layers, _ := m.draftLayers(d)
	input := layers[0][0].Footprint(block.Whole).Matrices[0]
	embedding := block.Projection{In: m.Hidden, Out: input.Out, Fused: true}
	if gqa, ok := layers[0][0].(block.GQA); ok { // TP divides it by head
		embedding.Parts = gqa.Heads
	}
	later := append([]block.Layer{{embedding}}, layers...)
	first := append([]block.Layer{m.merge(d.Taps)}, later...)
	head := block.Layer{block.Projection{In: m.Hidden, Out: d.Vocab, Parts: d.Vocab}}
	return &block.Drafter{Layers: append([]block.Layer{head}, first...), Passes: chain(first, later, tokens), Vocab: d.Vocab}
}

// parallelDrafter projects the outputs of a few of the model's layers straight into its cache,
// and then runs once over the last token and a mask for each draft. It shares the model's head.
func (m *Model) parallelDrafter(d Draft, tokens int) *block.Drafter {
	layers, cached := m.draftLayers(d)
	cached.Out *= d.Layers
	drafter := &block.Drafter{
		Layers: append([]block.Layer{m.merge(d.Taps)}, layers...), Vocab: m.Vocab,
		Passes: []block.Pass{
			{Layers: []block.Layer{m.merge(d.Taps), {cached}}, Times: 1},
			{Layers: layers, Width: 1 + tokens, Samples: tokens, Times: 1},
		},
	}
	if d.MarkovRank > 0 { // the token before picks a row of one table, and the other turns that into a bias on the logits
		table := block.Projection{In: d.MarkovRank, Out: m.Vocab}
		drafter.Layers = append(drafter.Layers, block.Layer{table, table})
		drafter.Passes = append(drafter.Passes, block.Pass{Layers: []block.Layer{{table}}, Width: 1, Times: tokens})
	}
	return drafter
}

// draftLayers returns a drafter's layers, and the part of one that projects a token into its cache.
func (m *Model) draftLayers(d Draft) (layers []block.Layer, cached block.Projection) {
	const weights = units.BF16
	heads, kvHeads, headDim := cmp.Or(d.Heads, m.Heads), cmp.Or(d.KVHeads, m.KVHeads), cmp.Or(d.HeadDim, m.HeadDim)
	if m.Compressed() && d.Heads == 0 { // its own heads are far too wide to be plain ones
		heads, kvHeads, headDim = 64, 8, 128
	}
	var attention block.Block = block.GQA{
		Hidden: m.Hidden, Heads: heads, KVHeads: kvHeads, HeadDim: headDim, Input: weights, Output: weights, KV: m.KV,
	}
	cached = block.Projection{In: m.Hidden, Out: 2 * kvHeads * headDim, Parts: kvHeads}
	if m.Latent() && d.KVHeads == 0 {
		attention = block.MLA{
			Hidden: m.Hidden, Heads: heads, HeadDim: headDim, RopeDim: m.RopeDim, ValueDim: m.ValueDim,
			QueryRank: m.QueryRank, KVRank: m.KVRank, Input: weights, Output: weights, KV: m.KV,
		}
		cached = block.Projection{In: m.Hidden, Out: m.KVRank + m.RopeDim}
	}
	if d.InCheckpoint {
		if m.Compressed() { // one vector is both key and value
			cached = block.Projection{In: m.Hidden, Out: m.HeadDim}
		}
		return slices.Repeat(m.asMTPIsStored().Stack().Draft, d.Layers), cached
	}
	mlp := block.MLP{Hidden: m.Hidden, Width: cmp.Or(d.Width, usualDraftWidth*m.Hidden), Weights: weights}
	return slices.Repeat([]block.Layer{{attention, mlp}}, d.Layers), cached
}
