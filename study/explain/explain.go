// Package explain finds why a deployment's tail is as it is, and what to change.
//
// [Run] repeats the same requests with each cause taken away, and then tries the
// changes that the engine allows on the same GPUs.
package explain

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"moesim/internal/trials"
	"moesim/scenarios"
	"moesim/sim"
)

// An Explanation is a run, what holds it back, and what would help.
type Explanation struct {
	Result *sim.Result `json:"result"`
	// Limit is the result's, named by the paired runs in place of the run's own estimate.
	Limit    sim.Limit `json:"limit"`
	Causes   []Cause   `json:"causes"`   // largest first
	Remedies []*Remedy `json:"remedies"` // best first
	// Tried names the changes that gained nothing, or less than another of their kind.
	Tried []string `json:"tried"`
}

// Ratios are a changed run's figures over those of the run that is explained.
// A figure that either run lacks has a ratio of 1.
type Ratios struct {
	Throughput float64 `json:"throughput_ratio"`
	TPOTP99    float64 `json:"tpot_p99_ratio"`
	TTFTP99    float64 `json:"ttft_p99_ratio"`
	// Gain is how many times better the three are, as a geometric mean.
	Gain float64 `json:"gain"`
}

var unchanged = Ratios{1, 1, 1, 1}

func ratiosOf(changed, base *sim.Result) Ratios {
	e := sim.NewEffect(changed, base)
	orOne := func(ratio *float64) float64 { return *cmp.Or(ratio, new(1.0)) }
	return Ratios{orOne(e.Ratio.OutputTokensPerS), orOne(e.Ratio.TPOTP99), orOne(e.Ratio.TTFTP99), 1 / e.Gain()}
}

// Run explains a scenario. onProgress, if set, is told the share of the runs done, from any goroutine.
func Run(ctx context.Context, scenario *scenarios.Resolved, onProgress func(fraction float64)) (*Explanation, error) {
	base := *scenario
	base.Config.Pools = cmp.Or(base.Config.Pools, new(sim.Pools))
	result, err := base.Run(ctx)
	if err != nil {
		return nil, err
	}
	pairs, remedies := newPairs(base.Config, result), candidates(&base, result)
	jobs := pairs.jobs()
	for _, r := range remedies {
		brief := pairs.brief && r.kind != eplbKind // EPLB needs a warm-up of its own
		jobs = append(jobs, r.job(&base, result, brief))
	}
	slices.Reverse(jobs) // the long ones first
	if err := runAll(ctx, jobs, onProgress); err != nil {
		return nil, scenario.Scenario.Locate(err)
	}
	if err := confirm(ctx, remedies, &base, result, pairs.with); err != nil {
		return nil, err
	}
	if both := combine(remedies); both != nil {
		if err := both.job(&base, result, false)(ctx); err != nil {
			return nil, err
		}
		both.judge(&base, result)
		remedies = append(remedies, both)
	}

	e := &Explanation{Result: result, Limit: result.Limit, Causes: pairs.causes()}
	e.Limit.Name(e.Causes[0].Resource, e.Causes[0].weight, result.KeepsUp)
	e.Remedies, e.Tried = choose(remedies)
	return e, nil
}

// A job is one run. It writes only to its own place, so jobs may go side by side.
type job func(context.Context) error

func runAll(ctx context.Context, jobs []job, onProgress func(float64)) error {
	var done atomic.Int64
	return trials.Each(ctx, len(jobs), func(ctx context.Context, i int) error {
		err := jobs[i](ctx)
		if onProgress != nil {
			onProgress(float64(done.Add(1)) / float64(len(jobs)+1))
		}
		return err
	})
}

// confirm judges the remedies, and runs in full those that a brief run has found to help.
func confirm(ctx context.Context, remedies []*Remedy, base *scenarios.Resolved, full, brief *sim.Result) error {
	judge := func() {
		for _, r := range remedies {
			if r.brief {
				r.judge(base, brief)
			} else {
				r.judge(base, full)
			}
		}
	}
	judge()
	var jobs []job
	chosen, _ := choose(remedies)
	for _, r := range remedies {
		if r.brief && slices.Contains(chosen, r) {
			jobs = append(jobs, r.job(base, full, false))
		} else if r.brief {
			r.outrun = true
		}
	}
	err := runAll(ctx, jobs, nil)
	judge()
	return err
}
