package block

import (
	"moesim/input"
	"moesim/units"
)

// HyperConnection mixes a residual of several streams before and after one sublayer.
type HyperConnection struct{ Hidden, Streams int }

// Check implements [Block]. Any split will do.
func (HyperConnection) Check(Split) *input.Problem { return nil }

// Footprint implements [Block]. Every GPU holds the projection that gives the
// weights: one into the sublayer and one out of it for each stream, and one between each two.
func (h HyperConnection) Footprint(Split) Footprint {
	return Footprint{
		Matrices:    []Matrix{{h.Streams * h.Hidden, h.Streams * (h.Streams + 2), units.FP32}},
		Activations: 2 * h.Streams * h.Hidden,
	}
}

// Kernels implements [Block].
func (h HyperConnection) Kernels(d *Device) Kernels {
	const launches = 3 // the projection, the mix before the sublayer, and the mix after it
	mix := d.HyperConnection(h.Hidden, h.Streams, d.DenseScale)
	return Kernels{Launches: launches, ByTokens: func(tokens int) Cost { return Cost{Attention: mix.Time(tokens)} }}
}

// AttentionResidual is Kimi-K3's input to one sublayer: a softmax mix of the
// residual and of copies that were saved from earlier layers. Its weights are negligible.
type AttentionResidual struct {
	Hidden  int
	Vectors int // that are mixed, on average over the layers
}

// Check implements [Block]. Any split will do.
func (AttentionResidual) Check(Split) *input.Problem { return nil }

// Footprint implements [Block]. The last layers keep about twice the average.
func (r AttentionResidual) Footprint(Split) Footprint {
	return Footprint{Activations: 2 * r.Vectors * r.Hidden}
}

// Kernels implements [Block]. One kernel reads the vectors and writes their mix.
func (r AttentionResidual) Kernels(d *Device) Kernels {
	return Kernels{Launches: 1, ByTokens: func(tokens int) Cost {
		return Cost{Attention: d.Small.Time(float64(r.Vectors+1) * d.HiddenBytes(tokens))}
	}}
}
