// Package block has the parts that a model's layers are made of.
//
// A model is a [Stack] of layers, and a [Layer] is a list of blocks. Each kind
// of [Block] says in its own file what a GPU holds for it, how it may be
// divided, and what its kernels cost. Layouts, memory budgets and step times
// add up over blocks, and know no kind by name.
package block

import (
	"moesim/input"
	"moesim/internal/kernel"
	"moesim/units"
)

// The sizes of elements. Activations are BF16.
const (
	ActivationBytes = 2
	fp32Bytes       = 4
)

// A Block is one part of a layer, such as its attention or its MLP. It must be
// a comparable value, since equal blocks are costed once and multiplied.
type Block interface {
	// Check returns the first of the block's rules that a split breaks, or nil.
	Check(Split) *input.Problem
	// Footprint returns what one GPU holds for the block.
	Footprint(Split) Footprint
	// Kernels returns what the block costs on one GPU.
	Kernels(*Device) Kernels
}

// A Routed block also sends each token to some of its experts, which may be on
// other GPUs. Its footprint and kernels leave those experts out, as their number
// depends on the placement and their time on the routing. A model's routed blocks
// must all have the same experts.
type Routed interface {
	Block
	// Expert returns one slice of one expert. The first matrix takes a token as it is dispatched.
	Expert(slices int) []Matrix
	// ExpertKernel returns the grouped GEMMs of one GPU's experts.
	ExpertKernel(*Device) kernel.Experts
}

// A Split is how a layout divides a block among GPUs.
type Split struct {
	TP     int // GPUs that divide the heads, or an MLP's width
	DCP    int // those of them that divide each request's KV cache
	Slices int // GPUs that divide each routed expert

	// Gathered, if above 1, is the DP ranks that pool their tokens for dense MLPs, shared experts and the head, and divide those too.
	Gathered int

	SequenceParallel bool // each TP rank routes its own part of the tokens
}

// Whole is the split that leaves everything on one GPU.
var Whole = Split{TP: 1, DCP: 1, Slices: 1}

// Pooled returns how many DP ranks' tokens pass through one slice of a dense MLP.
func (s Split) Pooled() int { return max(s.Gathered, 1) }

// MLPRanks returns the GPUs that divide a dense MLP, or the head.
func (s Split) MLPRanks() int { return s.TP * s.Pooled() }

// RoutedTokens returns how many of a DP rank's tokens one of its GPUs routes.
func (s Split) RoutedTokens(tokens int) int {
	if s.SequenceParallel {
		return units.CeilDiv(tokens, s.TP)
	}
	return tokens
}

// shard returns the largest share of n over ranks. With more ranks than n it is
// 1, which is how KV heads come to be replicated.
func shard(n, ranks int) int { return units.CeilDiv(n, ranks) }

// A Footprint is what one GPU holds for one block. Bytes for a token are
// averages, so they may be fractions.
type Footprint struct {
	Matrices    []Matrix
	Derived     units.Bytes // copies of weights that the engine makes as it loads them
	Activations int         // intermediate values for each token of a step, if they are enough to set its peak memory

	TokenBytes  float64 // KV cache for every token of a request
	WindowBytes float64 // KV cache for each of its last Window tokens
	Window      int
	StateBytes  units.Bytes // for each request, whatever its length
	StepBytes   float64     // cache for each prompt token of a step, which is given back when the step ends
	Overwrites  bool        // each token replaces the state, so a copy is kept for each draft in case it is rejected

	Spans []Span // those whose sums the block's kernels read from a [Batch]
}
