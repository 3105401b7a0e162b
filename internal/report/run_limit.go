package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"moesim/sim"
)

// resourceName returns a resource as a sentence names it.
func resourceName(r sim.Resource) string {
	names := map[sim.Resource]string{sim.HBM: "HBM", sim.KVSpace: "KV space", sim.BatchLimit: "the batch limit", sim.OfferedLoad: "offered load"}
	return cmp.Or(names[r], string(r))
}

// Limit says what limits a deployment, and what its steps go on.
func Limit(r *sim.Result) string {
	l := &r.Limit
	if r.Steps == 0 {
		return "Limited by KV space or context length: no request could run."
	}
	why := map[sim.Resource]string{
		sim.HBM:         "reading weights and KV takes longest",
		sim.Compute:     "arithmetic takes longest",
		sim.Links:       "communication takes longest",
		sim.Skew:        "waiting for the busiest experts takes longest",
		sim.Host:        "the GPUs wait for scheduling and kernel launches",
		sim.KVSpace:     "requests waited for blocks in " + Percent(l.KVStalled) + " of the run",
		sim.BatchLimit:  "max_running_requests binds in " + Percent(l.SlotsStalled) + " of the run",
		sim.OfferedLoad: "the deployment keeps up with it",
	}[l.Resource]
	if l.Resource == sim.OfferedLoad && r.SLO != nil && !r.SLO.Met {
		why += " on average, but misses the SLO"
	}
	if l.Resource == sim.Host && l.FrontEndBound() {
		why = "tokenising takes " + Percent(l.FrontEndBusy) + " of the run; see engine.front_ends"
	}
	resources := sim.StepResources()
	slices.SortStableFunc(resources, func(a, b sim.Resource) int { return cmp.Compare(l.StepShares[b], l.StepShares[a]) })
	var shares []string
	for _, resource := range resources {
		shares = append(shares, resourceName(resource)+" "+Percent(l.StepShares[resource]))
	}
	opening := "Limited by " + resourceName(l.Resource)
	if r.Overloaded {
		opening = "Overloaded, and limited by " + resourceName(l.Resource)
	}
	if len(r.Sides) > 1 {
		opening += " on the " + string(l.Side) + " side"
	}
	return fmt.Sprintf("A step's time: %s.\n%s: %s.", strings.Join(shares, ", "), opening, why)
}
