package kernel

import (
	"moesim/internal/fitted"
	"moesim/units"
)

var prefillTerms = []fitted.Term{
	fitted.Cost("floor", 12),
	fitted.Efficiency("memory", 0.5),
	fitted.Efficiency("compute", 0.8),
	fitted.Cost("softmax", 20), // ps of one SM for a query-key pair, which tensor cores do not shorten
	fitted.Cost("tail", 1.5),   // the longest tile's time on one SM, over its time at the peak rate
	fitted.Cost("block", 1),    // us for an SM to start and finish one thread block
}

// PrefillAttentionFormula and LatentPrefillFormula list the coefficients of
// [Prefill] for grouped-query and for latent attention.
var (
	PrefillAttentionFormula = &fitted.Formula{Name: "prefill-attention", Terms: prefillTerms, Variants: cacheVariants}
	LatentPrefillFormula    = &fitted.Formula{Name: "latent-prefill", Terms: prefillTerms, Variants: cacheVariants}
)

// prefillTile is the number of queries that one thread block takes.
const prefillTile = 128

// Prefill is causal attention over many new tokens, with the write to the
// cache and without projections.
type Prefill struct {
	floorUS float64
	tokenUS float64 // traffic for one new token
	pairUS  float64 // arithmetic for one query-key pair, over all heads
	tailUS  float64 // one tile on one SM, for each key
	blockUS float64 // one tile's thread blocks, over all heads
}

// PrefillAttention returns grouped-query attention for one GPU's heads.
func (d Device) PrefillAttention(kv units.Precision, qHeads, kvHeads, qkDim, vDim int, s Scale) Prefill {
	return d.prefill(PrefillAttentionFormula, kv, qHeads, kvHeads, qkDim+vDim, s)
}

// LatentPrefill returns multi-head latent attention in its expanded form, in
// which every head has its own keys and values.
func (d Device) LatentPrefill(kv units.Precision, qHeads, qkDim, vDim int, s Scale) Prefill {
	return d.prefill(LatentPrefillFormula, kv, qHeads, qHeads, qkDim+vDim, s)
}

func (d *Device) prefill(f *fitted.Formula, kv units.Precision, qHeads, kvHeads, dims int, s Scale) Prefill {
	c, r := d.find(f, nearCache(kv)...), d.rates(cacheArithmetic(kv), s)
	floor, memory, compute, softmax, tail, block := c[0], c[1], c[2], c[3], c[4], c[5]
	heads, pairFLOPs := float64(qHeads), 2*float64(dims)
	return Prefill{
		floorUS: floor * r.Floor,
		tokenUS: 2 * float64(dims) * float64(qHeads+kvHeads) * r.byteUS / memory,
		pairUS:  heads * (pairFLOPs*r.flopUS(compute) + softmax*1e-6/r.sms*r.Compute),
		tailUS:  tail * prefillTile * pairFLOPs * r.flopUS(1) * r.sms,
		blockUS: block * heads / r.sms * r.Compute,
	}
}

// Time returns the time for newTokens spread over sequences. Pairs counts one
// head's query-key pairs over the batch, and longestSpan is the most keys that
// any query sees.
//
//	D = key size + value size, and P = pairs over all heads
//	floor + bytes/(BW memory) + smax2(2 D P/(PK compute) + softmax P/(S 10^6), tail 256 D longestSpan S/PK) + block tiles/S
func (k Prefill) Time(sequences, newTokens int, pairs float64, longestSpan int) units.Micros {
	if sequences <= 0 || newTokens <= 0 {
		return 0
	}
	tiles := float64(sequences * units.CeilDiv(newTokens, sequences*prefillTile))
	compute := smoothMax2(pairs*k.pairUS, float64(longestSpan)*k.tailUS)
	return units.Micros(k.floorUS + float64(newTokens)*k.tokenUS + compute + tiles*k.blockUS)
}
