package block

import (
	"moesim/input"
	"moesim/units"
)

// MLP is a dense MLP. With a Width of 0 it has no weights.
type MLP struct {
	Hidden, Width int
	Ungated       bool // it has two matrices, not a gated unit's three
	Weights       units.Precision
}

// Check implements [Block]. Any split will do.
func (MLP) Check(Split) *input.Problem { return nil }

// Footprint implements [Block]. A step holds the gate, the up projection and their product.
func (m MLP) Footprint(s Split) Footprint {
	return Footprint{Matrices: m.Matrices(s.MLPRanks()), Activations: m.matrices() * m.Width / s.TP}
}

func (m MLP) matrices() int { return 3 - countIf(m.Ungated, 1) }

// Matrices returns the fused gate and up projections, then the down projection, on one of some GPUs.
func (m MLP) Matrices(ranks int) []Matrix {
	if m.Width == 0 {
		return nil
	}
	width := shard(m.Width, ranks)
	return []Matrix{{m.Hidden, (m.matrices() - 1) * width, m.Weights}, {width, m.Hidden, m.Weights}}
}

// Kernels implements [Block].
func (m MLP) Kernels(d *Device) Kernels {
	const activation = 1
	gemms := d.GEMMs(d.DenseScale, m.Matrices(d.MLPRanks())...)
	return d.sublayer(gemms.calls()+activation, func(tokens int) (c Cost) {
		c.MLP, c.ComputeBound = gemms.Time(tokens * d.Pooled())
		c.MLP += m.activation(d, d.TP, tokens)
		c.Links = d.Pool(d.HiddenBytes(tokens))
		return c
	})
}

// activation times the kernel between the two GEMMs, which reads what the first gives and writes what the second takes.
func (m MLP) activation(d *Device, ranks, rows int) units.Micros {
	return d.Small.Time(float64(m.matrices()*ActivationBytes) * float64(rows) * float64(shard(m.Width, ranks)))
}
