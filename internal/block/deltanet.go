package block

import (
	"moesim/input"
	"moesim/units"
)

// DeltaNet is Gated DeltaNet: linear attention, whose state does not grow with the context.
type DeltaNet struct {
	Hidden               int
	KeyHeads, KeyDim     int
	ValueHeads, ValueDim int
	Conv                 int // tokens that the short convolution sees
	Weights              units.Precision
}

// Check implements [Block].
func (a DeltaNet) Check(s Split) *input.Problem {
	if a.KeyHeads%s.TP == 0 {
		return nil
	}
	return input.Problemf("layout.tp",
		"tp must divide the linear attention's key heads, and %d does not divide %d", s.TP, a.KeyHeads)
}

// Footprint implements [Block]. The state is an FP32 key-by-value matrix for each
// value head, and the convolution's earlier inputs. TP divides it, and DCP does not.
func (a DeltaNet) Footprint(s Split) Footprint {
	valueHeads := shard(a.ValueHeads, s.TP)
	keys, values := shard(a.KeyHeads, s.TP)*a.KeyDim, valueHeads*a.ValueDim
	return Footprint{
		Matrices: []Matrix{
			{a.Hidden, 2*keys + 2*values, a.Weights}, // queries, keys, values and the output gate
			{a.Hidden, 2 * valueHeads, units.BF16},   // each head's decay and step size
			{values, a.Hidden, a.Weights},
		},
		StateBytes: units.Bytes(values*a.KeyDim*fp32Bytes + max(0, a.Conv-1)*(2*keys+values)*ActivationBytes),
	}
}

// Kernels implements [Block].
func (a DeltaNet) Kernels(d *Device) Kernels {
	const (
		gates = 8  // four splits, the decay and write gates with their projection, and the gated norm
		scan  = 12 // the convolution, and each stage of the chunked scan
	)
	k := d.projections(a.Footprint(d.Split).Matrices, scan)
	k.addSmall(gates)
	rule := d.LinearAttention(a.KeyHeads/d.TP, shard(a.ValueHeads, d.TP), a.KeyDim, a.ValueDim, d.DecodeScale)
	k.Decode = func(b *Batch) (work, links units.Micros) { return rule.Decode(b.Decodes, b.Width), 0 }
	k.Prefill = func(b *Batch) units.Micros { return rule.Prefill(b.Chunks, b.PromptTokens) }
	return k
}
