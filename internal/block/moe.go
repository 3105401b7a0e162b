package block

import (
	"cmp"
	"slices"

	"moesim/input"
	"moesim/internal/kernel"
	"moesim/units"
)

const (
	// fp8Block is the side of the square of weights that shares a scale in block FP8.
	fp8Block = 128
	// sideStreamTokens is the largest batch whose shared experts run on a second
	// CUDA stream: the default of vLLM's VLLM_SHARED_EXPERTS_STREAM_TOKEN_THRESHOLD.
	sideStreamTokens = 256
)

// MoE is a router, its routed experts, and the shared experts beside them.
type MoE struct {
	Experts, TopK int
	ZeroExperts   int  // further choices of the router that only scale the token; TopK leaves them out
	Outer         int  // with latent experts, the hidden size that is narrowed to theirs; otherwise 0
	Routed        MLP  // one routed expert
	Shared        MLP  // all the shared experts, which run as one wide MLP
	Biased        bool // the gate adds a balancing bias before it chooses
}

// Check implements [Block].
func (m MoE) Check(s Split) *input.Problem {
	key, width := "layout.tp", m.Routed.Width
	if s.TP == 1 {
		key = "layout.dp"
	}
	switch slice := width / s.Slices; {
	case width%s.Slices != 0:
		return input.Problemf(key, "tp x dp / ep must divide the expert width, and %d does not divide %d", s.Slices, width).
			Try("keep experts whole with +ep")
	case s.Slices > 1 && m.Routed.Weights == units.FP8 && slice%fp8Block != 0:
		return input.Problemf(key, "with block FP8 each slice of an expert must be a multiple of %d wide, and %d / %d is %d",
			fp8Block, width, s.Slices, slice).Try("keep experts whole with +ep")
	}
	return nil
}

// Footprint implements [Block]. Every GPU holds the router and the latent projections whole.
func (m MoE) Footprint(s Split) Footprint {
	return Footprint{Matrices: slices.Concat(m.Shared.Matrices(s.sharedTP()), m.latent(), []Matrix{m.router()})}
}

func (m MoE) router() Matrix {
	return Matrix{cmp.Or(m.Outer, m.Routed.Hidden), m.Experts + m.ZeroExperts, units.BF16}
}

// latent returns the projections before dispatch and after combine. They are as precise as the shared experts.
func (m MoE) latent() []Matrix {
	if m.Outer == 0 {
		return nil
	}
	return []Matrix{{m.Outer, m.Routed.Hidden, m.Shared.Weights}, {m.Routed.Hidden, m.Outer, m.Shared.Weights}}
}

// sharedTP returns how many ways shared experts are sliced. Ranks that have different tokens each need them whole.
func (s Split) sharedTP() int {
	if s.SequenceParallel && s.Gathered <= 1 {
		return 1
	}
	return s.MLPRanks()
}

// Fusable reports whether the shared experts are just like one routed expert.
func (m MoE) Fusable() bool { return m.Shared == m.Routed }

// Expert implements [Routed].
func (m MoE) Expert(slices int) []Matrix { return m.Routed.Matrices(slices) }

// ExpertKernel implements [Routed].
func (m MoE) ExpertKernel(d *Device) kernel.Experts {
	e := m.Routed
	shape := kernel.ExpertShape{Hidden: e.Hidden, Width: e.Width / d.Slices, TopK: m.TopK + countIf(d.FusedShared, 1), Ungated: e.Ungated}
	return d.Experts(e.Weights, d.MoEKernel, shape, d.AllToAll, d.ExpertScale)
}

// Kernels implements [Block].
func (m MoE) Kernels(d *Device) Kernels {
	const (
		routing    = 3 // top-k, quantising the input, and the fused experts
		activation = 1 // of the shared experts
		sum        = 1 // of their output and the routed experts'
		bias       = 1
		lookUp     = 1 // of each choice's slot, which also counts it (vLLM, fused_moe/router/base_router.py)
	)
	if d.FusedShared { // its rows are among the routed experts'
		m.Shared.Width = 0
	}
	concurrent := d.DenseScale
	concurrent.Floor = 0 // beside the routed experts, fixed costs are hidden
	matrices := m.Shared.Matrices(d.sharedTP())
	shared, beside := d.GEMMs(d.DenseScale, matrices...), d.GEMMs(concurrent, matrices...)
	router := d.GEMMs(d.DenseScale, append(m.latent(), m.router())...)

	launches := router.calls() + routing + shared.calls() + countIf(m.Shared.Width > 0, activation)
	k := d.sublayer(launches, func(tokens int) (c Cost) {
		own, rows := d.RoutedTokens(tokens), d.RoutedTokens(tokens)
		if d.Gathered > 1 {
			rows = tokens * d.Gathered
		}
		switch {
		case d.FusedShared:
		case d.OverlapShared && !d.AllToAll && rows <= sideStreamTokens:
			c.Shared, c.ComputeBound = beside.Time(rows)
		default:
			c.Shared, c.ComputeBound = shared.Time(rows)
			c.Shared += m.Shared.activation(d, d.sharedTP(), rows)
		}
		gate, computeBound := router.Time(own)
		c.Attention, c.ComputeBound = gate, c.ComputeBound+computeBound
		// The collectives around the experts replace this block's all-reduce and that of the one before.
		before, after := d.AroundExperts(tokens)
		c.Links = before + after - 2*d.allReduce(tokens)
		return c
	})
	k.addSmall(countIf(m.Biased, bias) + countIf(d.EPLB, lookUp) + countIf(m.Shared.Width > 0, sum))
	return k
}
