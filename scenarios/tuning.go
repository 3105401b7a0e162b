package scenarios

import (
	"moesim/engine"
	"moesim/internal/collective"
	"moesim/internal/layout"
	"moesim/sim"
	"moesim/topology"
	"moesim/units"
)

// What [engine.Tuned] sets, from the launch scripts of SemiAnalysis InferenceX.
const (
	tunedFraction       = 0.9 // of memory, on both sides of a disaggregated deployment
	tunedPrefillTokens  = 16384
	tunedPrefillPrompts = 256
	// slotsPerClient leaves room for the router to fill ranks unevenly.
	slotsPerClient = 2
	// tunedGraphRequests is how far graphs are captured where the number of clients is not known.
	tunedGraphRequests = 512
)

// tune gives the settings that the scenario leaves open the values that published recipes use.
func (r *Resolved) tune() error {
	c := &r.Config
	if c.Serve.Engine.Tuning != engine.Tuned {
		return nil
	}
	lengths, err := c.Workload.Lengths()
	if err != nil {
		return err
	}
	prompt := max(c.Workload.Input.Greatest(), int(lengths.MeanInput))
	r.tuneSide("layout", "balance", &c.Serve, prompt, c.Prefill != nil || c.Measure.Phase == sim.DecodeOnly)
	r.tuneLimits(&c.Serve)
	e := &c.Serve.Engine
	if c.Prefill == nil {
		fill(r, "engine.dp_prefill_wait", e.Name == "trtllm" && c.Serve.Layout.DP > 1, &e.DPPrefillWait, engine.UsualPrefillWait)
		return nil
	}
	r.tuneSide("prefill", "prefill", c.Prefill, prompt, false)
	p := &c.Prefill.Engine
	fill(r, "engine.memory_fraction", true, &e.MemoryFraction, tunedFraction)
	fill(r, "prefill.memory_fraction", true, &p.MemoryFraction, tunedFraction)
	fill(r, "prefill.max_batched_tokens", true, &p.MaxBatchedTokens, max(min(2*prompt, engine.MaxBatchTokens), tunedPrefillTokens))
	fill(r, "prefill.max_running_requests", true, &p.MaxRunningRequests, min(tunedPrefillPrompts, p.MaxBatchedTokens))
	return nil
}

// fill sets a key's field if it applies, unless the scenario has set it.
func fill[T any](r *Resolved, key string, applies bool, field *T, value T) {
	if applies && !r.Scenario.Has(key) {
		*field = value
	}
}

// tuneSide sets what both sides have alike. The tables are those that hold its all-to-all and its spare slots.
func (r *Resolved) tuneSide(layoutTable, balanceTable string, side *sim.Side, prompt int, decodes bool) {
	e, l := &side.Engine, &side.Layout
	fill(r, "engine.async_scheduling", true, &e.AsyncScheduling, true)
	fill(r, "engine.chunked_prefill", e.MaxBatchedTokens < prompt, &e.ChunkedPrefill, true)
	backend := tunedBackend(side, decodes)
	fill(r, layoutTable+".all2all", backend != "", &l.AllToAll, backend)
	// An all-to-all needs as many slots on every rank.
	fill(r, balanceTable+".redundant_experts", backend != "" && l.AllToAll == backend, &side.Balance.RedundantExperts, layout.SpareSlots(r.Config.Model, l.EP, 0))
}

// tuneLimits lets each rank run its share of the clients, and captures CUDA graphs that far.
func (r *Resolved) tuneLimits(side *sim.Side) {
	e, clients, captured := &side.Engine, r.Config.Workload.Concurrency, tunedGraphRequests
	width := 1 + e.DraftTokens
	if clients > 0 {
		captured = slotsPerClient * units.CeilDiv(clients, side.Layout.Replicas*side.Layout.DP)
		if e.MaxBatchedTokens > 0 && e.Order == engine.Mixed {
			captured = max(min(captured, e.MaxBatchedTokens/width), 1)
		}
		if e.Traits().FailsAboveCap && side.Layout.AllToAll == layout.DeepEP {
			captured = min(captured, engine.MaxLowLatencyTokens*side.Layout.TP/width)
		}
		fill(r, "engine.max_running_requests", true, &e.MaxRunningRequests, captured)
	}
	if e.MaxRunningRequests > 0 {
		captured = min(captured, e.MaxRunningRequests)
	}
	fill(r, "engine.max_graph_tokens", e.Graphs == engine.DecodeGraphs, &e.MaxGraphTokens, captured*width)
}

// tunedBackend returns the all-to-all of the engine's recipes, or "" if they leave it to the engine.
// Only SGLang picks DeepEP's mode for each step. The others keep the low-latency one on a side that only decodes.
func tunedBackend(side *sim.Side, decodes bool) collective.Backend {
	l, gpu := side.Layout, &side.GPU
	switch {
	case !l.WholeExperts() || gpu.ScaleUp != topology.Switched:
		return ""
	case l.Ranks() > gpu.Domain() && side.Engine.Name == "sglang":
		return layout.DeepEP
	case l.Ranks() > gpu.Domain() && decodes:
		return collective.DeepEPLL
	case l.Ranks() > gpu.Domain():
		return collective.DeepEPHT
	case l.Ranks() <= gpu.GPUsPerNode: // within a host, gathering is as fast
		return ""
	case side.Engine.Name == "trtllm":
		return collective.OneSided
	case side.Engine.Name == "sglang":
		return layout.DeepEP
	}
	return ""
}
