package kernel

import (
	"moesim/internal/fitted"
	"moesim/units"
)

var decodeTerms = []fitted.Term{
	fitted.Cost("floor", 10),
	fitted.Efficiency("memory", 0.9),
	fitted.Efficiency("compute", 0.7),
	fitted.Cost("block", 2), // us for an SM to start and finish one thread block
	fitted.Cost("ramp", 2),  // us to merge a context that is split over SMs, reached at rampTokens
}

// DecodeAttentionFormula and LatentDecodeFormula list the coefficients of
// [Decode] for grouped-query and for latent attention.
var (
	DecodeAttentionFormula = &fitted.Formula{Name: "decode-attention", Terms: decodeTerms, Variants: cacheVariants}
	LatentDecodeFormula    = &fitted.Formula{Name: "latent-decode", Terms: decodeTerms, Variants: cacheVariants}
)

const (
	rampTokens = 1024 // the context from which the ramp term is paid in full; it shapes the formula, and is not fitted
	queryTile  = 16   // the fewest query rows that a grouped-query kernel multiplies
)

// Decode is attention for a few new tokens of each sequence, with the write to
// the cache and without projections.
type Decode struct {
	floorUS, rampUS float64
	tokenUS         float64 // to read one cached token
	queryUS         float64 // to read one token's queries and write its output
	pairUS          float64 // arithmetic for one query row on one cached token, over all KV heads
	blockUS         float64 // for one sequence's thread blocks, at up to Tile query rows
	group, tile     int     // query heads for each KV head, and what their rows are padded to
	ownKeys         bool
}

// DecodeAttention returns grouped-query attention for one GPU's heads.
func (d Device) DecodeAttention(kv units.Precision, qHeads, kvHeads, headDim int, s Scale) Decode {
	shape := decodeShape{qHeads: qHeads, kvHeads: kvHeads, qkDim: headDim, vDim: headDim, cached: 2 * headDim, tile: queryTile}
	return shape.kernel(d.find(DecodeAttentionFormula, nearCache(kv)...), d.rates(cacheArithmetic(kv), s), kv, float64(headDim)/128)
}

// LatentDecode returns multi-head latent attention in its absorbed form: every
// head reads the same latent vector, whose first valueDim elements are the value.
func (d Device) LatentDecode(kv units.Precision, qHeads, latentDim, valueDim int, s Scale) Decode {
	shape := decodeShape{qHeads: qHeads, kvHeads: 1, qkDim: latentDim, vDim: valueDim, cached: latentDim, tile: Tile}
	return shape.kernel(d.find(LatentDecodeFormula, nearCache(kv)...), d.rates(cacheArithmetic(kv), s), kv, float64(valueDim)/512)
}

type decodeShape struct {
	qHeads, kvHeads, qkDim, vDim int
	cached                       int // elements for a token and KV head
	tile                         int
}

// kernel prices the shape. The block and ramp terms grow with a head's output,
// which is headSize times that of the formula's usual head.
func (sh decodeShape) kernel(c fitted.Values, r rates, kv units.Precision, headSize float64) Decode {
	floor, memory, compute, block, ramp := c[0], c[1], c[2], c[3], c[4]
	kvHeads, dims := float64(sh.kvHeads), float64(sh.qkDim+sh.vDim)
	return Decode{
		floorUS: floor * r.Floor,
		rampUS:  ramp * headSize * r.Floor,
		tokenUS: kvHeads * float64(sh.cached) * kv.WeightBytes() * r.byteUS / memory,
		queryUS: 2 * float64(sh.qHeads) * dims * r.byteUS / memory,
		pairUS:  2 * kvHeads * dims * r.flopUS(compute),
		blockUS: block * headSize * kvHeads / r.sms * r.Memory,
		group:   units.CeilDiv(sh.qHeads, max(sh.kvHeads, 1)),
		tile:    sh.tile,
	}
}

// OwnKeys returns the kernel for sparse attention, in which the queries of one
// sequence each select their own keys, and so share no reads.
func (k Decode) OwnKeys() Decode {
	k.ownKeys = true
	return k
}

// Time returns the time for sequences whose contexts sum to totalContext.
// Several queries of one sequence, as in speculative decoding, share one read
// of its cache.
//
//	floor + smax3(bytes/(BW memory), FLOPs/(PK compute)) + block blocks/S + ramp min(mean_context/1024, 1)
func (k Decode) Time(sequences, queriesEach int, totalContext float64) units.Micros {
	if sequences <= 0 {
		return 0
	}
	if k.ownKeys {
		sequences, queriesEach, totalContext = sequences*queriesEach, 1, totalContext*float64(queriesEach)
	}
	b, rows := float64(sequences), k.group*queriesEach
	memory := totalContext*k.tokenUS + b*float64(queriesEach)*k.queryUS
	compute := totalContext * roundUp(rows, k.tile) * k.pairUS
	blocks := b * float64(units.CeilDiv(rows, Tile)) * k.blockUS
	return units.Micros(k.floorUS + smoothMax3(memory, compute) + blocks + k.rampUS*min(totalContext/(b*rampTokens), 1))
}
