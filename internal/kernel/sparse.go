package kernel

import (
	"moesim/internal/fitted"
	"moesim/units"
)

// IndexerDecodeFormula lists the coefficients of [Indexer.Decode].
var IndexerDecodeFormula = &fitted.Formula{Name: "indexer-decode", Variants: noVariants, Terms: []fitted.Term{
	fitted.Cost("floor", 15),
	fitted.Efficiency("memory", 0.7),
	fitted.Efficiency("compute", 0.6),
	fitted.Cost("select", 0.5), // us for an SM to take the top k of 1,000 scores
}}

// IndexerPrefillFormula lists the coefficients of [Indexer.Prefill].
var IndexerPrefillFormula = &fitted.Formula{Name: "indexer-prefill", Variants: noVariants, Terms: []fitted.Term{
	{Name: "floor", Typical: 25, Max: 50}, // bounded, as the measurements include host time
	fitted.Efficiency("compute", 0.6),
	fitted.Cost("scores", 3),  // passes over the FP32 scores, to write them and take the top k
	fitted.Cost("queries", 4), // passes over each token's queries, to rotate and quantize them
}}

// SparsePrefillFormula lists the coefficients of [SparsePrefill].
var SparsePrefillFormula = &fitted.Formula{Name: "sparse-prefill", Variants: cacheVariants, Terms: []fitted.Term{
	fitted.Cost("floor", 15),
	fitted.Efficiency("compute", 0.55),
	fitted.Cost("queries", 2),                 // passes over each token's queries and output
	{Name: "slots", Typical: 1024, Max: 2048}, // selections that a query pays for even if it has fewer keys
}}

// fp32Bytes is the size of a score, of a key's scale, and of an element of a state.
const fp32Bytes = 4

// An Indexer is the part of DeepSeek sparse attention that scores every cached
// token for each query, in FP8, and keeps the best. It leaves out projections.
type Indexer struct {
	decodeFloorUS, keyUS, decodePairUS, selectUS, sms float64
	prefillFloorUS, prefillPairUS, queryUS            float64
}

// Indexer returns the kernels for heads that share one cached key of dim elements.
func (d Device) Indexer(heads, dim int, s Scale) Indexer {
	decode, prefill, r := d.find(IndexerDecodeFormula, ""), d.find(IndexerPrefillFormula, ""), d.rates(units.FP8, s)
	decodeFloor, memory, decodeCompute, selection := decode[0], decode[1], decode[2], decode[3]
	floor, compute, scores, queries := prefill[0], prefill[1], prefill[2], prefill[3]

	elements := float64(heads * dim)
	return Indexer{
		decodeFloorUS:  decodeFloor * r.Floor,
		keyUS:          float64(dim+fp32Bytes) * r.byteUS / memory,
		decodePairUS:   2 * elements * r.flopUS(decodeCompute),
		selectUS:       selection / 1000 * r.Memory,
		sms:            r.sms,
		prefillFloorUS: floor * r.Floor,
		prefillPairUS:  2*elements*r.flopUS(compute) + scores*fp32Bytes*r.byteUS,
		queryUS:        queries * 2 * elements * r.byteUS,
	}
}

// Decode returns the time for sequences whose contexts sum to totalContext.
// One SM selects for one query, so few queries do not select any faster.
//
//	floor + smax2(key_bytes/(BW memory), FLOPs/(PK compute)) + select mean_context/1000 max(1, queries/S)
func (k Indexer) Decode(sequences, queriesEach int, totalContext float64) units.Micros {
	if sequences <= 0 {
		return 0
	}
	b, q := float64(sequences), float64(queriesEach)
	scoring := smoothMax2(totalContext*k.keyUS, totalContext*q*k.decodePairUS)
	return units.Micros(k.decodeFloorUS + scoring + totalContext/b*k.selectUS*max(1, b*q/k.sms))
}

// Prefill returns the time to score this many causal query-key pairs.
//
//	floor + FLOPs/(PK compute) + (scores 4 pairs + queries query_bytes)/BW
func (k Indexer) Prefill(newTokens int, pairs float64) units.Micros {
	if newTokens <= 0 {
		return 0
	}
	return units.Micros(k.prefillFloorUS + float64(newTokens)*k.queryUS + pairs*k.prefillPairUS)
}

// SparsePrefill is absorbed latent attention over the keys that an [Indexer]
// selected. Each query has its own keys, so its heads alone must fill a tile.
type SparsePrefill struct{ floorUS, tokenUS, pairUS, slots float64 }

// SparsePrefill returns the kernel for one GPU's heads.
func (d Device) SparsePrefill(kv units.Precision, qHeads, latentDim, valueDim int, s Scale) SparsePrefill {
	c, r := d.find(SparsePrefillFormula, nearCache(kv)...), d.rates(cacheArithmetic(kv), s)
	floor, compute, queries, slots := c[0], c[1], c[2], c[3]
	dims := float64(latentDim + valueDim)
	return SparsePrefill{
		floorUS: floor * r.Floor,
		tokenUS: queries * 2 * float64(qHeads) * dims * r.byteUS,
		pairUS:  2 * roundUp(qHeads, Tile) * dims * r.flopUS(compute),
		slots:   slots,
	}
}

// Time returns the time for this many selected query-key pairs.
//
//	floor + 2 (latent + value size) up(heads,64) max(pairs, slots tokens)/(PK compute) + queries query_bytes/BW
func (k SparsePrefill) Time(newTokens int, pairs float64) units.Micros {
	if newTokens <= 0 {
		return 0
	}
	tokens := float64(newTokens)
	return units.Micros(k.floorUS + tokens*k.tokenUS + max(pairs, tokens*k.slots)*k.pairUS)
}
