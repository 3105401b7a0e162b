// Package trials runs simulations side by side, repeats them over seeds, and
// says when two sets of runs differ by more than chance and the model's error.
package trials

import (
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"

	"moesim/scenarios"
)

// Each calls work for 0 to n-1 on all cores, starting them in order, and stops
// at the first error. Work that writes only to its own index gives the same
// result on any number of cores.
func Each(ctx context.Context, n int, work func(ctx context.Context, i int) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := 0; i < n && running.Err() == nil; i++ {
		group.Go(func() error { return work(running, i) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// The keys that set a load.
const (
	ConcurrencyKey = "workload.concurrency"
	RateKey        = "workload.rate"
)

// AtLoad sends a resolved scenario's requests at another concurrency or rate.
// Unlike a plain setting, it keeps a trace for its lengths.
func AtLoad(r *scenarios.Resolved, load scenarios.Setting) scenarios.Scenario {
	settings := []scenarios.Setting{load}
	if w := &r.Spec.Workload; w.Trace != "" {
		settings = append(settings, scenarios.Setting{Key: "workload.trace", Value: w.Trace})
		for _, kept := range []scenarios.Setting{
			{Key: "workload.requests", Value: w.Requests},
			{Key: "workload.duration", Value: w.Duration},
			{Key: "workload.max_pause", Value: w.MaxPause},
			{Key: "workload.independent", Value: w.Independent},
			{Key: "workload.burstiness", Value: w.Burstiness},
			{Key: "workload.trace_start", Value: w.TraceStart},
			{Key: "workload.trace_end", Value: w.TraceEnd},
		} {
			if r.Scenario.Has(kept.Key) {
				settings = append(settings, kept)
			}
		}
	}
	return r.Scenario.With(load.Origin, settings...)
}
