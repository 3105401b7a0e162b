package block

import (
	"moesim/internal/kernel"
	"moesim/units"
)

// SparseGQA is MiniMax-M3's block-sparse attention: an index scores every cached
// token, and each KV head reads only its best blocks, of TopK tokens in all.
type SparseGQA struct {
	GQA
	IndexHeads, IndexDim, TopK int
}

// Footprint implements [Block]. TP divides the index's queries as it does the KV
// heads. Its one key is whole on every GPU, and in BF16 whatever the cache's precision.
func (a SparseGQA) Footprint(s Split) Footprint {
	f := a.GQA.Footprint(s)
	f.Matrices[0].Out += (shard(a.IndexHeads, s.TP) + 1) * a.IndexDim
	f.TokenBytes += float64(a.IndexDim*ActivationBytes) / float64(s.DCP)
	f.Spans = []Span{a.selected()}
	return f
}

func (a SparseGQA) selected() Span { return Span{Limit: a.TopK} }

// Kernels implements [Block].
func (a SparseGQA) Kernels(d *Device) Kernels {
	const (
		plain = 3 // the rotary embedding, the cache write, and attention
		index = 3 // its cache write, the scores, and the top k
	)
	k := d.aroundGEMMs(a.Footprint(d.Split).Matrices, plain+index)
	shape := kernel.SelectiveShape{
		Heads: a.Heads / d.TP, KVHeads: shard(a.KVHeads, d.TP), HeadDim: a.HeadDim,
		IndexHeads: shard(a.IndexHeads, d.TP), IndexDim: a.IndexDim,
	}
	prefill, selected := d.BlockSparseAttention(a.KV, shape, d.PrefillScale), d.local(a.selected())
	k.Prefill = func(b *Batch) units.Micros {
		reads := kernel.Reads{Attended: b.Local[selected].Pairs, Scored: b.Pairs, Longest: float64(b.Longest)}
		return prefill.Prefill(b.PromptTokens, reads)
	}

	shape.Heads = d.dcpHeads(a.Heads)
	decode, exchange := d.BlockSparseAttention(a.KV, shape, d.DecodeScale), d.dcpExchange(shape.Heads*a.HeadDim)
	k.Decode = func(b *Batch) (work, links units.Micros) {
		reads := kernel.Reads{Attended: d.dcpKeys(&b.Local[selected]), Scored: d.dcpKeys(&b.Keys)}
		return decode.Decode(b.Decodes, b.Width, reads), exchange(b)
	}
	return k
}
