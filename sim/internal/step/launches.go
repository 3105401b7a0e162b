package step

import (
	"moesim/internal/layout"
	"moesim/model"
	"moesim/units"
)

// The host's cost is in its calls, and a fused operator is one call for several kernels.
const (
	expertCalls    = 3  // top-k, quantising the input, and the fused experts
	attentionCalls = 2  // the cache write, and attention
	latentCalls    = 6  // those, and splitting and copying the keys and values that a prompt's latents expand to
	linearCalls    = 12 // the convolution, and each stage of the chunked scan
)

// smallKernels counts the kernels of some layers that no other formula times.
// At small batches each costs about the same, whatever it does.
func (t *Timer) smallKernels(s *layout.Stage) int {
	m := t.model
	extra := func(kernels int, present bool) int {
		if present {
			return kernels
		}
		return 0
	}
	softmax := 1 + // the rotary embedding
		extra(4, m.Latent()) + // a norm for each latent, a concatenation, and the second absorbed product
		extra(4, m.Sparse()) + // the indexer's norm, rotary embedding, quantisation and cache write
		extra(4, m.GatedAttention) + // a split, a norm for queries and one for keys, and the gate
		extra(4, m.JointQKNorm) // a sum and a scaling, for queries and for keys
	const linear = 8 // four splits, the decay and write gates with their projection, and the gated norm
	moe := extra(1, m.SharedExperts > 0) + extra(1, m.Gate == model.SigmoidBias)
	const norms = 2
	return norms*s.Layers + softmax*(s.Layers-s.Attention[model.Linear]) + linear*s.Attention[model.Linear] + moe*s.MoE
}

// kernels counts all that the host launches for some layers, when there is no graph.
func (t *Timer) kernels(s *layout.Stage) int {
	const activation = 1
	softmax, linear := attentionCalls, s.Attention[model.Linear]
	if t.model.Latent() {
		softmax = latentCalls
	}
	n := t.smallKernels(s) + linearCalls*linear + softmax*(s.Layers-linear)
	for kind, layers := range s.Attention {
		n += layers * t.projections[kind].launches()
	}
	n += (s.Layers - s.MoE) * (t.denseMLP.launches() + activation)
	n += s.MoE * (t.router.launches() + t.shared.launches() + min(len(t.shared), activation) + expertCalls)
	for _, degree := range []int{t.plan.TP, t.plan.DP} {
		if degree > 1 {
			n += 2 * s.Layers
		}
	}
	return n
}

// launches counts the GEMMs, and the kernels that quantise their inputs.
func (list gemms) launches() int {
	n := len(list)
	for _, g := range list {
		if g.quantised {
			n++
		}
	}
	return n
}

// launchTime returns the host's time to launch a stage's kernels.
func (t *Timer) launchTime(stage int, s *shape) units.Micros {
	switch {
	case !s.graph:
		return t.launches[stage] * t.terms.EagerLaunch
	case s.promptTokens > 0:
		return t.launches[stage] * t.terms.PiecewiseLaunch
	default:
		return 0
	}
}
