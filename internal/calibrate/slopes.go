package calibrate

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"moesim/engine"
	"moesim/internal/calibration"
	"moesim/internal/metrics"
	"moesim/internal/validate"
	"moesim/workload"
)

const (
	// nudge is the change in a term's logarithm that measures a run's sensitivity
	// to it. It is large, because a closed loop's figures jitter by a few percent.
	nudge = 0.3
	// probeWaves is how many requests each client sends in a probe: the opening burst, and one more.
	probeWaves = 2
	// probeStride is how many neighbouring loads share a probe.
	probeStride = 3
)

// probes returns the runs whose sensitivities are measured, and for each run
// the one from which it takes its own. Runs that differ only in their load
// respond much alike, so among many runs one in a few is enough.
func (p *problem) probes(runs []int) (probes []int, source map[int]int) {
	source = map[int]int{}
	series := map[string][]int{}
	for _, i := range runs {
		series[p.cases[i].Series()] = append(series[p.cases[i].Series()], i)
	}
	for _, name := range slices.Sorted(maps.Keys(series)) {
		loads := series[name]
		slices.SortStableFunc(loads, func(a, b int) int {
			return cmp.Compare(p.cases[a].Config.Workload.Concurrency, p.cases[b].Config.Workload.Concurrency)
		})
		stride := probeStride
		if len(runs) <= fewRuns {
			stride = 1
		}
		for near := range slices.Chunk(loads, stride) {
			probe := near[(len(near)-1)/2]
			probes = append(probes, probe)
			for _, i := range near {
				source[i] = probe
			}
		}
	}
	return probes, source
}

// measureSensitivity nudges each term in turn, from a calibration.
func (p *problem) measureSensitivity(ctx context.Context, runs []int, at *calibration.Calibration) error {
	probes, source := p.probes(runs)
	cases := p.cases
	if len(runs) > fewRuns {
		cases = slices.Clone(cases)
		for _, i := range probes {
			cases[i] = cases[i].Shortened(probeWaves)
		}
	}
	known, err := p.predictCases(ctx, cases, probes, func(int) *calibration.Calibration { return at })
	if err != nil {
		return err
	}
	measured := map[int][][]float64{}
	for _, i := range probes {
		measured[i] = metrics.Grid[float64](len(targets), len(p.terms))
	}
	for t, name := range p.terms {
		nudged := p.nudged(at, t)
		affected := slices.DeleteFunc(slices.Clone(probes), func(i int) bool { return !acts(name, &cases[i]) })
		p.done += float64(len(probes) - len(affected))
		predictions, err := p.predictCases(ctx, cases, affected, func(int) *calibration.Calibration { return nudged })
		if err != nil {
			return err
		}
		for _, i := range affected {
			for k, target := range targets {
				from, to := known[i].Figures[target.figure], predictions[i].Figures[target.figure]
				if from > 0 && to > 0 {
					measured[i][k][t] = math.Log(to/from) / nudge
				}
			}
		}
	}
	for _, i := range runs {
		p.sensitivity[i] = measured[source[i]]
	}
	return nil
}

// nudged returns a calibration with one term raised in every profile.
func (p *problem) nudged(at *calibration.Calibration, term int) *calibration.Calibration {
	var own calibration.Calibration
	for _, of := range p.profiles {
		values := at.Terms(of.engine, of.generation).Values()
		values[term] = moved(p.terms[term], values[term], nudge)
		own.Profiles = append(own.Profiles, calibration.Profile{Engine: of.engine, Generation: of.generation, Terms: calibration.TermsOf(values)})
	}
	return at.With(&own)
}

// moved adds an offset to a term's logarithm. For a share it moves the odds, which keeps it below 1.
func moved(term string, value, offset float64) float64 {
	const nearlyAll = 0.99
	if term != "launch_exposed" {
		return value * math.Exp(offset)
	}
	share := min(value, nearlyAll)
	odds := share / (1 - share) * math.Exp(offset)
	return odds / (1 + odds)
}

// acts reports whether a term can change a run, so that others need not be simulated.
func acts(term string, c *validate.Case) bool {
	moe, serve := c.Config.Model.Experts > 0, &c.Config.Serve
	switch term {
	case "handoff_us", "kv_transfer":
		return c.Config.Prefill != nil
	case "gather_us":
		return serve.Layout.DP > 1 || c.Config.Prefill != nil
	case "link_latency", "link_transfer":
		return c.Config.GPUs() > 1
	case "piecewise_launch_us":
		return serve.Engine.Graphs == engine.MixedGraphs || serve.Engine.Traits().PrefillGraphs
	case "yearly_floor", "yearly_rate":
		return serve.Engine.Traits().YearsOld > 0
	case "expert_floor", "expert_memory", "expert_compute":
		return moe
	case "benchmark_skew":
		return moe && c.Config.Workload.Prompts == workload.Random
	}
	return true
}
