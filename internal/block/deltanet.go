package block

import "moesim/units"

// DeltaNet is Gated DeltaNet: linear attention with a decay for each head.
type DeltaNet struct{ Recurrent }

// Footprint implements [Block].
func (a DeltaNet) Footprint(s Split) Footprint {
	keys, values, heads := a.widths(s)
	return a.footprint(s,
		Matrix{a.Hidden, 2*keys + 2*values, a.Weights}, // queries, keys, values and the output gate
		Matrix{a.Hidden, 2 * heads, units.BF16})        // each head's decay and step size
}

// Kernels implements [Block].
func (a DeltaNet) Kernels(d *Device) Kernels {
	const (
		gates = 8  // four splits, the decay and write gates with their projection, and the gated norm
		scan  = 12 // the convolution, and each stage of the chunked scan
	)
	k := d.projections(a.Footprint(d.Split).Matrices, scan)
	k.addSmall(gates)
	return a.follow(d, k, d.LinearAttention)
}
