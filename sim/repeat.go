package sim

import "moesim/sim/policy"

// A script is the course that a steady run took, counted in requests.
type script struct {
	staggered        int64
	first, end       int64 // the measured requests; 0 if no window opened, and beyond reach if it never closed
	offered          int64
	why              Unsteady
	effort, turnover int64
	goals            []policy.Goal
	brief            bool // the run ends with its window, even if the workload has more
}

// Repeating returns the configuration of a run that sends and measures the very
// requests of an earlier one, so that any difference comes from what the caller
// then changes. It reports to nobody, and does not find the capacity again.
func (c Config) Repeating(r *Result) Config {
	c.OnRequest, c.OnProgress, c.TimelineSteps = nil, nil, nil
	c.script, c.SkipCapacity = r.script, true
	return c
}

// briefEffort is that of a brief run, about a twentieth of a CPU second.
const briefEffort = maxEffort / 5

// Briefly is [Config.Repeating] for only the start of a long run, for ranking
// many changes at little cost. It reports whether that leaves anything out, in which
// case they are to be set beside a run of this configuration, and not the earlier one.
func (c Config) Briefly(r *Result) (brief Config, shorter bool) {
	c = c.Repeating(r)
	if r.script == nil || r.script.effort <= briefEffort || c.lastChange() > 0 {
		return c, false
	}
	s := *r.script
	affordable := int64(float64(s.offered) * briefEffort / float64(s.effort))
	s.end = min(s.end, max(affordable, s.first+max(windowTurnovers*s.turnover, reliableSamples)))
	if s.why == Overload && s.first == 0 { // a third of the requests still saturate it
		s.offered = min(s.offered, max(affordable, s.offered/windowTurnovers, usualRequests))
	}
	s.brief = true
	if s.end == r.script.end && s.offered == r.script.offered {
		return c, false
	}
	c.script = &s
	return c, true
}

// follow does what a script has at this point.
func (st *steadyState) follow(s *script) {
	switch offered := st.meter.requests.Offered; {
	case offered == s.offered && s.why != "":
		st.clients.Stop()
	case offered == s.first:
		st.open()
	case offered == s.end:
		st.close()
	}
}
