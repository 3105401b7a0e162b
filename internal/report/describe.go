package report

import (
	"fmt"
	"path/filepath"
	"strings"

	"moesim/engine"
	"moesim/sim"
	"moesim/topology"
)

// Deployment describes what a configuration runs, and on what.
func Deployment(c *sim.Config) string {
	side := func(s *sim.Side) string {
		return fmt.Sprintf("%s as %s", hardware(s), s.Layout)
	}
	where := side(&c.Serve)
	if c.Prefill != nil {
		where = fmt.Sprintf("%s (prefill) and %s (decode)", side(c.Prefill), where)
	}
	return fmt.Sprintf("%s on %s, %s", c.Model.Name, where, c.Serve.Engine.Name)
}

// Load describes a configuration's arrivals.
func Load(c *sim.Config) string {
	w, unit := &c.Workload, " requests/s"
	if w.HasSessions() {
		unit = " new " + sessionNoun(w) + "s a second"
	}
	switch {
	case w.HasSessions() && w.Closed():
		return Plural(w.Concurrency, "live "+sessionNoun(w))
	case w.Closed() && w.Requests > 0 && w.Requests < w.Concurrency: // the other clients send nothing
		return Plural(w.Requests, "request") + " at once"
	case w.Closed():
		return "concurrency " + Count(w.Concurrency)
	case w.Schedule != nil:
		return "a varying rate of up to " + brief(w.PeakRate()) + unit
	case w.Rate > 0:
		return brief(w.Rate) + unit
	default:
		return "trace " + w.Trace
	}
}

// Conditions names whatever else shapes a configuration's result: the phase, the
// all-to-all, EPLB, speculation and faults. It returns "" if there is nothing.
func Conditions(c *sim.Config) string {
	parts := onePhase(c)
	add := func(when bool, format string, args ...any) {
		if when {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	serve, balance := &c.Serve, &c.Serve.Balance
	add(serve.Layout.DP > 1 && serve.Layout.FFN == 0, "%s backend", serve.Layout.AllToAll)
	add(serve.Layout.Overlap, "micro-batch overlap")
	add(serve.Layout.SingleBatchOverlap, "single-batch overlap")
	add(serve.Layout.FFN > 0 && serve.Layout.FFNMicroBatches() > 1, "%d micro-batches", serve.Layout.FFNMicroBatches())
	if p := c.Prefill; p != nil {
		add(p.Layout.DP > 1, "%s backend for prefill", p.Layout.AllToAll)
		if serve.Layout.EP == 1 {
			balance = &p.Balance
		}
	}
	add(balance.EPLB == sim.StaticEPLB || balance.EPLB == sim.PeriodicEPLB, "%s EPLB", balance.EPLB)
	add(balance.RedundantExperts > 0, "%d redundant experts", balance.RedundantExperts)
	add(balance.CapacityFactor > 0, "capacity factor %g", balance.CapacityFactor)
	add(serve.Engine.DraftTokens > 0, "%s speculation with %s", c.Model.Draft(serve.Engine.DraftMethod).Title(), Plural(serve.Engine.DraftTokens, "draft token"))
	add(serve.Balance.Dispatch != "", "%s dispatch among copies", serve.Balance.Dispatch)
	add(serve.Balance.Waterfill, "shared-expert work sent to light ranks")
	add(serve.Balance.Elastic, "elastic EP")
	add(c.Autoscale != nil, "autoscaled from that size")
	add(serve.Engine.SchedulingPolicy == engine.ByPriority, "priority scheduling")
	add(c.Cache.Host > 0 || c.Cache.HostRatio > 0, "KV cache in host memory")
	add(c.Cache.Disk > 0, "KV cache on disk")
	add(serve.Layout.Offload > 0, "%v of weights offloaded", serve.Layout.Offload)
	for _, f := range c.Faults[:min(len(c.Faults), listedFaults)] {
		parts = append(parts, describeFault(f, serve.Balance.Elastic))
	}
	add(len(c.Faults) > listedFaults, "%s", Plural(len(c.Faults)-listedFaults, "more fault"))
	return strings.Join(parts, "; ")
}

func describeFault(f sim.Fault, elastic bool) string {
	if f.Is(sim.Outage) && elastic {
		return fmt.Sprintf("loss of rank %d at %v, for %v", f.Rank, f.At, f.DownFor)
	}
	if f.Is(sim.Outage) {
		return fmt.Sprintf("outage of rank %d's replica at %v, for %v", f.Rank, f.At, f.DownFor)
	}
	var slow []string
	if f.Is(sim.SlowRank) || !f.Is(sim.Links) {
		slow = append(slow, fmt.Sprintf("rank %d is %gx slower", f.Rank, max(f.Slowdown, 1)))
	}
	if f.Is(sim.Links) {
		slow = append(slow, fmt.Sprintf("rank %d's links are %gx slower", f.Rank, f.LinkSlowdown))
	}
	text := sentenceList(slow)
	if f.At > 0 {
		text += fmt.Sprintf(" from %v", f.At)
	}
	if f.For > 0 {
		text += fmt.Sprintf(" for %v", f.For)
	}
	return text
}

// Setting describes a configuration's load and its [Conditions].
func Setting(c *sim.Config) string {
	return strings.TrimSuffix(Load(c)+"; "+Conditions(c), "; ")
}

// Subject describes a configuration under a figure's title.
func Subject(c *sim.Config) string {
	shared := *c
	shared.Workload.Trace = filepath.Base(c.Workload.Trace) // a figure is passed on without its folders
	parts := []string{Deployment(c), Load(&shared)}
	if c.Autoscale != nil {
		parts = append(parts, "autoscaled")
	}
	return strings.Join(append(parts, onePhase(c)...), "; ")
}

// gpuName marks a GPU that is known only from its announcement.
func gpuName(g *topology.GPU) string {
	if g.Announced {
		return g.Name + " (never measured)"
	}
	return g.Name
}
