package scenarios

import (
	"moesim/sim"
	"moesim/sim/policy"
)

// defaultAutoscale gives the configuration an [autoscale] table, if the scenario has one. A time may be set to 0.
func (r *Resolved) defaultAutoscale() {
	if !r.Scenario.Has("autoscale") {
		return
	}
	a := r.Spec.Autoscale
	if a.Startup == 0 && !r.Scenario.Has("autoscale.startup") {
		a.Startup = sim.DefaultStartup
	}
	if a.Cooldown == 0 && !r.Scenario.Has("autoscale.cooldown") && a.Schedule == nil {
		a.Cooldown = sim.DefaultCooldown
	}
	a.SizeAtStart = r.Spec.Layout.Replicas+r.Spec.Prefill.Replicas == 0
	r.Config.Autoscale = &a
}

// boundReplicas starts each side with a number of replicas that the scaler allows.
func (r *Resolved) boundReplicas() error {
	a, i := r.Config.Autoscale, 0
	if a == nil {
		return nil
	}
	if r.Config.Workload.HasSessions() && a.Metric == "" && a.Schedule == nil && a.Of(0).Target == 0 {
		a.Metric = policy.Sessions
		r.note("no autoscale.metric given: using %s, as a paused session needs its cache and shows in no other", a.Metric)
	}
	for _, side := range r.Config.Sides() {
		bounds, key := a.Of(i), []string{"layout.replicas", "prefill.replicas"}[i]
		bounded := min(max(side.Layout.Replicas, bounds.MinReplicas), bounds.MaxReplicas)
		if bounded != side.Layout.Replicas && r.Scenario.Has(key) {
			r.note("%s is outside the bounds of [autoscale]: starting with %d", key, bounded)
		}
		side.Layout.Replicas = bounded
		i++
	}
	return nil
}
