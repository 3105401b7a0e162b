package report

import (
	"fmt"

	"moesim/sim"
)

// Deployment describes what a configuration runs, and on what.
func Deployment(c *sim.Config) string {
	side := func(s *sim.Side) string {
		return fmt.Sprintf("%s x %s as %s", Count(s.Layout.GPUs()), s.GPU.Name, s.Layout)
	}
	where := side(&c.Serve)
	if c.Prefill != nil {
		where = fmt.Sprintf("%s (prefill) and %s (decode)", side(c.Prefill), where)
	}
	return fmt.Sprintf("%s on %s, %s", c.Model.Name, where, c.Serve.Engine.Name)
}

// Load describes a configuration's arrivals.
func Load(c *sim.Config) string {
	switch w := &c.Workload; {
	case w.Closed():
		return "concurrency " + Count(w.Concurrency)
	case w.Schedule != nil:
		return "a varying rate"
	case w.Rate > 0:
		return Number(w.Rate) + " requests/s"
	default:
		return "trace " + w.Trace
	}
}
