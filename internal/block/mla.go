package block

import (
	"cmp"

	"moesim/input"
	"moesim/units"
)

// MLA is multi-head latent attention, which caches one latent a token for all heads.
type MLA struct {
	Hidden, Heads              int
	HeadDim, RopeDim, ValueDim int  // a head's key without RoPE, its RoPE part, and its value
	QueryRank, KVRank          int  // QueryRank is 0 if queries are not compressed
	Gated                      bool // the output has a gate, projected from the hidden state

	Input, Output, KV units.Precision
}

// Check implements [Block].
func (a MLA) Check(s Split) *input.Problem { return checkHeads(a.Heads, 1, s) }

// Footprint implements [Block]. TP divides the up-projections by head. The
// down-projections and the latent have no heads, so every GPU holds them whole.
func (a MLA) Footprint(s Split) Footprint {
	heads := shard(a.Heads, s.TP)
	return Footprint{
		Matrices: []Matrix{
			{a.Hidden, a.QueryRank + a.latent() + countIf(a.Gated, heads*a.ValueDim), a.Input},
			{a.queryInput(), heads * (a.HeadDim + a.RopeDim), a.Input},
			{a.KVRank, heads * (a.HeadDim + a.ValueDim), a.Input},
			{heads * a.ValueDim, a.Hidden, a.Output},
		},
		Derived:    units.Bytes(ActivationBytes * a.KVRank * heads * (a.HeadDim + a.ValueDim)), // the absorbed form's matrices, unquantised
		TokenBytes: float64(a.latent()*a.KV.Bits()/8) / float64(s.DCP),
	}
}

func (a MLA) latent() int     { return a.KVRank + a.RopeDim }
func (a MLA) queryInput() int { return cmp.Or(a.QueryRank, a.Hidden) }

// Kernels implements [Block].
func (a MLA) Kernels(d *Device) Kernels { return a.kernels(d, a.Footprint(d.Split).Matrices, Span{}) }

// kernels decodes in the absorbed form, over the keys in a span, and prefills in the expanded form, over all.
func (a MLA) kernels(d *Device, matrices []Matrix, span Span) Kernels {
	const (
		attention = 2 // with the cache write
		rotary    = 1
		latents   = 4 // a norm for each latent, a concatenation, and the second absorbed product
		expanded  = 4 // splitting and copying the keys and values that a prompt's latents expand to
	)
	k := d.projections(matrices, attention+expanded)
	k.addSmall(rotary + latents + countIf(a.Gated, 1))

	heads, decodeHeads := a.Heads/d.TP, d.dcpHeads(a.Heads)
	decode := d.LatentDecode(a.KV, decodeHeads, a.latent(), a.KVRank, d.DecodeScale)
	if span.Limit > 0 {
		decode = decode.OwnKeys()
	}
	k.Decode = d.decode(decode, span, decodeHeads*a.latent())

	prefill := d.LatentPrefill(a.KV, heads, a.HeadDim+a.RopeDim, a.ValueDim, d.PrefillScale)
	expand := d.GEMMs(d.DenseScale, Matrix{a.KVRank, heads * (a.HeadDim + a.ValueDim), units.BF16})
	k.Prefill = func(b *Batch) units.Micros {
		rebuild, _ := expand.Time(b.PastTokens) // the keys and values of earlier chunks
		return prefill.Time(b.Chunks, b.PromptTokens, b.Pairs, b.Longest) + rebuild
	}
	return k
}
