package kernel

import (
	"slices"

	"moesim/internal/fitted"
	"moesim/units"
)

var compressedTerms = []fitted.Term{
	fitted.Cost("floor", 15),
	fitted.Cost("queries", 2),        // passes over each token's queries and output, to normalise and rotate them
	fitted.Cost("padded", 1),         // passes over them as they are padded to a Tile of heads
	fitted.Cost("indexer", 5),        // us that an indexer adds to the floor
	fitted.Cost("index_queries", 10), // passes over its queries, to rotate and quantize them
	fitted.Cost("gather", 2),         // passes over each entry that a query attends to
	fitted.Efficiency("compute", 0.5),
}

// These list the coefficients of [Device.CompressedAttention].
var (
	CompressedDecodeFormula = &fitted.Formula{
		Name: "compressed-decode", Variants: noVariants,
		Terms: append(slices.Clip(compressedTerms), fitted.Cost("walk", 4)), // us for 1,000 entries of one query
	}
	CompressedPrefillFormula = &fitted.Formula{
		Name: "compressed-prefill", Variants: noVariants,
		// The indexer's share of the FP8 rate, bounded by the best that its kernel reaches alone.
		Terms: append(slices.Clip(compressedTerms), fitted.Term{Name: "scoring", Typical: 0.35, Min: 0.01, Max: 0.6}),
	}
)

// CompressedAttention returns DeepSeek-V4's attention, in which all heads share
// one vector that is both key and value. It is compressed sparse attention with
// an indexer, and heavily compressed or windowed attention without.
//
// The blocks were timed with too few index keys to show what many cost in
// decode, so that comes from [IndexScores] and [TopK], which were timed alone.
//
//	floor + indexer + (queries query_bytes + padded padded_bytes + index_queries index_bytes)/BW
//	  + entries (gather entry_bytes/BW + FLOPs/(PK compute)) + the index scores + top-k
func (d Device) CompressedAttention(kv units.Precision, sh SelectiveShape, s Scale) *Selective {
	decode, prefill := d.find(CompressedDecodeFormula, ""), d.find(CompressedPrefillFormula, "")
	r, walk, scoring := d.rates(units.BF16, s), decode[7], prefill[7]
	k := &Selective{sh.compressed(decode, r, kv), sh.compressed(prefill, r, kv)}
	k.decode.walkUS = walk / 1000 * r.Floor
	if sh.IndexHeads > 0 {
		k.decode.scores = d.IndexScores(sh.IndexHeads, sh.IndexDim, s)
		k.prefill.scores.pairUS = 2 * float64(sh.IndexHeads*sh.IndexDim) * d.rates(units.FP8, s).flopUS(scoring)
		k.decode.topK, k.prefill.topK = d.TopK(true, s), d.TopK(false, s)
	}
	return k
}

// compressed prices what both phases have. Entries are widened to 16 bits before they are multiplied.
func (sh SelectiveShape) compressed(c fitted.Values, r rates, kv units.Precision) selection {
	floor, queries, padded, indexer, indexQueries, gather, compute := c[0], c[1], c[2], c[3], c[4], c[5], c[6]
	if sh.IndexHeads > 0 {
		floor += indexer
	}
	dim, rows := float64(sh.HeadDim), roundUp(sh.Heads, Tile)
	elements := 2*dim*(queries*float64(sh.Heads)+padded*rows) + indexQueries*float64(sh.IndexHeads*sh.IndexDim)
	return selection{
		floorUS: floor * r.Floor,
		tokenUS: 2 * elements * r.byteUS,
		entryUS: gather*dim*kv.WeightBytes()*r.byteUS + 4*dim*rows*r.flopUS(compute),
	}
}
