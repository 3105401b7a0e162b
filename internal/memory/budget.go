// Package memory divides a GPU's memory as an engine would.
package memory

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"moesim/engine"
	"moesim/internal/block"
	"moesim/internal/collective"
	"moesim/internal/layout"
	"moesim/units"
)

const (
	driverBytes     = 600 * units.MiB  // the CUDA context and libraries
	collectiveBytes = 2000 * units.MiB // NCCL's buffers, with more than one GPU; vLLM logs 2.53 GiB for both at TP8
	graphBytes      = 512 * units.MiB  // an allowance for captured CUDA graphs

	typicalTokens = 4096 // stages are compared by how many requests of this length they hold
)

// The sampler's bytes for each logit.
const (
	samplerBytes = 2 + 3*4 // the logit, and in FP32 its copy, its probability and the noise of a draw
	sortBytes    = 18      // a sort's values, indices and scratch; gpt-oss on one H100 logs about that (vllm-project/vllm issues 23278, 27508)
)

// A Budget is how one GPU's memory is spent, on the stage that has least room for KV.
type Budget struct {
	Usable  units.Bytes // the part of HBM that the engine takes
	Weights units.Bytes // without those offloaded
	Runtime units.Bytes // driver, activations and buffers, as far as they count against Usable
	KV      units.Bytes // negative if the rest does not fit
	Reserve units.Bytes // runtime and KV together, if the profile fixes them

	FullBytes  units.Bytes // for each token, in layers that attend to all of them
	LocalBytes units.Bytes // for each token inside the windows of the other layers
	StateBytes units.Bytes // for each request
	DraftBytes units.Bytes // the part of that which holds the states after draft tokens
	StepBytes  units.Bytes // the part of KV that a full step's prompt tokens borrow
	windows    []window

	FFN *FFNBudget // nil unless the experts have GPUs of their own
}

// A window is cache that a request keeps for its last tokens only.
type window struct {
	tokens int
	bytes  units.Bytes // for each
}

// NewBudget divides a GPU's memory as the engine would.
func NewBudget(plan *layout.Plan, p *engine.Profile, duty Duty) Budget {
	var tightest Budget
	for i := range plan.Stages {
		s := &plan.Stages[i]
		b := Budget{Weights: max(s.Loaded-plan.Offload, 0)}
		for _, g := range slices.Concat(s.Blocks, s.DraftBlocks) {
			f := g.Footprint(plan.Split())
			b.addCache(f, g.Count, p)
			b.StepBytes += units.Bytes(f.StepBytes * float64(g.Count*min(p.MaxBatchedTokens, plan.Model.MaxContext)))
		}
		b.divide(plan, p, duty)
		own, others := float64(b.RequestBytes(typicalTokens)), float64(tightest.RequestBytes(typicalTokens))
		if i == 0 || float64(b.KV)*others < float64(tightest.KV)*own {
			tightest = b
		}
	}
	tightest.FFN = newFFNBudget(plan, p)
	return tightest
}

// addCache adds the cache of some equal blocks. A window may straddle one more KV block than it fills.
func (b *Budget) addCache(f block.Footprint, count int, p *engine.Profile) {
	b.FullBytes += units.Bytes(float64(count) * f.TokenBytes)
	b.StateBytes += units.Bytes(count) * f.StateBytes
	if f.Overwrites {
		copies := units.Bytes(count*p.DraftTokens) * f.StateBytes
		b.StateBytes, b.DraftBytes = b.StateBytes+copies, b.DraftBytes+copies
	}
	if f.Window > 0 {
		w := window{f.Window + p.BlockTokens, units.Bytes(float64(count) * f.WindowBytes)}
		b.LocalBytes += w.bytes
		b.windows = append(b.windows, w)
	}
}

func (b *Budget) divide(plan *layout.Plan, p *engine.Profile, duty Duty) {
	hbm := plan.GPU.HBM
	share := func(fraction float64, of units.Bytes) units.Bytes { return units.Bytes(fraction * float64(of)) }
	fixed := driverBytes
	if plan.ReplicaGPUs() > 1 || plan.DWDP > 1 {
		fixed += collectiveBytes
	}
	b.Runtime = fixed + workingBytes(plan, p)
	fraction := p.MemoryFraction
	if fraction == 0 {
		fraction = math.Round(1000*(1-float64(staticHeadroom(plan, p, duty))/float64(hbm))) / 1000 // as a command gives it
	}
	switch {
	case p.Reserve > 0:
		b.Usable, b.Reserve = hbm, p.Reserve
		b.KV = p.Reserve - b.Runtime
		return
	case p.MemoryAccounting == engine.StaticMemory:
		b.Usable, b.Runtime = share(fraction, hbm), share(fraction, fixed)
	case p.MemoryAccounting == engine.FreeMemory:
		b.Usable = hbm - share(1-fraction, max(hbm-b.Weights-b.Runtime, 0))
	default:
		b.Usable = share(fraction, hbm)
	}
	b.KV = b.Usable - b.Weights - b.Runtime
}

