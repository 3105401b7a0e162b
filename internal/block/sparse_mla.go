package block

import (
	"slices"

	"moesim/internal/kernel"
	"moesim/units"
)

// SparseMLA is DeepSeek sparse attention (DSA): an indexer scores every cached
// token, and latent attention reads the best TopK. A layer without index heads
// shares an earlier layer's indexer: it reads the same tokens of its own cache.
type SparseMLA struct {
	MLA
	IndexHeads, IndexDim, TopK int
}

// Footprint implements [Block]. Every GPU holds the indexer whole. The kernels
// keep the RoPE part in BF16 and the indexer's key in FP8, whatever the precision of the latent.
func (a SparseMLA) Footprint(s Split) Footprint {
	f := a.MLA.Footprint(s)
	if a.IndexHeads > 0 {
		f.Matrices = slices.Insert(f.Matrices, len(f.Matrices)-1,
			Matrix{a.queryInput(), a.IndexHeads * a.IndexDim, a.Input},
			Matrix{a.Hidden, a.IndexDim, a.Input},
			Matrix{a.Hidden, a.IndexHeads, units.BF16}) // a weight for each head's score
	}
	latent := a.KVRank * ActivationBytes
	if a.KV.Bits() == 8 {
		latent = scaledFP8Bytes(a.KVRank)
	}
	f.TokenBytes = float64(latent+a.RopeDim*ActivationBytes+scaledFP8Bytes(a.IndexDim)) / float64(s.DCP)
	f.Spans = []Span{a.selected()}
	return f
}

// selected has as many keys as the indexer selects.
func (a SparseMLA) selected() Span { return Span{Limit: a.TopK} }

// scaledFP8Bytes follows FlashMLA's FP8 cache, which keeps an FP32 scale for each 128 values.
func scaledFP8Bytes(values int) int { return values + fp32Bytes*shard(values, 128) }

// Kernels implements [Block].
func (a SparseMLA) Kernels(d *Device) Kernels {
	k := a.kernels(d, a.Footprint(d.Split).Matrices, a.selected())
	var indexer, promptIndexer kernel.Indexer // which take no time in a layer that shares another's
	if a.IndexHeads > 0 {
		indexer = d.Indexer(a.IndexHeads, a.IndexDim, d.DecodeScale)
		promptIndexer = d.Indexer(a.IndexHeads, a.IndexDim, d.PrefillScale)
		k.Launches += 4 // its norm, rotary embedding, quantisation and cache write, which its formulas time
	}
	attend := k.Decode
	k.Decode = func(b *Batch) (work, links units.Micros) {
		work, links = attend(b)
		if a.IndexHeads > 0 {
			work += indexer.Decode(b.Decodes, b.Width, d.dcpKeys(&b.Keys))
		}
		return work, links
	}

	sparse := d.SparsePrefill(a.KV, a.Heads/d.TP, a.latent(), a.KVRank, d.PrefillScale)
	dense, selected := k.Prefill, d.local(a.selected())
	k.Prefill = func(b *Batch) units.Micros {
		if b.Longest <= a.TopK { // every key would be selected
			return dense(b)
		}
		return promptIndexer.Prefill(b.PromptTokens, b.Pairs) + sparse.Time(b.PromptTokens, b.Local[selected].Pairs)
	}
	return k
}
