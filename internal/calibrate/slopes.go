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
	nudged := make([]*calibration.Calibration, len(p.terms))
	for t := range nudged {
		nudged[t] = p.nudged(at, t)
	}
	// A probe's simulations follow one another, so that they find its routed samples in the pools.
	var jobs []validate.Job
	for _, i := range probes {
		jobs = append(jobs, validate.Job{Case: &cases[i], Under: at})
		for _, t := range p.probed(&cases[i]) {
			jobs = append(jobs, validate.Job{Case: &cases[i], Under: nudged[t]})
		}
	}
	predictions, err := p.simulate(ctx, jobs)
	if err != nil {
		return err
	}
	measured := map[int][][]float64{}
	for _, i := range probes {
		terms := p.probed(&cases[i])
		measured[i] = p.slopes(terms, predictions[0], predictions[1:])
		predictions = predictions[1+len(terms):]
	}
	for _, i := range runs {
		p.sensitivity[i] = p.aged(measured[source[i]], p.cases[i].Config.Serve.Engine.Traits().YearsOld)
	}
	return nil
}

// probed returns the terms whose sensitivities a run is simulated for.
func (p *problem) probed(c *validate.Case) (terms []int) {
	for t, name := range p.terms {
		if acts(name, c) && calibration.Aged(name) == nil {
			terms = append(terms, t)
		}
	}
	return terms
}

// slopes returns the sensitivities, by target and term, that nudging some terms has shown.
func (p *problem) slopes(terms []int, start validate.Prediction, nudged []validate.Prediction) [][]float64 {
	slopes := metrics.Grid[float64](len(targets), len(p.terms))
	for k, target := range targets {
		for n, t := range terms {
			if from, to := start.Figures[target.figure], nudged[n].Figures[target.figure]; from > 0 && to > 0 {
				slopes[k][t] = math.Log(to/from) / nudge
			}
		}
	}
	return slopes
}

// aged adds the sensitivities to the yearly terms, which follow from those to the terms that they slow.
func (p *problem) aged(measured [][]float64, years float64) [][]float64 {
	slopes := metrics.CloneGrid(measured)
	for t, name := range p.terms {
		for _, slowed := range calibration.Aged(name) {
			for k := range slopes {
				slopes[k][t] += years * measured[k][slices.Index(p.terms, slowed)]
			}
		}
	}
	return slopes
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
	case "verify_us":
		return serve.Engine.DraftTokens > 0 && serve.Engine.Traits().VerifiesOnHost
	case "gather_calls":
		return serve.Layout.DP > 1 || c.Config.Prefill != nil
	case "network_transfer":
		return c.Config.GPUs() > serve.GPU.Domain()
	case "link_latency", "link_transfer":
		return c.Config.GPUs() > 1
	case "piecewise_launch_us":
		return serve.Engine.Graphs == engine.MixedGraphs || serve.Engine.Traits().PrefillGraphs
	case "expert_floor", "expert_memory", "expert_compute":
		return moe
	case "benchmark_skew":
		return moe && c.Config.Workload.Prompts == workload.Random
	case "benchmark_tokenising":
		return c.Config.Workload.Prompts == workload.Random
	case "benchmark_acceptance":
		return serve.Engine.DraftTokens > 0 && c.Config.Workload.Prompts == workload.Random
	}
	return true
}
