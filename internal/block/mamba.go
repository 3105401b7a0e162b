package block

import "moesim/input"

// Mamba2 is a Mamba-2 mixer. Its groups are the key heads, and the size of its state is their width.
type Mamba2 struct{ Recurrent }

// Check implements [Block]. Groups are copied once there are more GPUs than groups.
func (a Mamba2) Check(s Split) *input.Problem {
	switch {
	case a.ValueHeads%s.TP != 0:
		return input.Problemf("layout.tp", "tp must divide the Mamba heads, and %d does not divide %d", s.TP, a.ValueHeads)
	case a.KeyHeads%s.TP != 0 && s.TP%a.KeyHeads != 0:
		return input.Problemf("layout.tp", "one of tp (%d) and the Mamba groups (%d) must divide the other", s.TP, a.KeyHeads)
	}
	return nil
}

// Footprint implements [Block]. One projection gives the input, its gate, B, C and each head's step size.
func (a Mamba2) Footprint(s Split) Footprint {
	keys, values, heads := a.widths(s)
	return a.footprint(s, Matrix{a.Hidden, 2*values + 2*keys + heads, a.Weights})
}

// Kernels implements [Block].
func (a Mamba2) Kernels(d *Device) Kernels {
	const scan = 6 // the convolution, and the five stages of the chunked scan
	k := d.aroundGEMMs(a.Footprint(d.Split).Matrices, scan)
	a.addGatedNorm(&k, d.Split)
	return a.follow(d, k, d.Mamba2)
}
