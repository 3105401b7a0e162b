package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"moesim/sim"
	"moesim/sim/policy"
)

// listedClasses is the most classes that a table of one run has.
const listedClasses = 8

var (
	classHeader = []string{"priority", "requests/s", "TTFT p50, ms", "TTFT p99, ms", "TPOT p99, ms", "preempted", "miss SLO", "SLO"}
	fleetHeader = []string{"replicas", "GPU-hours", "TTFT p99, ms", "TPOT p99, ms", "miss SLO", "SLO"}
)

// sloCells give the share of the requests that missed their limits, and the verdict.
func sloCells(a *sim.Attainment) []string {
	if a == nil || a.GoodFraction == nil {
		return []string{"-", "-"}
	}
	return []string{lostShare(1 - *a.GoodFraction), SLOVerdict(a)}
}

// SLOVerdict says in a word whether an SLO is met.
func SLOVerdict(a *sim.Attainment) string {
	switch {
	case a.Met:
		return "met"
	case slices.Equal(a.Misses, []sim.Miss{sim.MissedTooShort}):
		return "undecided"
	}
	return "missed"
}

// classRows has a row for each class, if they differ in priority or in their SLO.
func classRows(c *sim.Config, r *sim.Result) (rows [][]string) {
	apart := false
	for i, class := range r.Classes {
		apart = apart || class.Priority != r.Classes[0].Priority || c.Workload.Classes[i].SLO != sim.SLO{}
		rows = append(rows, append([]string{
			class.Name, strconv.Itoa(class.Priority), Optional(class.RequestsPerS),
			Optional(class.TTFT.P50), Optional(class.TTFT.P99), Optional(class.TPOT.P99), Count(class.Preemptions),
		}, sloCells(class.SLO)...))
	}
	if !apart {
		return nil
	}
	if len(rows) > listedClasses {
		return append(rows[:listedClasses], []string{Count(len(rows)-listedClasses) + " more"})
	}
	return rows
}

// bySide writes a figure of each side as layouts are named, with the prefill side's first.
func bySide[T any](sides []T, text func(T) string) string {
	var parts []string
	for _, side := range slices.Backward(sides) {
		parts = append(parts, text(side))
	}
	return strings.Join(parts, " / ")
}

func fleetCells(replicas string, gpuHours float64, h sim.Headline, a *sim.Attainment) []string {
	return append([]string{replicas, Number(gpuHours), Optional(h.TTFTP99), Optional(h.TPOTP99)}, sloCells(a)...)
}

// replicaCells describe a run's fleet by its mean and its peak.
func replicaCells(r *sim.Result) []string {
	replicas := bySide(r.Scaling, func(s sim.Scaling) string { return fmt.Sprintf("%.1f, peak %d", s.MeanReplicas, s.PeakReplicas) })
	return fleetCells(replicas, r.GPUHours, r.Headline(), r.SLO)
}

// ServiceTables returns the tables of classes and of fleets.
func (r *Run) ServiceTables() []Table { return append(r.ClassTables(), r.FleetTables()...) }

// ClassTables returns the figures of each class, if the classes are served differently.
func (r *Run) ClassTables() []Table {
	return withRows(r.Phase(), Table{"Classes", 1, append([]string{"Class"}, classHeader...), classRows(&r.Resolved.Config, r.Result)})
}

// FleetTables returns the figures of an autoscaled fleet beside fixed ones.
func (r *Run) FleetTables() []Table {
	fleets := Table{Title: "Fleets", Labels: 1, Header: append([]string{"Fleet"}, fleetHeader...)}
	if r.Scaling != nil {
		fleets.Rows = [][]string{append([]string{"Autoscaled"}, replicaCells(r.Result)...)}
	}
	for _, f := range r.FixedFleets {
		cells := fleetCells(bySide(f.Replicas, strconv.Itoa), f.GPUHours, f.Headline, f.SLO)
		fleets.Rows = append(fleets.Rows, append([]string{"Fixed"}, cells...))
	}
	return withRows(r.Phase(), fleets)
}

// ServiceTables returns the same for each point, from its first seed, and the figures of sessions.
func (c *Compare) ServiceTables() []Table {
	const first = "First seed of"
	classes := Table{Title: "Classes", Labels: 2, Header: append([]string{first, "class"}, classHeader...)}
	fleets := Table{Title: "Fleets", Labels: 1, Header: append([]string{first}, fleetHeader...)}
	for _, p := range c.Points {
		if p.Result == nil || len(c.Points) > listedPoints {
			continue
		}
		name := c.Name(p)
		if p.Result.Scaling != nil {
			fleets.Rows = append(fleets.Rows, append([]string{name}, replicaCells(p.Result)...))
		}
		for _, row := range classRows(&p.Resolved.Config, p.Result) {
			classes.Rows, name = append(classes.Rows, append([]string{name}, row...)), ""
		}
	}
	return withRows(c.phase(), c.sessionTable(), classes, fleets)
}

// scalingLines say what the scaler aimed at.
func (r *Run) scalingLines() (lines []string) {
	for _, s := range r.Scaling {
		target, ok := map[policy.Metric]string{
			policy.ArrivalRate: Number(s.Target) + " requests/s",
			policy.Unfinished:  Number(s.Target) + " unfinished requests",
			policy.Sessions:    Number(s.Target) + " live sessions",
			policy.KVUse:       Percent(s.Target) + " of the KV cache in use",
		}[s.Metric]
		replica := "replica"
		if len(r.Sides) > 1 {
			replica = string(s.Role) + " replica"
		}
		if ok {
			lines = append(lines, fmt.Sprintf("The scaler aims at %s on each %s, and a new one takes %v to start",
				target, replica, r.Resolved.Config.Autoscale.Startup))
		}
	}
	return lines
}
