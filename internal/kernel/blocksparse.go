package kernel

import (
	"moesim/internal/fitted"
	"moesim/units"
)

// BlockSparseDecodeFormula lists the coefficients of the decode of [Device.BlockSparseAttention].
var BlockSparseDecodeFormula = &fitted.Formula{Name: "block-sparse-decode", Variants: cacheVariants, Terms: []fitted.Term{
	fitted.Cost("floor", 15),
	fitted.Cost("queries", 4),        // passes over each token's queries and output
	fitted.Efficiency("memory", 0.6), // in reading the chosen blocks
	fitted.Efficiency("keys", 0.8),   // in reading the index keys
	fitted.Cost("scores", 1),         // passes over an FP32 score for each index head and key
	fitted.Cost("walk", 0.1),         // us for 1,000 index keys of one sequence
}}

// BlockSparsePrefillFormula lists those of its prefill.
var BlockSparsePrefillFormula = &fitted.Formula{Name: "block-sparse-prefill", Variants: cacheVariants, Terms: []fitted.Term{
	{Name: "floor", Typical: 25, Max: 100}, // bounded, as some measurements include host time
	fitted.Cost("queries", 4),
	fitted.Efficiency("compute", 0.3), // of attention
	fitted.Efficiency("scoring", 0.3), // of the index
	fitted.Cost("walk", 5),            // us for 1,000 index keys of one query
}}

// BlockSparseAttention returns MiniMax-M3's attention: grouped-query attention
// over the blocks of tokens that an index picks for each KV head. Index keys are 16-bit.
//
//	decode:   floor + (queries query_bytes + entry_bytes/memory + key_bytes/keys)/BW + smax2(scores 4 heads pairs/BW, walk longest/1000)
//	prefill:  floor + queries query_bytes/BW + FLOPs/(PK compute) + smax2(index_FLOPs/(PK scoring), walk longest/1000)
func (d Device) BlockSparseAttention(kv units.Precision, sh SelectiveShape, s Scale) *Selective {
	r := d.rates(units.BF16, s)
	return &Selective{
		sh.blockSparseDecode(d.find(BlockSparseDecodeFormula, nearCache(kv)...), r, kv),
		sh.blockSparsePrefill(d.find(BlockSparsePrefillFormula, nearCache(kv)...), r),
	}
}

// queryBytes is the size of one token's queries and output.
func (sh SelectiveShape) queryBytes() float64 { return float64(2 * 2 * sh.Heads * sh.HeadDim) }

func (sh SelectiveShape) blockSparseDecode(c fitted.Values, r rates, kv units.Precision) selection {
	floor, queries, memory, keys, scores, walk := c[0], c[1], c[2], c[3], c[4], c[5]
	return selection{
		floorUS: floor * r.Floor,
		tokenUS: queries * sh.queryBytes() * r.byteUS,
		entryUS: float64(2*sh.KVHeads*sh.HeadDim) * kv.WeightBytes() * r.byteUS / memory,
		scores:  IndexScores{keyUS: float64(2*sh.IndexDim) * r.byteUS / keys},
		topK:    TopK{pairUS: scores * float64(fp32Bytes*sh.IndexHeads) * r.byteUS, walkUS: walk / 1000 * r.Floor},
	}
}

// Each query has its own blocks, so the heads of its group alone must fill a tile.
func (sh SelectiveShape) blockSparsePrefill(c fitted.Values, r rates) selection {
	floor, queries, compute, scoring, walk := c[0], c[1], c[2], c[3], c[4]
	rows := float64(sh.KVHeads) * roundUp(units.CeilDiv(sh.Heads, sh.KVHeads), queryTile)
	return selection{
		floorUS: floor * r.Floor,
		tokenUS: queries * sh.queryBytes() * r.byteUS,
		entryUS: 4 * float64(sh.HeadDim) * rows * r.flopUS(compute),
		scores: IndexScores{
			pairUS: 2 * float64(sh.IndexHeads*sh.IndexDim) * r.flopUS(scoring),
			walkUS: walk / 1000 * r.Floor,
		},
	}
}
