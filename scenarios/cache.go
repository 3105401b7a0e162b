package scenarios

import (
	"slices"

	"moesim/engine"
	"moesim/sim"
	"moesim/workload"
)

// SharesPrefixes reports whether a workload's prompts can have anything in common.
func SharesPrefixes(w *workload.Config) bool {
	return w.Trace != "" || w.HasSessions() || w.PrefixTokens > 0 ||
		slices.ContainsFunc(w.Classes, func(c workload.Class) bool { return c.PrefixTokens > 0 })
}

// chooseRouter gives sessions the router that their users put before the engine, as InferenceX's AgentX recipes do.
// The engines' own would send each turn to another rank, which has to compute the whole context again.
func (r *Resolved) chooseRouter() error {
	c := &r.Config
	if r.Scenario.Has("engine.request_router") || !c.Serve.Engine.PrefixCaching || !c.Workload.NamesSessions() {
		return nil
	}
	own, several := c.Serve.Engine.RequestRouter, false
	r.Spec.Engine.RequestRouter = engine.Session
	for _, side := range c.Sides() {
		side.Engine.RequestRouter = engine.Session
		several = several || side.Layout.Replicas*side.Layout.DP > 1
	}
	if several {
		r.note("no engine.request_router given: using session, which keeps each session on one DP rank; the engine alone would use %s", own)
	}
	return nil
}

// cacheConditions are soft conditions for the keys of [cache].
func (r *Resolved) cacheConditions() []condition {
	c := &r.Config
	reuses := SharesPrefixes(&c.Workload) && c.Serve.Engine.PrefixCaching && c.Measure.Phase != sim.DecodeOnly
	const needsPrefixes = "prompts to compute that share a prefix; see workload.sessions and workload.prefix_tokens"
	router := c.Serve.Engine.RequestRouter
	return []condition{
		{"cache.host", reuses, needsPrefixes},
		{"cache.host_ratio", reuses, needsPrefixes},
		{"cache.disk", reuses, needsPrefixes},
		{"cache.decode_prefixes", reuses && c.Prefill != nil, "a [prefill] side, and prompts that share a prefix"},
		{"cache.state_interval", reuses && r.Scenario.Has("cache.state_interval") && keepsStates(c),
			"a model with windows or recurrent layers, and prompts that share a prefix"},
		{"cache.report_delay", router.ReadsCaches(), "the kv-aware or prefix-aware router"},
		{"cache.prefill_weight", router == engine.KVAware, "the kv-aware router"},
	}
}

func keepsStates(c *sim.Config) bool {
	f, err := c.Serve.Fit(&c.Model)
	return err != nil || f.Budget.LocalBytes+f.Budget.StateBytes > 0
}
