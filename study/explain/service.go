package explain

import (
	"fmt"
	"slices"

	"moesim/engine"
	"moesim/sim"
)

// queue proposes to let urgent or short requests pass others.
func (p *proposer) queue() {
	const kind, shareOfBudget = "queue", 4
	e, classes := &p.profile, p.result.Classes
	differ := slices.ContainsFunc(classes, func(c sim.ClassResult) bool { return c.Priority != classes[0].Priority })
	p.add(differ && e.SchedulingPolicy != engine.ByPriority, kind, "scheduling by priority", "requests of a later priority wait longer",
		setting("engine.scheduling_policy", engine.ByPriority))
	longest, _ := p.Longest() // the run has already read the workload
	tokens := e.MaxBatchedTokens / shareOfBudget
	p.add(e.LongPrefillTokens == 0 && longest > 2*e.MaxBatchedTokens && (classes != nil || p.Workload.Trace != "") && p.Measure.Phase != sim.DecodeOnly,
		"long prefill", fmt.Sprintf("a long-prefill threshold of %d", tokens), "a long prompt takes more steps", setting("engine.long_prefill_tokens", tokens))
}

// scaling proposes to have replicas ready sooner.
func (p *proposer) scaling() {
	const headroom, faster, moreHours = 0.7, 4, "more GPU-hours"
	a := p.Autoscale
	if a == nil {
		return
	}
	p.add(a.Startup > 0, "startup", fmt.Sprintf("a start-up of %v", a.Startup/faster), "weights and compiled graphs must be kept close at hand",
		setting("autoscale.startup", a.Startup/faster))
	if a.Schedule != nil {
		return
	}
	var lower, higher []string
	for i, role := range p.result.Scaling {
		table := []string{"autoscale.", "autoscale.prefill."}[i]
		lower = append(lower, setting(table+"target", fmt.Sprintf("%.3g", headroom*role.Target)))
		if most := a.Of(i).MaxReplicas; role.PeakReplicas >= most {
			higher = append(higher, setting(table+"max_replicas", 2*most))
		}
	}
	p.add(true, "target", "a lower target for each replica", moreHours, lower...)
	p.add(higher != nil, "bounds", "room for more replicas", moreHours, higher...)
}
