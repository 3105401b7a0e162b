package scenarios

import (
	"moesim/engine"
	"moesim/workload"
)

// findClasses adds the classes that a trace names, and schedules by priority if
// requests differ in it, the engine can, and the scenario does not say otherwise.
func (r *Resolved) findClasses() error {
	w, e := &r.Config.Workload, &r.Spec.Engine
	key := []any{w.Trace, w.TraceStart, w.TraceEnd, w.Requests, w.Classes}
	census, err := cached(r.Scenario.files, key, func() (workload.Census, error) { return w.Census() })
	if err != nil {
		return err
	}
	w.Classes = census.Classes
	for _, name := range census.Absent {
		r.note("workload.classes: no request of the trace is of class %q", name)
	}
	const policy = "engine.scheduling_policy"
	switch byPriority := e.SchedulingPolicy == engine.ByPriority; {
	case byPriority && !census.Prioritized:
		r.note("%s has no effect without requests that differ in priority; see workload.classes.priority", policy)
	case byPriority || !census.Prioritized:
	case r.Scenario.Has(policy) || !e.HasPriorities():
		r.note(`workload.classes.priority and a trace's priorities have no effect without %s = "priority"`, policy)
	default:
		e.SchedulingPolicy = engine.ByPriority
		for _, side := range r.Config.Sides() {
			side.Engine.SchedulingPolicy = engine.ByPriority
		}
		r.note("no %s given: using priority, as requests differ in it", policy)
	}
	return nil
}
