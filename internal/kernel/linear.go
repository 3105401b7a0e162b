package kernel

import (
	"moesim/internal/fitted"
	"moesim/units"
)

// LinearDecodeFormula lists the coefficients of [LinearAttention.Decode].
var LinearDecodeFormula = &fitted.Formula{Name: "linear-decode", Variants: noVariants, Terms: []fitted.Term{
	fitted.Cost("floor", 8),
	fitted.Efficiency("memory", 0.8),
}}

// LinearPrefillFormula lists the coefficients of [LinearAttention.Prefill].
var LinearPrefillFormula = &fitted.Formula{Name: "linear-prefill", Variants: noVariants, Terms: []fitted.Term{
	fitted.Cost("floor", 30),
	fitted.Cost("passes", 4), // over each token's queries, keys, values and output
	fitted.Cost("chunk", 2),  // us for an SM to take one head's state through one chunk
	fitted.Cost("scan", 1),   // us for each chunk of a sequence, which must follow the one before
	fitted.Cost("state", 1),  // passes over each sequence's state
}}

const (
	chunkTokens = 64 // the delta rule's chunk
	stateBytes  = 4  // the recurrent state is FP32
	convWidth   = 4  // tokens that the short convolution sees
)

// LinearAttention is a gated delta net's short convolution and delta rule,
// without projections.
type LinearAttention struct {
	decodeFloorUS, stepUS float64

	prefillFloorUS, tokenUS, sequenceUS float64
	chunkUS, scanUS                     float64
}

// LinearAttention returns the kernels for one GPU's heads.
func (d Device) LinearAttention(keyHeads, valueHeads, keyDim, valueDim int, s Scale) LinearAttention {
	decode, prefill, r := d.find(LinearDecodeFormula, ""), d.find(LinearPrefillFormula, ""), d.rates(units.BF16, s)
	decodeFloor, memory := decode[0], decode[1]
	floor, passes, chunk, scan, statePasses := prefill[0], prefill[1], prefill[2], prefill[3], prefill[4]

	values := float64(valueHeads * valueDim)
	channels := float64(2*keyHeads*keyDim) + values
	state := values * float64(keyDim) * stateBytes
	headSize := float64(keyDim*valueDim) / (128 * 128)
	return LinearAttention{
		decodeFloorUS:  decodeFloor * r.Floor,
		stepUS:         2 * (state + 2*convWidth*channels) * r.byteUS / memory, // read, then written back
		prefillFloorUS: floor * r.Floor,
		tokenUS:        passes * 2 * (channels + values) * r.byteUS,
		sequenceUS:     statePasses * state * r.byteUS,
		chunkUS:        chunk * headSize * float64(valueHeads) / r.sms * r.Compute,
		scanUS:         scan * headSize * r.Compute,
	}
}

// KDA returns Kimi delta attention for one GPU's heads.
func (d Device) KDA(heads, dim int, s Scale) LinearAttention {
	return d.LinearAttention(heads, heads, dim, dim, s)
}

// Mamba2 returns a Mamba-2 mixer for one GPU's heads and groups.
func (d Device) Mamba2(heads, headDim, groups, stateDim int, s Scale) LinearAttention {
	return d.LinearAttention(groups, heads, stateDim, headDim, s)
}

// Decode returns the time to advance each sequence by some tokens, whatever its length.
func (k LinearAttention) Decode(sequences, tokensEach int) units.Micros {
	if sequences <= 0 {
		return 0
	}
	return units.Micros(k.decodeFloorUS + float64(sequences*tokensEach)*k.stepUS)
}

// Prefill returns the time for tokens spread over sequences. Heads and
// sequences run side by side, but a sequence's chunks run in turn.
func (k LinearAttention) Prefill(sequences, tokens int) units.Micros {
	if sequences <= 0 || tokens <= 0 {
		return 0
	}
	b, chunks := float64(sequences), float64(units.CeilDiv(tokens, sequences*chunkTokens))
	traffic := float64(tokens)*k.tokenUS + b*k.sequenceUS
	return units.Micros(k.prefillFloorUS + traffic + chunks*smoothMax2(b*k.chunkUS, k.scanUS))
}
