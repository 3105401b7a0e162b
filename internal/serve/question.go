package serve

import (
	"context"

	"moesim/input"
	"moesim/internal/report"
	"moesim/scenarios"
	"moesim/sim"
)

// Limits on the work of the page.
const (
	maxLayouts  = 4
	maxLoads    = 8
	maxGPUs     = 1024            // in one layout
	maxRequests = 200_000         // over all layouts and loads
	maxClients  = maxRequests / 4 // likewise; each sends several requests before the load is steady

	beyondLimits = "the command line has no such limit"
)

// A question is a form as a scenario, within the page's limits.
type question struct {
	*scenarios.Resolved
	compares bool // it has several layouts or loads, in its [compare] table
}

func (f *form) question() (*question, error) {
	if f.values["model"] == pastedModel && f.sizes == nil {
		return nil, fieldNamed("model").problemf("no model has been pasted").Try("choose a preset, or paste a config.json")
	}
	s, err := f.scenario()
	if err != nil {
		return nil, err
	}
	r, err := s.Resolve()
	if err != nil {
		return nil, err
	}
	layouts := max(len(f.list("layouts")), 1)
	if err := checkAmounts(r, layouts); err != nil {
		return nil, err
	}
	if layouts == 1 && len(f.list("load")) <= 1 {
		return &question{Resolved: r}, nil
	}
	s = s.With("", scenarios.Setting{Key: "compare.seeds", Value: 1})
	if layouts == 1 { // or compare would choose some
		s = s.With("", scenarios.Setting{Key: "compare.layouts", Value: []any{layoutName(r)}})
	}
	r, err = s.Resolve()
	return &question{r, true}, err
}

// checkAmounts refuses more clients or requests than the page can simulate, and clients that would send nothing.
func checkAmounts(r *scenarios.Resolved, layouts int) error {
	w, listed := &r.Config.Workload, &r.Spec.Compare
	points, clients := layouts*max(len(listed.Concurrency), len(listed.Rate), 1), 0
	for _, n := range listed.Concurrency {
		clients += n
	}
	clients = layouts * max(clients, w.Concurrency)
	load, requests := fieldNamed("load"), fieldNamed("requests")
	switch given := r.Scenario.Has(requests.key); {
	case clients > maxClients:
		return load.problemf("%s clients, over all layouts and loads, are more than the page's %s", report.Count(clients), report.Count(maxClients)).
			Try(beyondLimits)
	case given && w.Requests > maxRequests/points:
		all := report.Count(w.Requests * points)
		return requests.problemf("%s requests, over all layouts and loads, are more than the page's %s", all, report.Count(maxRequests)).
			Try(beyondLimits)
	case given && w.Requests < w.Concurrency:
		return load.problemf("%s clients cannot all be busy with %s requests", report.Count(w.Concurrency), report.Count(w.Requests)).
			Try("lower the load, or raise or empty Requests")
	}
	return nil
}

// check returns what would stop the scenario from running, and simulates nothing:
// a run finds such problems before it first looks at its context.
func (q *question) check(pools *sim.Pools) error {
	ended, end := context.WithCancel(context.Background())
	end()
	c := q.Config
	c.Pools = pools
	if _, err := sim.Run(ended, c); input.IsProblem(err) {
		return err
	}
	return nil
}
