package sim

import (
	"fmt"
	"hash/crc32"
	"math"
	"slices"

	"moesim/engine"
	"moesim/internal/calibration"
	"moesim/internal/collective"
	"moesim/model"
	"moesim/topology"
)

// Kind returns the class of deployments whose measured error applies to this one.
func (c *Config) Kind() calibration.Kind {
	gpu := gpuIdentity(c.Serve.GPU)
	if c.Prefill != nil && gpuIdentity(c.Prefill.GPU) != gpu {
		gpu = gpuIdentity(c.Prefill.GPU) + LayoutSeparator + gpu
	}
	arrivals := "open-loop"
	if c.Workload.Trace != "" || c.Workload.HasSessions() {
		arrivals = "trace"
	} else if c.Workload.Closed() {
		arrivals = "closed-loop"
	}
	return calibration.Kind{
		Engine: c.Serve.Engine.Name, Generation: c.Serve.GPU.Generation, GPU: gpu,
		Attention: c.Model.AttentionKind(), MoE: c.Model.Experts > 0, Arrivals: arrivals,
		Disaggregated: c.Prefill != nil, AttentionDP: c.Serve.Layout.DP > 1, ExpertParallel: c.Serve.Layout.EP > 1,
		Speculative: c.Serve.Engine.DraftTokens > 0,
	}
}

// gpuIdentity is a preset's name, or for any other data sheet a name with a
// digest of it, so that only runs on that same sheet can vouch for it.
func gpuIdentity(g topology.GPU) string {
	sheet := func(g topology.GPU) string {
		g = g.WithDefaults()
		rates := []float64{
			float64(g.HBM), float64(g.HBMBandwidth), float64(g.BF16), float64(g.FP8), float64(g.FP4),
			float64(g.ScaleUpBandwidth), float64(g.NICBandwidth), float64(g.RackBandwidth), float64(g.HostBandwidth),
		}
		return fmt.Sprint(g.Generation, rates, string(g.ScaleUp), g.SMs, g.Domain(), g.GPUsPerNode, g.GPUsPerRack)
	}
	if preset, ok := topology.Preset(g.Name); ok && sheet(preset) == sheet(g) {
		return preset.Name
	}
	return fmt.Sprintf("%s (own data sheet %08x)", g.Name, crc32.ChecksumIEEE([]byte(sheet(g))))
}

// architecture tells models apart by their sizes, so that a checkpoint under another name or precision is the same.
func architecture(m *model.Model) string {
	text := fmt.Sprintf("%d layers of %d, %d/%d heads of %d", m.Layers, m.Hidden, m.Heads, m.KVHeads, m.HeadDim)
	if m.Experts == 0 {
		return fmt.Sprintf("%s, MLPs of %d, %s", text, m.DenseWidth, m.AttentionKind())
	}
	return fmt.Sprintf("%s, %d/%d experts of %d, %s", text, m.TopK, m.Experts, m.ExpertWidth, m.AttentionKind())
}

// invented reports whether no preset has a model's architecture. The preset of
// its name is tried first, which mostly saves reading the others.
func invented(m *model.Model) bool {
	own := architecture(m)
	matches := func(name string) bool {
		preset, ok := model.Preset(name)
		return ok && architecture(&preset) == own
	}
	return !matches(m.Name) && !slices.ContainsFunc(model.Presets(), matches)
}

// inFlight returns the mean number of requests that a run had under way.
func (d *deployment) inFlight(r *Result) float64 {
	inFlight := float64(d.Workload.Concurrency)
	if d.Workload.Requests > 0 {
		inFlight = min(inFlight, float64(d.Workload.Requests))
	}
	if (!d.Workload.Closed() || r.Sessions != nil) && r.RequestsPerS != nil && r.E2E.Mean != nil { // Little's law
		inFlight = *r.RequestsPerS * *r.E2E.Mean / 1000
	}
	return inFlight
}

// trustCase describes a run for comparison with measured ones.
func (d *deployment) trustCase(inFlight, prefixHitRate float64) calibration.Case {
	l := d.Serve.Layout.WithDefaults()
	return calibration.Case{
		Kind: d.Kind(), Architecture: architecture(&d.Model), Invented: invented(&d.Model), Features: d.rareFeatures(),
		PromptTokens: math.Round(d.lengths.MeanInput), ContextTokens: math.Round(d.lengths.MeanInput + d.lengths.MeanOutput),
		Load: max(math.Round(inFlight/float64(l.Replicas)), 1), ReplicaGPUs: float64(l.GPUs() / l.Replicas),
		PrefixHitRate: math.Round(100*prefixHitRate) / 100,
	}
}

// rareFeatures names what a deployment uses that benchmarks seldom do.
func (d *deployment) rareFeatures() (features []string) {
	add := func(name string, used func(*side) bool) {
		if slices.ContainsFunc(d.sides, used) {
			features = append(features, name)
		}
	}
	add("pipeline stages", func(s *side) bool { return s.Plan.PP > 1 })
	add("decode context parallelism", func(s *side) bool { return s.Plan.DCP > 1 })
	add("prefill context parallelism", func(s *side) bool { return s.Plan.PCP > 1 })
	add("DWDP", func(s *side) bool { return s.Plan.DWDP > 1 })
	add("attention-FFN disaggregation", func(s *side) bool { return s.Plan.FFN > 0 })
	add("single-batch overlap", func(s *side) bool { return s.Plan.SingleBatchOverlap })
	add("a draft method other than MTP", func(s *side) bool { return s.Plan.Drafter != nil && s.Profile.DraftMethod != model.MTP })
	add("DeepEP v2", func(s *side) bool { return s.Plan.AllToAll == collective.DeepEPV2 })
	add("mega-MoE", func(s *side) bool { return s.Plan.AllToAll == collective.MegaMoE })
	add("offloading", func(s *side) bool { return s.Plan.Offload > 0 })
	add("micro-batch overlap", func(s *side) bool { return s.Plan.Overlap })
	add("periodic EPLB", func(s *side) bool { return s.Balance.EPLB == PeriodicEPLB })
	add("a capacity factor", func(s *side) bool { return s.Balance.CapacityFactor > 0 })
	add("links between racks", func(s *side) bool { return s.Plan.ExpertGroup.Racks > 1 })
	add("latent experts", func(*side) bool { return d.Model.ExpertLatent > 0 })
	add("ungated MLPs", func(*side) bool { return d.Model.UngatedMLP })
	add("zero-compute experts", func(*side) bool { return d.Model.ZeroExperts > 0 })
	add("a residual of several streams", func(*side) bool { return d.Model.ResidualStreams+d.Model.ResidualEvery > 0 })
	add("windowed layers with their own heads", func(*side) bool { return d.Model.WindowHeads+d.Model.WindowKVHeads > 0 })
	add("priority scheduling", func(s *side) bool { return s.Profile.SchedulingPolicy == engine.ByPriority })
	add("a long-prefill threshold", func(s *side) bool { return s.Profile.LongPrefillTokens > 0 })
	add("autoscaling", func(*side) bool { return d.scales() })
	add("dispatch by hash or linear programme", func(s *side) bool {
		return s.Plan.Slots > d.Model.Experts && (s.Profile.Dispatch == engine.ByHash || s.Profile.Dispatch == engine.ByLP)
	})
	add("shared-expert work sent to light ranks", func(s *side) bool { return s.Balance.Waterfill })
	add("elastic EP", func(s *side) bool { return s.Balance.Elastic })
	add("faults", func(*side) bool { return len(d.Faults) > 0 })
	add("one phase alone", func(s *side) bool { return d.Prefill == nil && s.role != Aggregated })
	return features
}
