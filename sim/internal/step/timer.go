// Package step times one forward pass of a replica, rank by rank.
//
// For each layer and rank, a step is
//
//	attention -> [collective] -> gate -> dispatch -> grouped GEMMs -> combine
//
// A rank leaves a collective only when its peers have entered it, so a layer
// takes the slowest attention plus the slowest dispatch, experts and combine,
// and those need not be the same rank. A layout's schedule may run some of
// these side by side, or on different GPUs.
//
// A [Timer] adds up what the model's blocks cost under one layout. A [Forward]
// runs the steps of one replica and keeps each rank's accounts. Its routing
// comes either from every token, or from a pool of routed samples; both become a
// pass, and one function turns passes into time.
package step

import (
	"moesim/engine"
	"moesim/internal/block"
	"moesim/internal/calibration"
	"moesim/internal/collective"
	"moesim/internal/kernel"
	"moesim/internal/layout"
	"moesim/model"
	"moesim/topology"
	"moesim/units"
)

// A Timer gives the costs of one layout. Replicas share one, within a goroutine.
type Timer struct {
	plan    *layout.Plan
	model   *model.Model
	profile *engine.Profile
	terms   calibration.Terms

	fabric    *collective.Fabric
	exchanges [modes]exchange
	schedule  schedule
	// What balancing at dispatch adds to each exchange.
	counting, solving units.Micros

	device        *block.Device
	expertsDevice *block.Device // where the routed experts run
	stages        []blockSet    // the pipeline's, then the drafter's passes
	head          *head
	expertKernel  kernel.Experts
	dispatchWidth int

	traits            engine.Traits
	promptGraphTokens int

	draftPasses []draftPass
	draftHead   *head

	microBatch block.Batch // scratch, so that a step with micro-batches does not allocate
	byRouted   costTable   // see evenExperts
	byTokens   []costTable // for each of the stages
}

// NewTimer resolves the kernels of a plan under an engine.
func NewTimer(plan *layout.Plan, profile *engine.Profile, c *calibration.Calibration) *Timer {
	t := &Timer{
		plan: plan, model: &plan.Model, profile: profile, terms: c.Terms(profile.Name, plan.GPU.Generation),
		dispatchWidth: plan.DispatchWidth(),
	}
	t.promptGraphTokens = profile.PromptGraphTokens(plan)
	t.traits = profile.Traits()
	t.terms.Age(t.traits.YearsOld)
	links := collective.Scale{Latency: t.terms.LinkLatency, Transfer: t.terms.LinkTransfer, Network: t.terms.NetworkTransfer}
	t.fabric = collective.New(plan.GPU, profile.Name, c.Collectives, links)
	t.device = t.newDevice(plan.GPU, &t.terms, c.Kernels)
	t.expertsDevice = t.device
	if plan.MixesGPUs() {
		terms := c.Terms(profile.Name, plan.ExpertsGPU.Generation)
		terms.Age(t.traits.YearsOld)
		t.expertsDevice = t.newDevice(plan.ExpertsGPU, &terms, c.Kernels)
	}
	t.head = t.newHead(plan.Stack.Vocab, samplerBytes)
	for _, s := range plan.Stages {
		t.stages = append(t.stages, t.newBlockSet(s.Blocks))
	}
	if plan.Routed != nil {
		t.expertKernel = plan.Routed.ExpertKernel(t.expertsDevice)
		t.exchanges = newExchanges(plan, collective.New(plan.ExchangeGPU(), profile.Name, c.Collectives, links))
	}
	t.schedule = newSchedule(t)
	t.counting, t.solving = t.balancing()
	if plan.Drafter != nil {
		t.addDrafter(plan.Drafter)
	}
	t.byTokens = make([]costTable, len(t.stages))
	return t
}

// newDevice gathers what blocks need to know to cost themselves.
func (t *Timer) newDevice(gpu topology.GPU, terms *calibration.Terms, kernels *kernel.Table) *block.Device {
	plan := t.plan
	d := &block.Device{
		Device: kernel.Device{GPU: gpu, Engine: t.profile.Name, Table: kernels},
		Split:  plan.Split(), Hidden: plan.Stack.Hidden, Spans: plan.Stack.Spans(),
		Fabric: t.fabric, TPGroup: plan.AttentionGroup, DPGroup: plan.GPU.Group(0, plan.DP, plan.TP), DP: plan.DP,
		AllToAll: t.allToAll(), OverlapShared: t.profile.OverlapSharedExperts, FusedShared: t.profile.FusesShared(plan), EPLB: plan.EPLB,

		DenseScale:   kernel.Scale{Floor: terms.KernelFloor, Memory: terms.DenseMemory, Compute: terms.DenseCompute},
		DecodeScale:  kernel.Scale{Floor: terms.KernelFloor, Memory: terms.DecodeAttention, Compute: terms.DecodeAttention},
		PrefillScale: kernel.Scale{Floor: terms.KernelFloor, Memory: terms.PrefillAttention, Compute: terms.PrefillAttention},
		ExpertScale:  kernel.Scale{Floor: terms.ExpertFloor, Memory: terms.ExpertMemory, Compute: terms.ExpertCompute},
	}
	d.Small = d.Elementwise(kernel.Scale{Floor: terms.SmallKernels, Memory: terms.SmallTraffic, Compute: 1})
	if t.profile.MoEKernel != "auto" {
		d.MoEKernel = t.profile.MoEKernel
	}
	return d
}

// KernelLatency returns the part of a step that no bandwidth or FLOP rate would
// shorten: the fixed cost of its kernels, on a GPU that is otherwise infinitely fast.
func KernelLatency(plan layout.Plan, profile *engine.Profile, c *calibration.Calibration) (total units.Micros) {
	const boundless = 1e6
	for _, gpu := range []*topology.GPU{&plan.GPU, &plan.ExpertsGPU} {
		gpu.HBMBandwidth, gpu.BF16, gpu.FP8, gpu.FP4 = boundless*gpu.HBMBandwidth, boundless*gpu.BF16, boundless*gpu.FP8, boundless*gpu.FP4
	}
	t := NewTimer(&plan, profile, c)
	one := t.DecodeBatch(1, 1, 1)
	for i, stage := range plan.Stages {
		own := t.layersCost(&t.stages[i], 1)
		t.stages[i].addAttention(&one, &own)
		total += own.Work()
		if stage.MoE > 0 {
			total += units.Micros(stage.MoE) * (t.expertKernel.Overhead(1) + t.expertKernel.Time(1, 1, 1))
		}
	}
	return total
}

// Spans returns the spans whose sums a batch must have.
func (t *Timer) Spans() []block.Span { return t.device.Spans }

// DecodeBatch returns a batch of requests that each compute width tokens, and have the same context.
func (t *Timer) DecodeBatch(requests, width int, context int64) block.Batch {
	b := block.Batch{Decodes: requests, Width: width}
	b.Context = int64(requests) * context
	for i, span := range t.Spans() {
		b.Local[i].Context = int64(requests) * min(context, int64(span.Limit))
	}
	return b
}

// Terms returns the end-to-end terms in use.
func (t *Timer) Terms() *calibration.Terms { return &t.terms }

// Fabric returns the links between the plan's GPUs.
func (t *Timer) Fabric() *collective.Fabric { return t.fabric }

func (t *Timer) allToAll() bool { return t.plan.AllToAll != collective.AllGather }
