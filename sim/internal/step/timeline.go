package step

import (
	"slices"

	"moesim/internal/block"
	"moesim/internal/gating"
	"moesim/units"
)

// Phase is a part of a layer on a timeline.
type Phase string

// The phases, in the order in which a layer has them.
const (
	Attention  Phase = "attention"
	Collective Phase = "collective" // within a TP group
	Wait       Phase = "wait"
	Balance    Phase = "balance" // working out which copies take which tokens
	Dispatch   Phase = "dispatch"
	GEMMs      Phase = "gemms" // routed and shared experts, or a dense MLP
	Combine    Phase = "combine"
	Fetch      Phase = "fetch" // waiting for other GPUs' experts to arrive, under DWDP
)

// A Span is one GPU's time in one phase, from the start of its stage's step.
type Span struct {
	GPU, Layer    int
	Phase         Phase
	Start, Length units.Micros
}

// Timeline lays out the step that was just run, layer by layer, as its schedule
// would. Two-batch overlap is drawn as one batch. Its routing is drawn afresh for
// the step's tokens, unless the step's own is at hand.
func (f *Forward) Timeline(step *Step, visit func(Span)) {
	t := timeline{Forward: f, step: step, shape: f.shapeOf(step.Batches), visit: visit}
	for stage, st := range f.plan.Stages {
		t.stage, t.moe, t.clocks = stage, st.FirstMoE, make([]units.Micros, f.plan.Ranks())
		for t.layer = st.First; t.layer < st.First+st.Layers; t.layer++ {
			layer := f.plan.Stack.Layers[t.layer]
			t.blocks = f.newBlockSet(block.Groups(layer))
			if layer.Routed() == nil {
				t.attend()
				continue
			}
			f.schedule.layOut(&t)
			t.moe++
		}
	}
}

// A timeline is a step that is being laid out, at one of its layers.
type timeline struct {
	*Forward
	step  *Step
	shape shape
	visit func(Span)

	stage, layer, moe int // the last counts MoE layers only
	blocks            blockSet
	clocks            []units.Micros // for each GPU of the stage

	// A schedule's own clocks, which last from layer to layer.
	returned []trip       // of each micro-batch, from the last experts
	fetched  units.Micros // when the last layer's experts had arrived
}

// spend gives the next stretch of a rank's time to a phase.
func (t *timeline) spend(rank int, phase Phase, length units.Micros) {
	if length > 1e-6 {
		t.visit(Span{t.seat(t.stage*t.plan.Ranks() + rank), t.layer, phase, t.clocks[rank], length})
		t.clocks[rank] += length
	}
}

// attend lays out what each attention GPU does on its own, and returns the longest that shared experts take.
func (t *timeline) attend() (shared units.Micros) { return t.attendPart(1) }

// attendPart is attend for one of n equal parts of the batches.
func (t *timeline) attendPart(n int) (shared units.Micros) {
	for rank := range t.plan.AttentionRanks() {
		b, slow := &t.step.Batches[rank/t.plan.TP], t.slowdown(t.stage*t.plan.Ranks()+rank)
		c, part := t.layersCost(&t.blocks, units.CeilDiv(t.padded(&t.shape, b), n)), b.Part(n)
		t.blocks.addAttention(&part, &c)
		t.spend(rank, Attention, c.Attention*slow)
		t.spend(rank, Collective, c.Links*units.Micros(t.step.LinkSlowdown))
		t.spend(rank, GEMMs, (c.MLP+c.Shared)*slow)
		shared = max(shared, c.Shared)
	}
	return shared
}

// exchange lays out a routed layer that starts when the last rank is ready for it.
func (t *timeline) exchange(l *Layer) {
	arrived := slices.Max(t.clocks)
	for rank, r := range l.Ranks {
		t.spend(rank, Wait, arrived-t.clocks[rank])
		t.spend(rank, Balance, l.Balancing)
		t.spend(rank, Dispatch, r.Dispatch-l.Balancing)
		t.spend(rank, GEMMs, r.Experts)
		t.spend(rank, Wait, l.Time-r.Dispatch-r.Experts-r.Combine)
		t.spend(rank, Combine, r.Combine)
	}
}

// routed times the layer's routed experts.
func (t *timeline) routed() Layer { return t.routedPart(0, 1) }

// routedPart is routed for one of n equal parts of the step's tokens.
func (t *timeline) routedPart(part, n int) Layer {
	e, s := t.experts, &t.shape
	tokens := int64(units.CeilDiv(s.tokens, n))
	if t.Exact() && n == 1 {
		copy(e.counts, e.exact.stepCounts[t.moe])
	} else {
		rng := e.pool.stream(int(t.step.Start), t.moe+part*e.layers)
		l := e.pool.layers(t.view.epoch, blends*s.promptTokens/s.tokens)[t.moe]
		l.Draw(rng, tokens, e.drawn)
		gating.Deal(l, e.drawn, e.counts)
	}
	e.scratch.load(t.view.placement, t.moe, tokens, e.counts)
	e.scratch.send(s.mode, t.view.placement, tokens, false)
	var slowdown []float64
	if t.gpuSlowdown != nil {
		slowdown = t.gpuSlowdown[t.plan.ExpertGPU(t.stage, 0):]
	}
	return e.scratch.describe(units.CeilDiv(s.handed, n), slowdown)
}
