package engine

// SchedulingPolicy is the order in which waiting requests start.
type SchedulingPolicy string

// The scheduling policies. The zero value is the first.
const (
	FirstComeFirstServed SchedulingPolicy = "fcfs"
	ByPriority           SchedulingPolicy = "priority"
)

// HighFirst is the [Profile.PriorityFirst] under which higher values lead.
const HighFirst = "high"

// Rank returns a request's place in line, the least first. All are equal unless the engine schedules by priority.
func (p *Profile) Rank(priority int) int {
	switch {
	case p.SchedulingPolicy != ByPriority:
		return 0
	case p.PriorityFirst == HighFirst:
		return -priority
	}
	return priority
}

// HasPriorities reports whether the real engine can schedule by priority.
func (p *Profile) HasPriorities() bool { return p.Refusals([]string{"priority"}) == nil }
