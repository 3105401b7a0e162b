package block

import (
	"cmp"
	"slices"

	"moesim/units"
)

// A Layer is a list of blocks, in the order in which a token meets them. At most one is [Routed].
type Layer []Block

// Routed returns the layer's routed block, or nil.
func (l Layer) Routed() Routed {
	for _, b := range l {
		if routed, ok := b.(Routed); ok {
			return routed
		}
	}
	return nil
}

// A Group is a block, and how many times some layers have it.
type Group struct {
	Block
	Count int
}

// Groups returns the distinct blocks of some layers, in order of appearance.
func Groups(layers ...Layer) []Group {
	var groups []Group
	for _, layer := range layers {
		for _, b := range layer {
			if i := slices.IndexFunc(groups, func(g Group) bool { return g.Block == b }); i >= 0 {
				groups[i].Count++
			} else {
				groups = append(groups, Group{b, 1})
			}
		}
	}
	return groups
}

// A Stack is a whole model: its layers, between an embedding table and an output head.
type Stack struct {
	Layers []Layer
	Draft  []Layer // the checkpoint's MTP module, or one like it

	Hidden, Vocab  int
	TiedEmbeddings bool            // the table and the head are the same memory
	HeadWeights    units.Precision // "" for BF16

	Streams   int // of the residual, with hyper-connections
	SaveEvery int // layers between the copies that attention residuals mix
}

// Head returns the output head on one of tp GPUs.
func (s Stack) Head(tp int) Matrix {
	return Matrix{s.Hidden, shard(s.Vocab, tp), cmp.Or(s.HeadWeights, units.BF16)}
}

// Embedding returns the embedding table on one of tp GPUs.
func (s Stack) Embedding(tp int) Matrix { return Matrix{s.Hidden, shard(s.Vocab, tp), units.BF16} }

// HandOver returns how many vectors as wide as the hidden state a token takes to the
// next pipeline stage after some layers: as a rule, the hidden state and the residual.
func (s Stack) HandOver(layers int) int {
	switch {
	case s.Streams > 0:
		return s.Streams
	case s.SaveEvery > 0:
		return 1 + units.CeilDiv(layers, s.SaveEvery)
	}
	return 2
}

// Params counts the parameters, without the draft's, with so many experts in each routed block.
func (s Stack) Params(experts int) int64 {
	n := Params(s.Head(1))
	if !s.TiedEmbeddings {
		n *= 2
	}
	for _, g := range Groups(s.Layers...) {
		each := Params(g.Footprint(Whole).Matrices...)
		if routed, ok := g.Block.(Routed); ok {
			each += int64(experts) * Params(routed.Expert(1)...)
		}
		n += int64(g.Count) * each
	}
	return n
}

// Spans returns the distinct spans of the blocks, in the order of [Batch.Local].
func (s Stack) Spans() []Span {
	var spans []Span
	for _, g := range Groups(slices.Concat(s.Layers, s.Draft)...) {
		for _, span := range g.Footprint(Whole).Spans {
			if !slices.Contains(spans, span) {
				spans = append(spans, span)
			}
		}
	}
	return spans
}
