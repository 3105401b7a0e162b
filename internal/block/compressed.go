package block

import (
	"moesim/input"
	"moesim/internal/kernel"
	"moesim/units"
)

// Compressed is DeepSeek-V4's attention. All heads share one vector that is both
// key and value. A query sees a window of tokens and, before those, one entry for
// every Ratio tokens: all the entries, or the best TopK by an indexer's scores.
type Compressed struct {
	Hidden, Heads            int
	HeadDim, RopeDim         int // the RoPE part lies inside the head
	QueryRank                int
	OutputGroups, OutputRank int // each group of heads has its own low-rank output projection
	Window                   int
	Ratio                    int // 0 for the window alone

	IndexHeads, IndexDim, TopK int // 0 without an indexer; TopK counts entries

	Input, Output, KV units.Precision
}

// Check implements [Block].
func (a Compressed) Check(s Split) *input.Problem {
	switch {
	case a.OutputGroups%s.TP != 0:
		return input.Problemf("layout.tp", "tp must divide attention's output groups, and %d does not divide %d", s.TP, a.OutputGroups).
			Try("lower tp, or spread attention with dp")
	case s.DCP > 1:
		return input.Problemf("layout.dcp", "compressed attention keeps a window in every layer, which dcp cannot divide").
			Try("spread the cache with dp")
	}
	return nil
}

// Footprint implements [Block]. TP divides the query's up-projection and the output
// groups. The cache, the compressor and the indexer have no heads, so every GPU holds them whole.
func (a Compressed) Footprint(s Split) Footprint {
	groups := shard(a.OutputGroups, s.TP)
	f := Footprint{
		Matrices: []Matrix{
			{a.Hidden, a.QueryRank + a.HeadDim, a.Input},
			{a.QueryRank, shard(a.Heads, s.TP) * a.HeadDim, a.Input},
		},
		WindowBytes: a.entryBytes(), Window: a.Window, StepBytes: a.entryBytes(), Spans: []Span{a.window()},
	}
	if a.Ratio > 0 {
		// The compressor gives a value and a score for each channel, and keeps both in FP32 until it has an entry's tokens.
		channels := 2 * a.overlap() * (a.HeadDim + a.IndexDim)
		f.Matrices = append(f.Matrices, Matrix{a.Hidden, channels + a.IndexHeads, units.BF16})
		f.StateBytes = units.Bytes(a.overlap() * a.Ratio * channels * fp32Bytes)
		f.StepBytes += float64(channels * fp32Bytes)
		f.TokenBytes = (a.entryBytes() + a.indexKeyBytes()) / float64(a.Ratio)
	}
	if a.TopK > 0 {
		f.Matrices = append(f.Matrices, Matrix{a.QueryRank, a.IndexHeads * a.IndexDim, a.Input})
		f.Spans = append(f.Spans, a.selected())
	}
	f.Matrices = append(f.Matrices,
		Matrix{a.Heads / a.OutputGroups * a.HeadDim, groups * a.OutputRank, a.Output},
		Matrix{groups * a.OutputRank, a.Hidden, a.Output})
	return f
}

func (a Compressed) window() Span { return Span{Limit: a.Window} }

// selected has the tokens behind as many entries as the indexer selects.
func (a Compressed) selected() Span { return Span{Limit: a.TopK * a.Ratio} }

// overlap returns how many entries a token is pooled into: two in the layers that select among them.
func (a Compressed) overlap() int { return 1 + countIf(a.TopK > 0, 1) }

// entryBytes follows FlashMLA's FP8 cache, which keeps the RoPE part in BF16 and a byte of scale for each 64 values.
func (a Compressed) entryBytes() float64 {
	if a.KV.Bits() == 8 {
		return float64(a.HeadDim + a.RopeDim + shard(a.HeadDim, 64))
	}
	return float64(a.HeadDim * ActivationBytes)
}

func (a Compressed) indexKeyBytes() float64 {
	if a.KV.Bits() == 8 {
		return float64(scaledFP8Bytes(a.IndexDim))
	}
	return float64(a.IndexDim * ActivationBytes)
}

// Kernels implements [Block].
func (a Compressed) Kernels(d *Device) Kernels {
	const (
		plain      = 5 // the latents' norms, the rotary embedding with the cache write, attention, and the rotation back
		compressor = 2 // saving its state, and pooling it into the cache
		indexer    = 5 // its own compressor, rotating and quantising queries, the scores, and the top k
	)
	k := d.aroundGEMMs(a.Footprint(d.Split).Matrices, plain+countIf(a.Ratio > 0, compressor)+countIf(a.TopK > 0, indexer))
	shape := kernel.SelectiveShape{Heads: a.Heads / d.TP, KVHeads: 1, HeadDim: a.HeadDim, IndexHeads: a.IndexHeads, IndexDim: a.IndexDim}
	decode, prefill := d.CompressedAttention(a.KV, shape, d.DecodeScale), d.CompressedAttention(a.KV, shape, d.PrefillScale)

	window, selected := d.local(a.window()), d.local(a.selected())
	reads := func(b *Batch, count func(*Keys) float64) kernel.Reads {
		r := kernel.Reads{Attended: count(&b.Local[window])}
		switch ratio := float64(a.Ratio); {
		case a.TopK > 0:
			r.Attended += count(&b.Local[selected]) / ratio
			r.Scored, r.Longest = count(&b.Keys)/ratio, float64(b.Longest)/ratio
		case a.Ratio > 0:
			r.Attended += count(&b.Keys) / ratio
		}
		return r
	}
	k.Decode = func(b *Batch) (work, links units.Micros) {
		return decode.Decode(b.Decodes, b.Width, reads(b, func(k *Keys) float64 { return float64(k.Context) })), 0
	}
	k.Prefill = func(b *Batch) units.Micros {
		return prefill.Prefill(b.PromptTokens, reads(b, func(k *Keys) float64 { return k.Pairs }))
	}
	return k
}
