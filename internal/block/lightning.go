package block

// Lightning is MiniMax's lightning attention: linear attention with a fixed decay for each head.
type Lightning struct{ Recurrent }

// Footprint implements [Block].
func (a Lightning) Footprint(s Split) Footprint {
	keys, values, _ := a.widths(s)
	return a.footprint(s, Matrix{a.Hidden, 2*keys + values, a.Weights}, Matrix{a.Hidden, values, a.Weights}) // the second is the gate
}

// Kernels implements [Block]. Its own kernels were not measured, so it borrows
// those of Gated DeltaNet, which move a state of the same shape.
func (a Lightning) Kernels(d *Device) Kernels {
	const (
		gates = 4 // an activation, a split, a norm and the gate
		scan  = 4 // within blocks, each block's state, their running sum, and across blocks
	)
	k := d.projections(a.Footprint(d.Split).Matrices, scan)
	k.addSmall(gates)
	return a.follow(d, k, d.LinearAttention)
}
