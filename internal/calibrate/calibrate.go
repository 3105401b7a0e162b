// Package calibrate fits the end-to-end terms of a calibration to measured runs.
//
// Nothing is simulated inside the optimiser. Each run's sensitivity to each
// term is recorded once, which makes the fit a robust linear regression in
// logarithms; the runs are then simulated again at its solution, a few times.
// A term is a product of factors for all runs, for an engine, for a GPU
// generation and for the pair, and each factor is drawn toward 1.
package calibrate

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"moesim/input"
	"moesim/internal/calibration"
	"moesim/internal/validate"
)

const (
	// fewRuns is the most that are cheap to simulate again and again.
	fewRuns = 50
	// roughRuns is about how many runs the first, rough pass looks at.
	roughRuns = 200
	// refinements is how often a fit is simulated again and solved again with the same sensitivities.
	refinements = 3
	// maxStep bounds the change in a term's logarithm between simulations, and
	// shrinks as the sensitivities age. Times add, so a prediction grows faster
	// with that logarithm than its slope says.
	maxStep = 0.9
)

// Options steer a fit.
type Options struct {
	// Base gives the kernel coefficients, and the terms that the fit starts from and is drawn toward.
	Base *calibration.Calibration
	// CrossValidate also leaves out whole models and GPU generations, which gives the ranges for uncovered cases.
	CrossValidate bool
	// Progress, if set, is told the share of the work that is done.
	Progress func(fraction float64)
}

// A Fit is a calibration, and how well it predicts runs that it did not see.
type Fit struct {
	// Calibration has only what was fitted.
	Calibration *calibration.Calibration
	// The runs as predicted by the base, by the fit, and by fits that left each out.
	// HeldOut is nil if there is only one run.
	Before, Fitted, HeldOut []validate.Outcome
	// LeftOut says what was left out together for HeldOut.
	LeftOut string
	// With [Options.CrossValidate]: the runs as predicted without their model, and without
	// their GPU generation too, and how often ranges hold runs that they were not made from.
	ModelsHeldOut, GPUsHeldOut []validate.Outcome
	Coverage                   []Coverage

	*problem
	usable   []int // the runs fitted to
	solution []float64
}

// Run fits terms to the cases that can be simulated and have a known protocol.
// It refuses figures in the wrong units, and runs that no terms explain.
func Run(ctx context.Context, cases []validate.Case, o Options) (*Fit, error) {
	p := newProblem(cases, o)
	before, err := p.predict(ctx, p.all(), func(int) *calibration.Calibration { return o.Base })
	if err != nil {
		return nil, err
	}
	usable := slices.DeleteFunc(p.all(), func(i int) bool {
		return before[i].Err != nil || cases[i].Guessed || !slices.ContainsFunc(targets, func(t target) bool { return t.measuredIn(&cases[i]) != "" })
	})
	if len(usable) == 0 {
		return nil, input.Problemf("", "no run can be fitted to").Try("moesim validate says why each cannot be simulated")
	}
	f := &Fit{problem: p, usable: usable, Before: validate.Outcomes(cases, before), solution: make([]float64, p.size())}
	if err := validate.CheckUnits(f.Before); err != nil {
		return nil, err
	}

	for _, runs := range passes(usable) {
		for round := range rounds(runs) {
			if err := f.improve(ctx, runs, round, round == 0); err != nil {
				return nil, err
			}
		}
	}
	f.Calibration = p.calibrationAt(f.solution)
	whole := o.Base.With(f.Calibration)
	fitted, err := p.predict(ctx, p.all(), func(int) *calibration.Calibration { return whole })
	if err != nil {
		return nil, err
	}
	f.Fitted = validate.Outcomes(cases, fitted)
	if err := f.checkFit(); err != nil {
		return nil, err
	}
	p.observe(usable, fitted, f.solution)

	if len(usable) == 1 {
		return f, nil
	}
	return f, f.test(ctx, o.CrossValidate)
}

// test predicts the runs from fits that left them out, and records the errors.
func (f *Fit) test(ctx context.Context, crossValidate bool) (err error) {
	var fold func(run int) string
	f.LeftOut, fold = f.folds(f.usable)
	f.HeldOut, err = f.leaveOut(ctx, f.all(), fold)
	if err != nil {
		return err
	}
	if err := f.checkSimulated(f.HeldOut); err != nil {
		return err
	}
	if crossValidate {
		if err := f.crossValidate(ctx); err != nil {
			return err
		}
	}
	f.addEvidence()
	return nil
}

// passes returns the runs that each measuring of sensitivities looks at. They
// change as the terms do, so a sample of many runs finds the neighbourhood
// first, and a few runs are simply measured more often.
func passes(runs []int) [][]int {
	const fewPasses = 4
	if len(runs) <= fewRuns {
		return slices.Repeat([][]int{runs}, fewPasses)
	}
	return [][]int{sample(runs, roughRuns), runs}
}

// rounds returns how often a pass over some runs solves and simulates again. Many runs start near the solution.
func rounds(runs []int) int {
	if len(runs) > roughRuns {
		return refinements - 1
	}
	return refinements
}

// sample returns about n of the runs, evenly spaced.
func sample(runs []int, n int) (some []int) {
	for i := 0; i < len(runs); i += 1 + (len(runs)-1)/n {
		some = append(some, runs[i])
	}
	return some
}

// improve simulates some runs at the current solution, measures their
// sensitivities there if asked to, and steps toward the solution that they imply.
func (f *Fit) improve(ctx context.Context, runs []int, round int, measure bool) error {
	at := f.base.With(f.calibrationAt(f.solution))
	predictions, err := f.predict(ctx, runs, func(int) *calibration.Calibration { return at })
	if err == nil && measure {
		err = f.measureSensitivity(ctx, runs, at)
	}
	if err != nil {
		return err
	}
	f.observe(runs, predictions, f.solution)
	f.stepToward(f.solve(f.solution, func(int) bool { return true }), maxStep/float64(round+1))
	return nil
}

// stepToward moves the solution toward another, but no profile's term by more than limit.
func (f *Fit) stepToward(goal []float64, limit float64) {
	floats.Sub(goal, f.solution)
	farthest := make([]float64, len(f.terms))
	for _, of := range f.profiles {
		for t, change := range f.offsets(goal, of) {
			farthest[t] = max(farthest[t], math.Abs(change))
		}
	}
	for i, change := range goal {
		f.solution[i] += change * limit / max(farthest[i%len(f.terms)], limit)
	}
}
