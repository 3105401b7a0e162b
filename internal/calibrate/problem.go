package calibrate

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"moesim/engine"
	"moesim/input"
	"moesim/internal/calibration"
	"moesim/internal/validate"
	"moesim/sim"
)

// A profile is an engine on a GPU generation. An empty part stands for all.
type profile struct{ engine, generation string }

// covers reports whether the factor for p is part of a term under another profile.
func (p profile) covers(other profile) bool {
	return cmp.Or(p.engine, other.engine) == other.engine && cmp.Or(p.generation, other.generation) == other.generation
}

func profileOf(c *sim.Config) profile { return profile{c.Serve.Engine.Name, c.Serve.GPU.Generation} }

// A problem is runs, and what is known of how each responds to the terms. A
// solution holds the logarithm of each term's factor, for each of factors in turn.
type problem struct {
	cases []validate.Case
	base  *calibration.Calibration
	terms []string

	profiles []profile // of the runs
	factors  []profile // those, their engines, their generations and the common one

	sensitivity  [][][]float64 // d log figure / d log term, by run, target and term
	observations []observation

	pools           *sim.Pools
	progress        func(float64)
	done, estimated float64 // simulations
}

func newProblem(cases []validate.Case, o Options) *problem {
	p := &problem{cases: cases, base: o.Base, terms: calibration.TermNames(), sensitivity: make([][][]float64, len(cases)), progress: o.Progress}
	p.pools = new(sim.Pools)
	add := func(list *[]profile, one profile) {
		if !slices.Contains(*list, one) {
			*list = append(*list, one)
		}
	}
	for i := range cases {
		if own := profileOf(&cases[i].Config); cases[i].Err == nil && !cases[i].Guessed {
			add(&p.profiles, own)
			for _, factor := range []profile{{}, {engine: own.engine}, {generation: own.generation}, own} {
				add(&p.factors, factor)
			}
		}
	}
	slices.SortFunc(p.profiles, func(a, b profile) int {
		return cmp.Or(cmp.Compare(a.engine, b.engine), cmp.Compare(a.generation, b.generation))
	})
	const plainPasses = 4
	p.estimated = float64(plainPasses * len(cases))
	if o.CrossValidate {
		p.estimated += float64(len(cases))
	}
	for _, runs := range passes(p.all()) {
		probes, _ := p.probes(runs)
		p.estimated += float64(len(runs) * rounds(runs))
		for _, i := range probes {
			p.estimated += float64(1 + len(p.probed(&cases[i])))
		}
	}
	return p
}

func (p *problem) size() int { return len(p.factors) * len(p.terms) }

func (p *problem) all() []int {
	runs := make([]int, len(p.cases))
	for i := range runs {
		runs[i] = i
	}
	return runs
}

// offsets returns the logarithm of what a solution multiplies each of a profile's terms by.
func (p *problem) offsets(solution []float64, of profile) []float64 {
	sums := make([]float64, len(p.terms))
	for f, factor := range p.factors {
		if factor.covers(of) {
			for t := range sums {
				sums[t] += solution[f*len(p.terms)+t]
			}
		}
	}
	return sums
}

// calibrationAt returns the profiles of a solution, to four digits. Where the
// base has no terms of its own, each engine also gets a profile for the
// generations that no run had.
func (p *problem) calibrationAt(solution []float64) *calibration.Calibration {
	profiles := slices.Clone(p.profiles)
	for _, name := range engine.Presets() {
		if len(p.base.Profiles) == 0 {
			profiles = append(profiles, profile{engine: name})
		}
	}
	c := &calibration.Calibration{}
	for _, of := range profiles {
		values := p.base.Terms(of.engine, of.generation).Values()
		for t, offset := range p.offsets(solution, of) {
			values[t], _ = strconv.ParseFloat(strconv.FormatFloat(moved(p.terms[t], values[t], offset), 'g', 4, 64), 64)
		}
		c.Profiles = append(c.Profiles, calibration.Profile{Engine: of.engine, Generation: of.generation, Terms: calibration.TermsOf(values).Bounded()})
	}
	return c
}

var errNotSimulated = input.Problemf("", "it is not among the runs that were fitted to")

// predict simulates some runs. The result is indexed as the cases are.
func (p *problem) predict(ctx context.Context, runs []int, under func(run int) *calibration.Calibration) ([]validate.Prediction, error) {
	jobs := make([]validate.Job, len(runs))
	for j, i := range runs {
		jobs[j] = validate.Job{Case: &p.cases[i], Under: under(i)}
	}
	some, err := p.simulate(ctx, jobs)
	predictions := slices.Repeat([]validate.Prediction{{Err: errNotSimulated}}, len(p.cases))
	for j, i := range runs {
		predictions[i] = some[j]
	}
	return predictions, err
}

// simulate does some jobs, and reports its progress.
func (p *problem) simulate(ctx context.Context, jobs []validate.Job) ([]validate.Prediction, error) {
	predictor := validate.Predictor{Pools: p.pools}
	if before := p.done; p.progress != nil {
		predictor.Progress = func(fraction float64) { p.progress((before + fraction*float64(len(jobs))) / p.estimated) }
	}
	p.done += float64(len(jobs))
	return predictor.Predict(ctx, jobs)
}
