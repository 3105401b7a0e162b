package block

import (
	"slices"

	"moesim/internal/collective"
	"moesim/internal/kernel"
	"moesim/topology"
	"moesim/units"
)

// A Device is one GPU of a layout, as an engine drives it.
type Device struct {
	kernel.Device
	Split
	Hidden int    // the width of the residual stream
	Spans  []Span // the model's

	Fabric  *collective.Fabric
	TPGroup topology.Group
	DPGroup topology.Group // one GPU from each DP rank
	DP      int

	AllToAll      bool   // experts get only their own rows, already sorted
	MoEKernel     string // one of [kernel.Families], or "" for the engine's usual one
	OverlapShared bool   // shared experts may run beside the routed ones
	EPLB          bool   // each choice of an expert is looked up in a table of slots, and counted
	FusedShared   bool   // the shared expert is one more routed expert

	// The calibration's factors on each class of kernel.
	DenseScale, DecodeScale, PrefillScale, ExpertScale kernel.Scale
	Small                                              kernel.Elementwise
}

// Kernels is what one block costs on one GPU. None of its functions may take
// longer for a larger batch.
type Kernels struct {
	// Launches counts the host's calls when there is no CUDA graph. A fused operator
	// is one call. Counts are of the operators that the block's arithmetic needs, and
	// were not traced; the calibration fits the time of one.
	Launches int
	// SmallKernels counts the norms, rotations and gates that no formula times. At small batches
	// each costs about the same, whatever it does. SmallBytes is what they read and write for each token.
	SmallKernels int
	SmallBytes   float64
	// ByTokens returns the cost that depends only on a DP rank's number of tokens. Callers keep its results.
	ByTokens func(tokens int) Cost
	// Decode and Prefill time the work on the cache or state, for a batch that has
	// decodes or chunks. Both are nil for a block that keeps neither.
	Decode  func(*Batch) (work, links units.Micros)
	Prefill func(*Batch) units.Micros
	// PrefillLinks, if set, times the collectives that only a batch's chunks need.
	PrefillLinks func(*Batch) units.Micros
}

// addSmall adds some small kernels, each of which the host also launches.
func (k *Kernels) addSmall(n int) {
	k.SmallKernels += n
	k.Launches += n
}

// A Cost is time that one DP rank spends without meeting the others.
type Cost struct {
	Attention units.Micros // with its projections, the norms, the gate and the output head
	MLP       units.Micros // dense MLPs
	Shared    units.Micros // shared experts
	Links     units.Micros // collectives within the rank's TP group

	ComputeBound units.Micros // the part of the first three that FLOPs limit
}

// Work returns the time spent computing.
func (c *Cost) Work() units.Micros { return c.Attention + c.MLP + c.Shared }

// Add adds a multiple of another cost.
func (c *Cost) Add(o *Cost, times units.Micros) {
	c.Attention += times * o.Attention
	c.MLP += times * o.MLP
	c.Shared += times * o.Shared
	c.Links += times * o.Links
	c.ComputeBound += times * o.ComputeBound
}

// HiddenBytes returns the size of the hidden state of some tokens.
func (d *Device) HiddenBytes(tokens int) float64 {
	return float64(tokens) * float64(ActivationBytes*d.Hidden)
}

func (d *Device) allReduce(tokens int) units.Micros {
	return d.Fabric.AllReduce(d.TPGroup, d.HiddenBytes(tokens))
}

// AroundExperts returns the time that a TP group takes to join its shards before and after routed experts.
func (d *Device) AroundExperts(tokens int) (before, after units.Micros) {
	if !d.SequenceParallel {
		return d.allReduce(tokens), d.allReduce(tokens)
	}
	bytes := d.HiddenBytes(tokens)
	return d.Fabric.ReduceScatter(d.TPGroup, bytes), d.Fabric.AllGather(d.TPGroup, bytes)
}

// Pool returns the time to gather some bytes from each DP rank and to hand as many back, if the ranks pool their tokens.
func (d *Device) Pool(bytes float64) units.Micros {
	if d.Gathered <= 1 {
		return 0
	}
	bytes *= float64(d.Gathered)
	return d.Fabric.AllGather(d.DPGroup, bytes) + d.Fabric.ReduceScatter(d.DPGroup, bytes)
}

// sublayer returns the kernels of a block that has a norm before it, and an
// all-reduce after it under TP. own is the cost of what lies between.
func (d *Device) sublayer(launches int, own func(tokens int) Cost) Kernels {
	const norm, normPasses = 1, 4 // it reads and writes both the hidden state and the residual
	collectives := countIf(d.TP > 1, 1) + countIf(d.DP > 1, 1)
	return Kernels{
		Launches:     norm + launches + collectives,
		SmallKernels: norm,
		SmallBytes:   normPasses * d.HiddenBytes(1),
		ByTokens: func(tokens int) Cost {
			c := own(tokens)
			c.Links += d.allReduce(tokens)
			return c
		},
	}
}

// local returns where [Batch.Local] has the sums of one of a block's spans.
func (d *Device) local(span Span) int { return slices.Index(d.Spans, span) }

func countIf(present bool, n int) int {
	if present {
		return n
	}
	return 0
}
