package scenarios

import (
	"errors"
	"reflect"
	"slices"

	"moesim/engine"
	"moesim/input"
	"moesim/internal/collective"
	"moesim/internal/layout"
	"moesim/sim"
)

// A condition is what a key needs before it can act.
type condition struct {
	key   string
	holds bool
	needs string
}

// conditions lists the keys whose effect depends on other tables.
func (r *Resolved) conditions() []condition {
	c := &r.Config
	anySide := func(test func(layout.Layout) bool) bool {
		return test(c.Serve.Layout) || c.Prefill != nil && test(c.Prefill.Layout)
	}
	lowLatency := func(l layout.Layout) bool { return l.AllToAll == collective.DeepEPLL || l.AllToAll == layout.DeepEP }
	return []condition{
		{"engine.first_token", c.Prefill != nil || c.Measure.Phase == sim.DecodeOnly, "a [prefill] side"},
		{"engine.dp_padding", anySide(func(l layout.Layout) bool { return l.DP > 1 }), "dp above 1"},
		{"engine.dp_prefill_wait", anySide(func(l layout.Layout) bool { return l.DP > 1 }), "dp above 1"},
		{"engine.low_latency_tokens", anySide(lowLatency), "DeepEP's low-latency mode"},
		{"engine.overlap_tokens", anySide(func(l layout.Layout) bool { return l.Overlap }), "layout.overlap"},
		{"engine.overlap_order", anySide(func(l layout.Layout) bool { return l.Overlap }), "layout.overlap"},
		{"engine.overlap_shared_experts", c.Model.SharedExperts > 0, "a model with shared experts"},
		{"engine.moe_kernel", c.Model.Experts > 0, "a MoE model"},
		{"engine.memory_fraction", c.Serve.Engine.Reserve == 0, "engine.reserve unset"},
		{"engine.memory_accounting", c.Serve.Engine.Reserve == 0, "engine.reserve unset"},
		{"skew", c.Model.Experts > 0, "a MoE model"},
	}
}

// softConditions are for keys that launch commands carry as a matter of course,
// or that describe the traffic truly. They earn a note, and not a refusal.
func (r *Resolved) softConditions() []condition {
	c, w := &r.Config, &r.Config.Workload
	targets := func(s *sim.Side) int { return s.Layout.Replicas * s.Layout.DP * s.Layout.PP }
	copied := func(s *sim.Side) bool {
		return (s.Layout.AllToAll != collective.AllGather || s.Balance.Dispatch == engine.ByHash) && (s.Balance.RedundantExperts > 0 || s.Balance.Map != "")
	}
	prompts := c.Measure.Phase != sim.DecodeOnly
	mixed := prompts && c.Measure.Phase != sim.PrefillOnly && c.Prefill == nil
	byPriority := c.Serve.Engine.SchedulingPolicy == engine.ByPriority
	const needsPriority = `engine.scheduling_policy = "priority"`
	const needsPrompts, needsBoth = "prompts to compute, which a decode-only run has only after a preemption", "prompts and decodes on the same GPUs"
	return []condition{
		{"engine.request_router", targets(&c.Serve) > 1 || c.Prefill != nil && targets(c.Prefill) > 1, "several replicas or DP ranks"},
		{"engine.prefix_caching", !c.Serve.Engine.PrefixCaching || SharesPrefixes(w), "prompts that share a prefix; see workload.prefix_tokens"},
		{"engine.draft_method", c.Serve.Engine.DraftTokens > 0, "draft tokens"},
		{"model.draft_config", c.Serve.Engine.DraftTokens > 0 && c.Model.Draft(c.Serve.Engine.DraftMethod).Source == c.Model.Draft("").Source,
			"draft tokens by its own method"},
		{"engine.fuse_shared_experts", c.Serve.Engine.FuseSharedExperts != "on" || couldFuse(c), "one shared expert that is just like the routed ones, and no all-to-all"},
		{"balance.dispatch", copied(&c.Serve) || c.Prefill != nil && copied(c.Prefill), "spare slots and an all-to-all"},
		{"engine.low_latency_tokens", keepsCap(c), "an engine that has a cap of its own; this one's is max_batched_tokens"},

		{"engine.order", mixed, needsBoth},
		{"engine.admit_interval", mixed, needsBoth},
		{"engine.dp_prefill_wait", mixed, needsBoth},
		{"engine.priority_first", byPriority, needsPriority},
		{"engine.priority_preemption", byPriority, needsPriority},
		{"engine.priority_margin", byPriority && c.Serve.Engine.PriorityPreemption, needsPriority + " and engine.priority_preemption"},
		{"engine.long_prefill_tokens", prompts, needsPrompts},
		{"engine.front_ends", prompts, needsPrompts},
		{"workload.prefix_tokens", prompts, needsPrompts},
		{"skew.prefill_file", prompts, needsPrompts},
		{"skew.phase_shift", prompts, needsPrompts},
	}
}

