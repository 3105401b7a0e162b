package block

import (
	"cmp"

	"moesim/input"
	"moesim/units"
)

// GQA is grouped-query attention, over every token, a sliding window or a chunk.
type GQA struct {
	Hidden, Heads, KVHeads, HeadDim int
	ValueDim                        int  // 0 if it is HeadDim
	HeadGate                        bool // the output has a gate of one value for each head
	KeysAsValues                    bool // one projection gives both, though both are cached
	Span                            Span // zero for every token
	Gated                           bool // the query projection also yields an output gate
	JointQKNorm                     bool // queries and keys are normalised over all heads together

	Input, Output, KV units.Precision
}

// Check implements [Block].
func (a GQA) Check(s Split) *input.Problem { return checkHeads(a.Heads, a.KVHeads, s) }

// Footprint implements [Block]. TP divides the cache only as far as the KV heads go.
func (a GQA) Footprint(s Split) Footprint {
	heads, kvHeads := shard(a.Heads, s.TP), shard(a.KVHeads, s.TP)
	query, output, key, value := heads*a.HeadDim, heads*a.valueDim(), kvHeads*a.HeadDim, kvHeads*a.valueDim()
	f := Footprint{Matrices: []Matrix{
		{a.Hidden, query + key + countIf(!a.KeysAsValues, value) + countIf(a.Gated, output) + countIf(a.HeadGate, heads), a.Input},
		{output, a.Hidden, a.Output},
	}}
	bytes := float64((key+value)*a.KV.Bits()/8) / float64(s.DCP)
	if a.Span.Limit > 0 {
		f.WindowBytes, f.Window, f.Spans = bytes, a.Span.Limit, []Span{a.Span}
	} else {
		f.TokenBytes = bytes
	}
	return f
}

func (a GQA) valueDim() int { return cmp.Or(a.ValueDim, a.HeadDim) }

// Kernels implements [Block].
func (a GQA) Kernels(d *Device) Kernels {
	const (
		attention = 2 // with the cache write
		rotary    = 1
		gate      = 4 // a split, a norm for queries and one for keys, and the gate
		jointNorm = 4 // a sum and a scaling, for queries and for keys
	)
	k := d.projections(a.Footprint(d.Split).Matrices, attention)
	k.addSmall(rotary + countIf(a.Gated || a.HeadGate, gate) + countIf(a.JointQKNorm, jointNorm))
	if a.JointQKNorm { // TP ranks add up a sum of squares for the queries, and one for the keys
		projections := k.ByTokens
		k.ByTokens = func(tokens int) Cost {
			c := projections(tokens)
			c.Links += d.Fabric.AllReduce(d.TPGroup, float64(2*fp32Bytes*tokens))
			return c
		}
	}

	kvHeads, heads := shard(a.KVHeads, d.TP), d.dcpHeads(a.Heads)
	k.Decode = d.decode(d.DecodeAttention(a.KV, heads, kvHeads, (a.HeadDim+a.valueDim())/2, d.DecodeScale), a.Span, heads*a.HeadDim)

	prefill := d.PrefillAttention(a.KV, a.Heads/d.TP, kvHeads, a.HeadDim, a.valueDim(), d.PrefillScale)
	local := d.local(a.Span)
	k.Prefill = func(b *Batch) units.Micros {
		if a.Span.Limit > 0 {
			return prefill.Time(b.Chunks, b.PromptTokens, b.Local[local].Pairs, min(b.Longest, a.Span.Limit))
		}
		return prefill.Time(b.Chunks, b.PromptTokens, b.Pairs, b.Longest)
	}
	return k
}
