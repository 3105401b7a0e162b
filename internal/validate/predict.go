package validate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"moesim/input"
	"moesim/internal/calibration"
	"moesim/internal/chart"
	"moesim/internal/trials"
	"moesim/scenarios"
	"moesim/sim"
)

// A Case is a run whose scenario has been resolved.
type Case struct {
	Run
	Config sim.Config // zero if Err is set

	setup string // the same for cases that have the same prediction
}

// Prepare resolves each run's scenario.
func Prepare(runs []Run) []Case {
	cases := make([]Case, len(runs))
	for i, run := range runs {
		c := &cases[i]
		c.Run = run
		if run.Err != nil {
			continue
		}
		var resolved *scenarios.Resolved
		resolved, c.Err = run.Scenario.Resolve()
		if c.Err == nil {
			c.Config = resolved.Config
			c.Family = cmp.Or(c.Family, c.Config.Model.Name)
			c.setup = fmt.Sprint(resolved.TOML(), run.chunked, run.Samples != nil)
		}
	}
	return cases
}

// Series is the same for cases that differ only in their number of clients, and in their kernels' age.
func (c *Case) Series() string {
	serve, w := &c.Config.Serve, &c.Config.Workload
	traits := serve.Engine.Traits()
	traits.YearsOld = 0
	return fmt.Sprint(c.Config.Model.Name, c.Config.Model.Weights, serve.GPU.Name, serve.Engine.Name, traits, serve.Engine.DraftTokens,
		c.Config.LayoutName(), w.Input, w.Output, w.Rate, w.Prompts)
}

// Shortened returns the case with at most some requests for each client.
func (c Case) Shortened(waves int) Case {
	if w := &c.Config.Workload; w.Closed() {
		w.Requests = min(w.Requests, waves*w.Concurrency)
	}
	return c
}

// TOML returns the scenario that predicts the case. calibrationFile may be empty.
func (c *Case) TOML(calibrationFile string) (string, error) {
	if c.Err != nil {
		return "", c.Err
	}
	var more settings
	more.set("calibration", calibrationFile)
	resolved, err := c.Scenario.With(c.ID, more...).Resolve()
	if err != nil {
		return "", err
	}
	return resolved.TOML(), nil
}

// A Prediction is what the simulator gives for a case, or why it gives nothing.
type Prediction struct {
	Figures Figures
	Samples *chart.Latencies  // only for a case that has measured ones
	Case    *calibration.Case // what its likeness to other runs is judged by
	Err     error
}

// A Job is a case to predict under a calibration.
type Job struct {
	*Case
	Under *calibration.Calibration
}

// A Predictor simulates jobs on all cores.
type Predictor struct {
	// Progress, if set, is told the share of each call's jobs that are done.
	Progress func(fraction float64)
	Pools    *sim.Pools // what the simulations share; may be nil
}

// Predict returns a prediction for each job. A job that cannot be simulated
// has its own error, and the others go on.
func (p *Predictor) Predict(ctx context.Context, jobs []Job) ([]Prediction, error) {
	// Repeats of a set-up are simulated once.
	type identity struct {
		setup string
		under *calibration.Calibration
	}
	var distinct []int
	first, source := map[identity]int{}, make([]int, len(jobs))
	for i, job := range jobs {
		key := identity{job.setup, job.Under}
		if _, seen := first[key]; !seen || job.Err != nil {
			first[key], distinct = i, append(distinct, i)
		}
		source[i] = first[key]
	}
	// Jobs on one model run together, so that they find its routed samples in the pools.
	slices.SortStableFunc(distinct, func(a, b int) int { return cmp.Compare(jobs[a].Family, jobs[b].Family) })
	predictions := make([]Prediction, len(jobs))
	var done atomic.Int64
	err := trials.Each(ctx, len(distinct), func(ctx context.Context, n int) error {
		i := distinct[n]
		predictions[i] = p.predict(ctx, jobs[i])
		if p.Progress != nil {
			p.Progress(float64(done.Add(1)) / float64(len(distinct)))
		}
		if err := predictions[i].Err; !input.IsProblem(err) {
			return err
		}
		return nil
	})
	for i := range predictions {
		predictions[i] = predictions[source[i]]
	}
	return predictions, err
}

func (p *Predictor) predict(ctx context.Context, job Job) Prediction {
	if err := cmp.Or(ctx.Err(), job.Err); err != nil {
		return Prediction{Err: err}
	}
	config := job.Config
	config.Calibration, config.Pools, config.SkipSkew = job.Under, p.Pools, true
	result, err := sim.Run(ctx, config)
	switch {
	case err != nil:
		return Prediction{Err: job.Scenario.Locate(err)}
	case result.Requests.Rejected > 0:
		return Prediction{Err: input.Problemf("", "%d of its %d requests would not fit the model's context or the KV cache space", result.Requests.Rejected, result.Requests.Offered)}
	}
	prediction := Prediction{Figures: figuresOf(result, job.chunked), Case: new(result.Trust.Case)}
	if job.Samples != nil {
		prediction.Samples = &chart.Latencies{TTFT: result.TTFT, TPOT: result.TPOT, ITL: result.ITL, E2E: result.E2E}
	}
	return prediction
}
