package kernel

import "moesim/units"

// Reads counts the cache entries that a batch's queries use: summed over the
// sequences in decode, and over the queries in prefill.
type Reads struct {
	Attended float64 // entries that attention reads, a window's among them
	Scored   float64 // index keys, or 0 without an indexer
}

// A SelectiveShape is one GPU's heads in attention that reads a part of its cache.
type SelectiveShape struct {
	Heads, KVHeads, HeadDim int
	IndexHeads, IndexDim    int // 0 without an indexer
}

// Selective is everything in such a block but its projections: norms, rotations,
// cache writes, any compressor, the indexer with its top-k, and attention.
type Selective struct {
	decode  Decode
	prefill SparsePrefill
	indexer Indexer
}

// CompressedAttention returns DeepSeek-V4's attention, in which all heads share
// one vector that is both key and value. It is compressed sparse attention with
// an indexer, and heavily compressed or windowed attention without.
func (d Device) CompressedAttention(kv units.Precision, sh SelectiveShape, s Scale) Selective {
	return Selective{
		d.LatentDecode(kv, sh.Heads, sh.HeadDim, sh.HeadDim, s), d.SparsePrefill(kv, sh.Heads, sh.HeadDim, sh.HeadDim, s),
		d.Indexer(sh.IndexHeads, sh.IndexDim, s),
	}
}

// BlockSparseAttention returns MiniMax-M3's attention: grouped-query attention
// over the blocks of tokens that an index picks for each KV head.
func (d Device) BlockSparseAttention(kv units.Precision, sh SelectiveShape, s Scale) Selective {
	return Selective{
		d.DecodeAttention(kv, sh.Heads, sh.KVHeads, sh.HeadDim, s), d.SparsePrefill(kv, sh.Heads, sh.HeadDim, sh.HeadDim, s),
		d.Indexer(sh.IndexHeads, sh.IndexDim, s),
	}
}

// Decode returns the time for a few new tokens of each sequence.
func (k Selective) Decode(sequences, queriesEach int, r Reads) units.Micros {
	t := k.decode.Time(sequences, queriesEach, r.Attended)
	if r.Scored > 0 {
		t += k.indexer.Decode(sequences, queriesEach, r.Scored)
	}
	return t
}

// Prefill returns the time for the new tokens of some prompts.
func (k Selective) Prefill(newTokens int, r Reads) units.Micros {
	t := k.prefill.Time(newTokens, r.Attended)
	if r.Scored > 0 {
		t += k.indexer.Prefill(newTokens, r.Scored)
	}
	return t
}