// couldFuse reports whether some side would fuse its shared expert if it were told to.
func couldFuse(c *sim.Config) bool {
	for _, side := range c.Sides() {
		willing := side.Engine
		willing.FuseSharedExperts = "on"
		if f, err := side.Fit(&c.Model); err == nil && willing.FusesShared(f.Plan) {
			return true
		}
	}
	return false
}

// keepsCap reports whether some side uses the cap on low-latency tokens as it is given.
func keepsCap(c *sim.Config) bool {
	for _, side := range c.Sides() {
		if f, err := side.Fit(&c.Model); err != nil || f.Profile.LowLatencyTokens == side.Engine.LowLatencyTokens {
			return true
		}
	}
	return false
}

// idle returns the conditions that fail for keys that differ from their defaults.
func (r *Resolved) idle() []condition {
	var defaults Spec
	defaults.Engine = r.Spec.Engine.Defaults()
	return slices.DeleteFunc(r.conditions(), func(c condition) bool {
		_, value := r.Spec.field(c.key)
		_, usual := defaults.field(c.key)
		return c.holds || reflect.DeepEqual(value.Interface(), usual.Interface())
	})
}

// checkEffects refuses settings that could not act, or notes them.
func (r *Resolved) checkEffects() error {
	var problems []error
	for _, c := range r.idle() {
		problems = append(problems, input.Problemf(c.key, "it has no effect without %s", c.needs).Try("remove it"))
	}
	if spec := &r.Spec.Compare; spec.Concurrency != nil && spec.Rate != nil {
		problems = append(problems, input.Problemf("compare.rate", "compare takes closed loops or rates, not both").Try("remove one"))
	}
	for _, c := range slices.Concat(r.softConditions(), r.cacheConditions()) {
		if !c.holds && r.Scenario.Has(c.key) {
			r.note("%s has no effect without %s", c.key, c.needs)
		}
	}
	return errors.Join(problems...)
}

// ForLayout is [Scenario.WithLayout] for trying several layouts on one
// scenario. It also drops, and names, the settings that this one has no use for.
func (s Scenario) ForLayout(origin, name string) (Scenario, []string, error) {
	s, err := s.WithLayout(origin, name)
	if err != nil {
		return s, nil, err
	}
	var spec Spec
	if err := s.apply(&spec); err != nil {
		return s, nil, err
	}
	var useless []string
	serve, prefill := spec.Layout.WithDefaults(), spec.Prefill.WithDefaults()
	if !serve.WholeExperts() {
		useless = append(useless, "balance.elastic", "balance.regroup", "resizes", "layout.all2all", "layout.overlap", "layout.single_batch_overlap")
	}
	if !prefill.WholeExperts() {
		useless = append(useless, "prefill.all2all", "prefill.overlap", "prefill.single_batch_overlap")
	}
	if !serve.WholeExperts() && !prefill.WholeExperts() {
		useless = append(useless, "balance.waterfill", "engine.low_latency_tokens", "engine.overlap_tokens", "engine.overlap_order")
	}
	if max(serve.DP, prefill.DP) == 1 {
		useless = append(useless, "engine.dp_padding", "engine.dp_prefill_wait")
	}
	if max(serve.EP, prefill.EP) == 1 {
		useless = append(useless, keysIn("balance", "placement", "map", "eplb", "policy", "redundant_experts", "counts", "interval", "window", "blocking")...)
	}
	useless = slices.DeleteFunc(useless, func(key string) bool { return !s.Has(key) })
	return s.Without(useless...), useless, nil
}
