package step

import (
	"moesim/internal/kernel"
	"moesim/internal/layout"
	"moesim/model"
	"moesim/units"
)

const (
	// maxCachedTokens bounds the tables of costs by batch size.
	maxCachedTokens = 1 << 15
	pageTokens      = 1 << 7
	// sideStreamTokens is the largest batch whose shared experts run on a second stream.
	sideStreamTokens = 256
	// samplerBytes is the traffic for each logit: FP32 scaling, softmax and argmax.
	samplerBytes = 16
)

// gemms are matrices that the same rows pass through.
type gemms []gemm

type gemm struct {
	kernel.GEMM
	in, out   int
	quantised bool
	ridge     int // the rows above which FLOPs outlast reading the weights
}

func newGEMMs(d kernel.Device, scale kernel.Scale, matrices ...model.Matrix) gemms {
	list := make(gemms, len(matrices))
	for i, w := range matrices {
		ridge := w.Precision.WeightBytes() * float64(d.GPU.Peak(w.Precision)) / (2 * float64(d.GPU.HBMBandwidth))
		list[i] = gemm{d.GEMM(w.Precision, scale), w.In, w.Out, w.Precision.Bits() < 16, int(ridge)}
	}
	return list
}

// time returns the time for some rows, and adds what FLOPs limit to c.
func (list gemms) time(rows, layers int, c *cost) units.Micros {
	var total units.Micros
	if layers == 0 {
		return 0
	}
	for i := range list {
		g := &list[i]
		t := units.Micros(layers) * g.Time(rows, g.out, g.in)
		if total += t; rows > g.ridge {
			c.computeBound += t
		}
	}
	return total
}

// A costTable keeps costs by batch size, in pages that it makes as needed.
type costTable [maxCachedTokens / pageTokens]*[pageTokens]cost

// at returns the entry for a size, which is empty until its attention time is set.
func (table *costTable) at(n int) *cost {
	if n >= maxCachedTokens {
		return new(cost)
	}
	page := &table[n/pageTokens]
	if *page == nil {
		*page = new([pageTokens]cost)
	}
	return &(*page)[n%pageTokens]
}

// tokenCost returns the part of a stage's time that depends only on how many
// tokens a DP rank has.
func (t *Timer) tokenCost(stage, tokens int) *cost {
	c := t.byTokens[stage].at(tokens)
	if c.attention == 0 {
		*c = t.layersCost(&t.plan.Stages[stage], tokens)
	}
	return c
}

func (t *Timer) layersCost(s *layout.Stage, tokens int) cost {
	var c cost
	hidden, dense := t.hiddenBytes(tokens), s.Layers-s.MoE
	routed := t.routedTokens(tokens)
	for kind, layers := range s.Attention {
		c.attention += t.projections[kind].time(tokens, layers, &c)
	}
	// Two norms read and write the hidden state and the residual. What the input
	// projections give is read and written once more, to rotate, split or gate it.
	floor, bytes := t.small.Time(0), float64(8*s.Layers)*hidden
	for kind, layers := range s.Attention {
		for _, g := range t.projections[kind][:max(len(t.projections[kind])-1, 0)] {
			bytes += float64(layers) * float64(tokens) * float64(2*activationBytes*g.out)
		}
	}
	c.attention += t.small.Time(bytes) + units.Micros(t.smallKernels(s)-1)*floor
	c.attention += t.router.time(routed, s.MoE, &c)
	c.mlp = t.mlpTime(t.denseMLP, tokens, dense, &c)
	if t.profile.OverlapSharedExperts && !t.allToAll() && routed <= sideStreamTokens {
		c.shared = t.sharedLow.time(routed, s.MoE, &c)
	} else {
		c.shared = t.mlpTime(t.shared, routed, s.MoE, &c)
	}
	before, after := t.tpCollectives(tokens)
	c.links = units.Micros(2*dense)*t.fabric.AllReduce(t.plan.AttentionGroup, hidden) + units.Micros(s.MoE)*(before+after)
	if t.model.JointQKNorm { // a sum of squares for the queries, and one for the keys
		c.links += units.Micros(s.Layers) * t.fabric.AllReduce(t.plan.AttentionGroup, float64(8*tokens))
	}
	return c
}

// mlpTime adds the activation between an MLP's two GEMMs.
func (t *Timer) mlpTime(mlp gemms, rows, layers int, c *cost) units.Micros {
	if len(mlp) == 0 {
		return 0
	}
	activation := t.small.Time(1.5 * activationBytes * float64(rows) * float64(mlp[0].out))
	return mlp.time(rows, layers, c) + units.Micros(layers)*activation
}

// routedTokens returns how many of a DP rank's tokens one of its GPUs routes.
func (t *Timer) routedTokens(tokens int) int {
	if t.plan.SequenceParallel() {
		return units.CeilDiv(tokens, t.plan.TP)
	}
	return tokens
}

// tpCollectives returns the time that a TP group takes to join its shards
// before and after one layer's experts.
func (t *Timer) tpCollectives(tokens int) (before, after units.Micros) {
	group, bytes := t.plan.AttentionGroup, t.hiddenBytes(tokens)
	if t.plan.SequenceParallel() {
		return t.fabric.ReduceScatter(group, bytes), t.fabric.AllGather(group, bytes)
	}
	allReduce := t.fabric.AllReduce(group, bytes)
	return allReduce, allReduce
}

// gather returns the time to hand every token to every rank, and to sum the
// results back, where no all-to-all does it.
func (t *Timer) gather(tokens int) (out, back units.Micros) {
	if t.plan.DP == 1 || t.allToAll() {
		return 0, 0
	}
	group, bytes := t.dpGroup, t.hiddenBytes(tokens)
	if t.plan.WholeExperts() {
		group = t.plan.ExpertGroup
	}
	outbound := bytes
	if t.model.Weights == units.NVFP4 && t.plan.GPU.FP4 > 0 { // tokens are quantised before they travel
		outbound *= units.NVFP4.WeightBytes() / activationBytes
	}
	return t.fabric.AllGather(group, outbound), t.fabric.ReduceScatter(group, bytes)
}

// headCost returns the time to turn some hidden states into tokens.
func (t *Timer) headCost(samples int) *cost {
	c := t.bySamples.at(samples)
	if c.attention == 0 {
		logits := float64(samples) * float64(t.model.Vocab)
		c.attention = t.head.time(samples, 1, c) + t.small.Time(samplerBytes*logits)
		c.links = t.fabric.AllGather(t.plan.AttentionGroup, activationBytes*logits)
	}
	return c
}