// workingBytes estimates the peak of a step at the engine's limits. The
// forward pass and the sampler peak at different times.
func workingBytes(plan *layout.Plan, p *engine.Profile) units.Bytes {
	m := &plan.Model
	const liveTensors = 8 // an allowance of tensors as wide as the hidden state
	widest := 0
	for _, s := range plan.Stages {
		for _, g := range s.Blocks {
			widest = max(widest, g.Footprint(plan.Split()).Activations)
		}
	}
	dispatched := plan.DispatchWidth()
	expertRow := dispatched // an expert's input, and the output of its first GEMM
	if expert := plan.Expert(); expert != nil {
		expertRow += expert[0].Out
	}
	// The engine tries a step in which every DP rank is full. After an all-gather, each GPU has all of those tokens.
	gathered := 0
	if plan.DP > 1 && plan.AllToAll == collective.AllGather {
		gathered = p.MaxBatchedTokens * plan.DP
	}
	routed := max(p.MaxBatchedTokens, min(gathered, cmp.Or(p.Traits().MoEChunkTokens, gathered)))
	forward := block.ActivationBytes * (p.MaxBatchedTokens*(liveTensors*m.Hidden+widest) + routed*m.TopK*expertRow + 2*gathered*dispatched)
	eachLogit := samplerBytes + sortBytes
	if p.Traits().SamplesUnsorted {
		eachLogit = samplerBytes
	}
	bytes := units.Bytes(max(forward, eachLogit*m.Vocab*min(p.MaxRunningRequests, 1024)))
	if p.Graphs != engine.NoGraphs {
		bytes += graphBytes
	}
	return bytes + LowLatencyBuffers(plan, p.LowLatencyTokens)
}

// RequestBytes returns the cache that one request of the given length holds.
func (b *Budget) RequestBytes(tokens int) units.Bytes {
	return b.FullBytes*units.Bytes(tokens) + b.boundedBytes(tokens)
}

// boundedBytes is the part of a request's cache that stops growing.
func (b *Budget) boundedBytes(tokens int) units.Bytes {
	bytes := b.StateBytes
	for _, w := range b.windows {
		bytes += w.bytes * units.Bytes(min(tokens, w.tokens))
	}
	return bytes
}

// Required returns the memory needed to serve one request of the given length.
func (b *Budget) Required(tokens int) units.Bytes {
	if b.Reserve > 0 {
		return b.Weights + b.Reserve
	}
	return b.Weights + b.Runtime + b.StepBytes + b.RequestBytes(tokens)
}

// Fits reports whether one request of the given length can be served.
func (b *Budget) Fits(tokens int) bool { return b.Required(tokens) <= b.Usable && b.FFN.fits() }

// Sum spells out the comparison behind [Budget.Fits].
func (b *Budget) Sum(tokens int) string {
	parts := fmt.Sprintf("runtime %.2f + KV for one request of %d tokens %.2f",
		b.Runtime.GiB(), tokens, (b.StepBytes + b.RequestBytes(tokens)).GiB())
	if b.Reserve > 0 {
		parts = fmt.Sprintf("reserve %.2f", b.Reserve.GiB())
	}
	return fmt.Sprintf("weights %.2f + %s = %.2f GiB a GPU, of %.2f GiB usable%s",
		b.Weights.GiB(), parts, b.Required(tokens).GiB(), b.Usable.GiB(), b.FFN.sum())
}

// tokenBytes is the unit in which capacity is counted: a token in the layers
// whose cache grows, or failing those in the windowed ones.
func (b *Budget) tokenBytes() units.Bytes {
	if b.FullBytes > 0 {
		return b.FullBytes
	}
	return max(b.LocalBytes, 1)
}

// Space returns the KV cache of one DP rank, in blocks.
func (b *Budget) Space(p *engine.Profile) Space {
	blockBytes := b.tokenBytes() * units.Bytes(p.BlockTokens)
	s := Space{Blocks: int(max(b.KV-b.StepBytes, 0) / blockBytes), BlockTokens: p.BlockTokens, Windowed: b.FullBytes == 0}
	if p.KVTokens > 0 {
		s.Blocks = p.KVTokens / p.BlockTokens
	}
	if b.LocalBytes+b.StateBytes > 0 {
		s.Bounded = func(tokens int) int { return int(units.CeilDiv(b.boundedBytes(tokens), blockBytes)) }
		s.Saved = func(tokens int) int { return int(units.CeilDiv(b.boundedBytes(tokens)-b.DraftBytes, blockBytes)) }
		s.Recurrent = b.StateBytes > 0
	}
	return s
}

// Copies returns how many of a DP rank's GPUs hold each part of its KV cache, as all do with latent attention.
func Copies(plan *layout.Plan) float64 {
	var held, distinct float64
	for _, s := range plan.Stages {
		for _, g := range s.Blocks {
			held += float64(g.Count*plan.TP) * g.Footprint(plan.Split()).TokenBytes
			distinct += float64(g.Count) * g.Footprint(block.Whole).TokenBytes
		}
	}
	return held / distinct
}
