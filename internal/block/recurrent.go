package block

import (
	"moesim/input"
	"moesim/internal/kernel"
	"moesim/units"
)

// Recurrent is the shape of a layer whose state does not grow with the context:
// a key-by-value matrix for each value head, and a short convolution's earlier
// inputs. TP divides the state, and DCP does not.
type Recurrent struct {
	Hidden               int
	KeyHeads, KeyDim     int
	ValueHeads, ValueDim int
	Conv                 int  // tokens that the convolution sees
	BF16State            bool // otherwise FP32
	Weights              units.Precision
}

// Check implements [Block].
func (a Recurrent) Check(s Split) *input.Problem {
	if a.KeyHeads%s.TP == 0 {
		return nil
	}
	return input.Problemf("layout.tp",
		"tp must divide the linear attention's key heads, and %d does not divide %d", s.TP, a.KeyHeads)
}

// widths returns one GPU's key channels, value channels and value heads.
func (a Recurrent) widths(s Split) (keys, values, heads int) {
	heads = shard(a.ValueHeads, s.TP)
	return shard(a.KeyHeads, s.TP) * a.KeyDim, heads * a.ValueDim, heads
}

// footprint adds the state and the output projection to some input projections.
func (a Recurrent) footprint(s Split, inputs ...Matrix) Footprint {
	keys, values, _ := a.widths(s)
	element := fp32Bytes
	if a.BF16State {
		element = ActivationBytes
	}
	return Footprint{
		Matrices:   append(inputs, Matrix{values, a.Hidden, a.Weights}),
		StateBytes: units.Bytes(values*a.KeyDim*element + max(0, a.Conv-1)*(2*keys+values)*ActivationBytes),
	}
}

// recurrent returns the kernels of a sublayer whose state follows a rule.
// It has some small kernels, and the rule launches scan more.
func (d *Device) recurrent(f Footprint, small, scan int, rule kernel.LinearAttention) Kernels {
	k := d.projections(f.Matrices, scan)
	k.addSmall(small)
	k.Decode = func(b *Batch) (work, links units.Micros) { return rule.Decode(b.Decodes, b.Width), 0 }
	k.Prefill = func(b *Batch) units.Micros { return rule.Prefill(b.Chunks, b.PromptTokens) }
	return k
}
