package explain

import (
	"fmt"
	"slices"

	"moesim/engine"
	"moesim/internal/collective"
	"moesim/sim"
	"moesim/units"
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

// dispatch proposes to even out each step's loads, where skew costs something and an all-to-all can steer tokens.
func (p *proposer) dispatch() {
	l, b := p.Serve.Layout, p.Serve.Balance
	p.add(b.Dispatch == engine.ByLP, "dispatch", "dispatch without a linear programme", "", setting("balance.dispatch", engine.ToNearest))
	p.add(b.Waterfill, "waterfill", "shared experts on each token's own rank", "", "balance.waterfill=false")
	if l.AllToAll == collective.AllGather || p.share(sim.Skew) < noticeable {
		return
	}
	p.add(b.RedundantExperts > 0 && b.Dispatch != engine.ByLP, "dispatch", "dispatch by linear programme", "", setting("balance.dispatch", engine.ByLP))
	p.add(!b.Waterfill && p.Model.SharedExperts > 0, "waterfill", "shared-expert work sent to light ranks", "", "balance.waterfill=true")
}

// elastic proposes to serve on without a rank that is down, with the spare slots that this needs.
func (p *proposer) elastic() {
	l, b := p.Serve.Layout, p.Serve.Balance
	if p.FaultyRanks(sim.Outage) == nil || !l.WholeExperts() {
		return
	}
	spare := max(units.CeilDiv(p.Model.Experts, l.EP-l.TP)*l.EP-p.Model.Experts, b.RedundantExperts)
	set := []string{"balance.elastic=true", setting("balance.redundant_experts", spare)}
	if b.EPLB != sim.StaticEPLB && b.EPLB != sim.PeriodicEPLB {
		set = append(set, setting("balance.eplb", sim.PeriodicEPLB))
	}
	p.add(!b.Elastic || spare > b.RedundantExperts, eplbKind, "an elastic expert group", "some experts are missing just after a loss", set...)
}
