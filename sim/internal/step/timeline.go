package step

import (
	"moesim/internal/block"
	"moesim/units"
)

// Phase is a part of a layer on a timeline.
type Phase string

// The phases, in the order in which a layer has them.
const (
	Attention  Phase = "attention"
	Collective Phase = "collective" // within a TP group
	Wait       Phase = "wait"
	Dispatch   Phase = "dispatch"
	GEMMs      Phase = "gemms" // routed and shared experts, or a dense MLP
	Combine    Phase = "combine"
)

// A Span is one GPU's time in one phase, from the start of its stage's step.
type Span struct {
	GPU, Layer    int
	Phase         Phase
	Start, Length units.Micros
}

// Timeline lays out the step that was just run, layer by layer, as if nothing
// overlapped. Its routing is drawn afresh for the step's tokens, unless the
// step's own is at hand.
func (f *Forward) Timeline(step *Step, visit func(Span)) {
	s := f.shapeOf(step.Batches)
	s.halves = 1
	ranks := f.plan.Ranks()
	for stage, st := range f.plan.Stages {
		clocks, moe := make([]units.Micros, ranks), st.FirstMoE
		for index := st.First; index < st.First+st.Layers; index++ {
			spend := func(rank int, phase Phase, t units.Micros) {
				if t > 1e-6 {
					visit(Span{stage*ranks + rank, index, phase, clocks[rank], t})
					clocks[rank] += t
				}
			}
			layer := f.plan.Stack.Layers[index]
			one := f.newBlockSet(block.Groups(layer))
			var arrived units.Micros
			for rank := range ranks {
				b, slow := &step.Batches[rank/f.plan.TP], f.slowdown(stage*ranks+rank)
				c := f.layersCost(&one, f.padded(&s, b))
				one.addAttention(b, &c)
				spend(rank, Attention, c.Attention*slow)
				spend(rank, Collective, c.Links*units.Micros(step.LinkSlowdown))
				spend(rank, GEMMs, (c.MLP+c.Shared)*slow)
				arrived = max(arrived, clocks[rank])
			}
			if layer.Routed() == nil {
				continue
			}
			l := f.stepLayer(step, &s, stage, moe)
			for rank, r := range l.Ranks {
				spend(rank, Wait, arrived-clocks[rank])
				spend(rank, Dispatch, r.Dispatch)
				spend(rank, GEMMs, r.Experts)
				spend(rank, Wait, l.Time-r.Dispatch-r.Experts-r.Combine)
				spend(rank, Combine, r.Combine)
			}
			moe++
		}
	}
}

func (f *Forward) stepLayer(step *Step, s *shape, stage, layer int) Layer {
	e, tokens, counts := f.experts, int64(s.tokens), f.experts.counts
	if f.Exact() {
		counts = e.exact.stepCounts[layer]
	} else {
		rng := e.pool.stream(int(step.Start), layer)
		e.pool.layers(f.view.epoch, blends*s.promptTokens/s.tokens)[layer].Draw(rng, tokens, counts)
	}
	e.scratch.load(f.view.placement, layer, tokens, counts)
	e.scratch.send(s.mode, f.view.placement, tokens, false)
	var slowdown []float64
	if f.gpuSlowdown != nil {
		slowdown = f.gpuSlowdown[stage*f.plan.Ranks():]
	}
	return e.scratch.describe(s.handed, slowdown)
}
