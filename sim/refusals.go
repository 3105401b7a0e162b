package sim

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"moesim/engine"
	"moesim/input"
	"moesim/internal/collective"
	"moesim/internal/layout"
	"moesim/internal/memory"
	"moesim/model"
	"moesim/units"
)

// Refusals returns what the real engine does not allow in this deployment, which can still be simulated.
func (c *Config) Refusals() (refusals []engine.Refusal) {
	for role, side := range c.Sides() {
		for _, r := range side.Refusals(&c.Model, role) {
			if !slices.Contains(refusals, r) {
				refusals = append(refusals, r)
			}
		}
	}
	return refusals
}

// StartWarnings says why the real engine would not start this deployment, if it would not.
func (c *Config) StartWarnings() (warnings []string) {
	for _, r := range c.Refusals() {
		if !r.Starts {
			warnings = append(warnings, r.String())
		}
	}
	return warnings
}

// Launchable returns nil if the written commands would start this deployment, and it would then run as it is simulated.
// Otherwise it returns the first reason as an [input.Problem]. It simulates nothing, and needs no workload.
// To ask about one side alone, give it as Serve, and its role as Measure.Phase.
func (c *Config) Launchable() error {
	for role, side := range c.Sides() {
		f, err := side.FitLaunched(&c.Model, role)
		if err != nil {
			return c.onSide(side, err)
		}
		if refusals := side.RefusalsOf(f, &c.Model, role); refusals != nil {
			return input.Problemf("engine.name", "%s", refusals[0])
		}
		if !f.Budget.Fits(1) {
			return c.onSide(side, input.Problemf("layout", "%s on %s leaves no KV cache: %s", f.Plan.Layout, side.GPU.Name, f.Budget.Sum(1)))
		}
	}
	return nil
}

// Refusals returns what the real engine does not allow in a side that serves a model in some role.
func (s *Side) Refusals(m *model.Model, role Role) []engine.Refusal {
	f, _ := s.FitLaunched(m, role) // an illegal layout has no limits, and is reported when it is used
	return s.RefusalsOf(f, m, role)
}

// RefusalsOf is [Side.Refusals] for a side that has been through [Side.FitLaunched].
// Without a fitting, it leaves out what follows from the batch limits.
func (s *Side) RefusalsOf(f *Fitting, m *model.Model, role Role) []engine.Refusal {
	features := s.features(m, role)
	if f != nil {
		features.addLimits(f, m, role)
	}
	return s.Engine.Refusals(features)
}

// features describe a side in the words of the engines' rules. The methods below list them all.
type features []string

func (f *features) add(has bool, feature string) {
	if has {
		*f = append(*f, feature)
	}
}

func (s *Side) features(m *model.Model, role Role) features {
	const deepEPNode = 8 // DeepEP's high-throughput kernels are compiled for nodes of 8 GPUs
	l, e, b := s.Layout.WithDefaults(), &s.Engine, &s.Balance
	f := features{
		"role=" + string(role), "generation=" + s.GPU.Generation, "backend=" + string(l.AllToAll), "order=" + string(e.Order),
		"model=" + strings.ToLower(m.Name), "weights=" + string(m.Weights), "hidden=" + strconv.Itoa(m.Hidden),
		"top_k=" + strconv.Itoa(m.TopK), "expert_groups=" + strconv.Itoa(m.ExpertGroups), "placement=" + b.Placement,
		"tp=" + strconv.Itoa(l.TP), "dp=" + strconv.Itoa(l.DP), "ep=" + strconv.Itoa(l.EP),
		"pp=" + strconv.Itoa(l.PP), "dcp=" + strconv.Itoa(l.DCP), "moe_kernel=" + e.MoEKernel,
		"replicas=" + strconv.Itoa(l.Replicas), "router=" + string(e.RequestRouter), "graphs=" + string(e.Graphs),
		"admission=" + string(e.Admission),
	}
	f.add(m.Latent(), "attention=latent")
	f.add(l.EP > 1 && l.EP < l.ExpertRanks(), "partial-ep")
	f.add(l.EP%deepEPNode == 0, "ep-multiple-of-8")
	f.add(l.AllToAll == collective.DeepEPHT || l.AllToAll == layout.DeepEP && role != Decode, "high-throughput")
	f.add(s.lowLatency(role), "low-latency")
	f.add(l.ReplicaGPUs()%s.Nodes() != 0, "uneven-nodes")
	f.add(l.Overlap, "overlap")
	f.add(l.SingleBatchOverlap, "single-batch-overlap")
	f.add(l.PCP > 1, "pcp")
	f.add(l.DWDP > 1, "dwdp")
	f.add(l.FFN > 0, "ffn")
	f.add(l.Offload > 0, "offload")
	f.add(l.Offload%units.GiB != 0, "offload-fraction")
	f.add(b.RedundantExperts > 0, "spare-slots")
	f.add(b.Policy != "" && b.Policy != "auto", "eplb-policy")
	f.add(b.Interval+b.Window > 0 || b.Blocking, "eplb-schedule")
	f.add(b.EPLB == PeriodicEPLB && !b.Blocking, "background-eplb")
	f.add(b.EPLB == PeriodicEPLB && b.window() > b.interval(), "window-above-interval")
	f.add(b.on(), "eplb="+string(b.EPLB))
	f.add(b.Dispatch != "", "dispatch="+string(b.Dispatch))
	f.add(b.Waterfill, "waterfill")
	f.add(b.Elastic, "elastic")
	f.add(e.FrontEnds > 0, "front_ends="+strconv.Itoa(e.FrontEnds))
	f.add(b.Map != "", "map")
	f.add(b.Counts+b.Map != "", "counts="+filepath.Ext(b.Counts+b.Map))
	f.add(b.CapacityFactor > 0, "capacity-factor")
	f.add(e.DraftTokens > 0, "speculation")
	byPriority := e.SchedulingPolicy == engine.ByPriority
	f.add(byPriority, "priority")
	f.add(byPriority && e.PriorityPreemption, "priority-preemption")
	f.add(byPriority, "priority_first="+e.PriorityFirst)
	f.add(e.LongPrefillTokens > 0, "long-prefill")
	f.add(e.FuseSharedExperts == "on", "forced-fusion")
	f.add(e.Reserve > 0, "reserve")
	f.add(e.LowLatencyTokens != e.Defaults().LowLatencyTokens, "low_latency_tokens="+strconv.Itoa(e.LowLatencyTokens))
	return f
}

// lowLatency reports whether a side uses that mode of DeepEP.
func (s *Side) lowLatency(role Role) bool {
	return s.Layout.AllToAll == collective.DeepEPLL || s.Layout.AllToAll == layout.DeepEP && role != Prefill
}

// Nodes returns how many hosts one replica spans.
func (s *Side) Nodes() int {
	return units.CeilDiv(s.Layout.WithDefaults().ReplicaGPUs(), max(s.GPU.GPUsPerNode, 1))
}

// addLimits adds the features that follow from a side's batch limits.
func (f *features) addLimits(fit *Fitting, m *model.Model, role Role) {
	e, plan := &fit.Profile, fit.Plan
	f.add(fit.lowLatencyTokens(role) > e.LowLatencyTokens, "batch-above-cap")
	f.add(memory.LowLatencyBuffers(plan, e.MaxBatchedTokens-e.LowLatencyTokens) > fit.Budget.KV, "buffers-above-kv")
	f.add(!e.ChunkedPrefill && e.MaxBatchedTokens < m.MaxContext, "unchunked-below-context")
}
