// Package step times one forward pass of a replica, rank by rank.
//
// For each layer and rank, a step is
//
//	attention -> [collective] -> gate -> dispatch -> grouped GEMMs -> combine
//
// A rank leaves a collective only when its peers have entered it, so a layer
// takes the slowest attention plus the slowest dispatch, experts and combine,
// and those need not be the same rank.
//
// A [Timer] knows what things cost under one layout. A [Forward] runs the
// steps of one replica and keeps each rank's accounts. Its routing comes
// either from every token, or from a pool of routed samples; both become a
// pass, and one function turns passes into time.
package step

import (
	"moesim/engine"
	"moesim/internal/calibration"
	"moesim/internal/collective"
	"moesim/internal/kernel"
	"moesim/internal/layout"
	"moesim/model"
	"moesim/topology"
	"moesim/units"
)

// activationBytes is the size of an element of the hidden state, which is BF16.
const activationBytes = 2

// A Timer gives the costs of one layout. Replicas share one, within a goroutine.
type Timer struct {
	plan    *layout.Plan
	model   *model.Model
	profile *engine.Profile
	terms   calibration.Terms

	fabric    *collective.Fabric
	dpGroup   topology.Group // one GPU from each DP rank
	exchanges [modes]exchange

	projections       [model.AttentionKinds]gemms
	denseMLP, router  gemms
	shared, sharedLow gemms // sharedLow has no launch cost: it runs beside the routed experts
	head              gemms
	small             kernel.Elementwise
	attention         attention
	expertKernel      kernel.Experts

	launches  []units.Micros // kernels in each stage
	byTokens  []costTable    // for each stage
	bySamples costTable
}

// NewTimer resolves the kernels of a plan under an engine.
func NewTimer(plan *layout.Plan, profile *engine.Profile, c *calibration.Calibration) *Timer {
	m := &plan.Model
	terms := c.Terms(profile.Name, plan.GPU.Generation)
	device := kernel.Device{GPU: plan.GPU, Engine: profile.Name, Table: c.Kernels}
	dense := kernel.Scale{Floor: terms.KernelFloor, Memory: terms.DenseMemory, Compute: terms.DenseCompute}
	concurrent := dense
	concurrent.Floor = 0
	t := &Timer{
		plan: plan, model: m, profile: profile, terms: terms,
		fabric:    collective.New(plan.GPU, profile.Name, c.Collectives, collective.Scale{Latency: terms.LinkLatency, Transfer: terms.LinkTransfer}),
		dpGroup:   plan.GPU.Group(0, plan.DP, plan.TP),
		denseMLP:  newGEMMs(device, dense, m.DenseMLP(plan.TP)...),
		head:      newGEMMs(device, dense, m.Head(plan.TP)),
		small:     device.Elementwise(kernel.Scale{Floor: terms.SmallKernels, Memory: terms.SmallTraffic, Compute: 1}),
		attention: newAttention(device, plan, &terms, dense),
		byTokens:  make([]costTable, plan.PP),
	}
	for _, s := range plan.Stages {
		for kind, layers := range s.Attention {
			if layers > 0 && t.projections[kind] == nil {
				t.projections[kind] = newGEMMs(device, dense, m.Projections(model.Attention(kind), plan.TP)...)
			}
		}
	}
	if m.Experts > 0 {
		t.router = newGEMMs(device, dense, m.Router())
		t.shared = newGEMMs(device, dense, m.SharedMLP(plan.SharedTP())...)
		t.sharedLow = newGEMMs(device, concurrent, m.SharedMLP(plan.SharedTP())...)
		family := profile.MoEKernel
		if family == "auto" {
			family = ""
		}
		t.expertKernel = device.Experts(m.Weights, family, m.Hidden, m.ExpertWidth/plan.Slices(), m.TopK, t.allToAll(),
			kernel.Scale{Floor: terms.ExpertFloor, Memory: terms.ExpertMemory, Compute: terms.ExpertCompute})
		t.exchanges = newExchanges(plan, t.fabric)
	}
	for i := range plan.Stages {
		t.launches = append(t.launches, units.Micros(t.kernels(&plan.Stages[i])))
	}
	return t
}

// KernelLatency returns the part of a step that no bandwidth or FLOP rate would
// shorten: the fixed cost of its kernels, on a GPU that is otherwise infinitely fast.
func KernelLatency(plan layout.Plan, profile *engine.Profile, c *calibration.Calibration) (total units.Micros) {
	const boundless = 1e6
	gpu := &plan.GPU
	gpu.HBMBandwidth, gpu.BF16, gpu.FP8, gpu.FP4 = boundless*gpu.HBMBandwidth, boundless*gpu.BF16, boundless*gpu.FP8, boundless*gpu.FP4
	t := NewTimer(&plan, profile, c)
	for i := range plan.Stages {
		stage := &plan.Stages[i]
		own := t.layersCost(stage, 1)
		t.addAttention(stage, &model.Batch{Decodes: 1, Width: 1, Context: 1, LocalContext: 1}, &own)
		total += own.work()
		if stage.MoE > 0 {
			total += units.Micros(stage.MoE) * (t.expertKernel.Overhead(1) + t.expertKernel.Time(1, 1, 1))
		}
	}
	return total
}

// Terms returns the end-to-end terms in use.
func (t *Timer) Terms() *calibration.Terms { return &t.terms }

// Fabric returns the links between the plan's GPUs.
func (t *Timer) Fabric() *collective.Fabric { return t.fabric }

func (t *Timer) allToAll() bool { return t.plan.AllToAll != collective.AllGather }

// hiddenBytes returns the size of the hidden state of some tokens.
func (t *Timer) hiddenBytes(tokens int) float64 {
	return float64(tokens) * float64(activationBytes*t.model.Hidden)
}

// A cost is time that one DP rank spends without meeting the others.
type cost struct {
	attention units.Micros // with its projections, the norms, the gate and the output head
	mlp       units.Micros // dense MLPs
	shared    units.Micros // shared experts
	links     units.Micros // collectives within the rank's TP group

	computeBound units.Micros // the part of the first three that FLOPs limit
}

func (c *cost) work() units.Micros { return c.attention + c.mlp + c.shared }

func (c *cost) add(o *cost, times units.Micros) {
	c.attention += times * o.attention
	c.mlp += times * o.mlp
	c.shared += times * o.shared
	c.links += times * o.links
	c.computeBound += times * o.computeBound
}
