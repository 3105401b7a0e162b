package block

import (
	"moesim/input"
	"moesim/units"
)

// A Drafter is the small model that proposes tokens for a [Stack] to verify.
type Drafter struct {
	Layers []Layer // all that it has weights or a cache for
	Passes []Pass  // what it runs after each step of its target
	Vocab  int     // the logits that its head gives
}

// A Pass is one run of some of a drafter's layers.
type Pass struct {
	Layers  []Layer
	Width   int // positions for each request that decodes, or 0 for every token of the target's step
	Samples int // positions of each request that then go through the head
	Times   int // how often it runs, one after another
}

// Projection is a BF16 matrix on its own, with a norm or an argmax over what it gives.
type Projection struct {
	In, Out int
	Parts   int  // the most ways in which TP divides Out; 0 leaves it whole on every GPU
	Fused   bool // it widens another block's GEMM, and is no kernel of its own
}

// Check implements [Block]. Any split will do.
func (Projection) Check(Split) *input.Problem { return nil }

// Footprint implements [Block].
func (p Projection) Footprint(s Split) Footprint {
	return Footprint{Matrices: []Matrix{{In: p.In, Out: shard(p.Out, max(min(s.TP, p.Parts), 1)), Precision: units.BF16}}}
}

// Kernels implements [Block].
func (p Projection) Kernels(d *Device) Kernels {
	const launches = 2
	matrix, scale := p.Footprint(d.Split).Matrices[0], d.DenseScale
	k := Kernels{Launches: launches, SmallBytes: float64(ActivationBytes * (matrix.In + matrix.Out))}
	if p.Fused {
		k.Launches, scale.Floor = 0, 0
	}
	gemm := d.GEMMs(scale, matrix)
	k.ByTokens = func(tokens int) (c Cost) {
		c.Attention, c.ComputeBound = gemm.Time(tokens)
		return c
	}
	return k
}
