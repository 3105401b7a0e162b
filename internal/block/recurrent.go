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
		Overwrites: true,
	}
}

// follow adds to a sublayer's kernels those of the rule that its state follows.
func (a Recurrent) follow(d *Device, k Kernels, rule func(kernel.Recurrence, kernel.Scale) kernel.LinearAttention) Kernels {
	heads := kernel.Recurrence{
		KeyHeads: shard(a.KeyHeads, d.TP), ValueHeads: shard(a.ValueHeads, d.TP),
		KeyDim: a.KeyDim, ValueDim: a.ValueDim, BF16State: a.BF16State,
	}
	decode, prefill := rule(heads, d.DecodeScale), rule(heads, d.PrefillScale)
	k.Decode = func(b *Batch) (work, links units.Micros) { return decode.Decode(b.Decodes, b.Width), 0 }
	k.Prefill = func(b *Batch) units.Micros { return prefill.Prefill(b.Chunks, b.PromptTokens) }
	return k
}

// addGatedNorm adds the kernel that reads the rule's output and its gate, and writes their product.
func (a Recurrent) addGatedNorm(k *Kernels, s Split) {
	_, values, _ := a.widths(s)
	k.addSmall(1)
	k.SmallBytes += float64(3 * ActivationBytes * values)
}
