package calibrate

import (
	"context"
	"slices"
	"strconv"

	"moesim/internal/calibration"
	"moesim/internal/trials"
	"moesim/internal/validate"
)

const (
	// With fewer groups than this, single runs are left out in place of groups.
	leastGroups = 4
	maxRunFolds = 20
)

// group names a run's model, GPU and engine. Runs of one group at neighbouring
// loads are so alike that leaving out only some of them would leak.
func (p *problem) group(run int) string {
	c := &p.cases[run]
	return c.Family + " " + c.Config.Serve.GPU.Name + " " + c.Config.Serve.Engine.Name
}

// folds chooses what to leave out together.
func (p *problem) folds(runs []int) (what string, fold func(run int) string) {
	groups := map[string]bool{}
	for _, i := range runs {
		groups[p.group(i)] = true
	}
	if len(groups) >= leastGroups {
		return "(model, GPU, engine) group", p.group
	}
	return "run", func(run int) string { return strconv.Itoa(run % maxRunFolds) }
}

// leaveOut simulates some runs, each under a fit to the runs that share none of its folds.
func (f *Fit) leaveOut(ctx context.Context, runs []int, folds ...func(run int) string) ([]validate.Outcome, error) {
	names := make([]string, len(f.cases))
	for i := range names {
		for _, fold := range folds {
			names[i] += fold(i) + "\n"
		}
	}
	var firsts []int // a run for each fit
	fitOf := map[string]int{}
	for _, i := range runs {
		if _, seen := fitOf[names[i]]; !seen {
			fitOf[names[i]], firsts = len(firsts), append(firsts, i)
		}
	}
	fits := make([]*calibration.Calibration, len(firsts))
	err := trials.Each(ctx, len(fits), func(ctx context.Context, n int) error {
		leftOut := make([]bool, len(f.cases))
		for run := range leftOut {
			leftOut[run] = slices.ContainsFunc(folds, func(fold func(int) string) bool { return fold(run) == fold(firsts[n]) })
		}
		solution, err := f.solveWithout(ctx, func(run int) bool { return leftOut[run] })
		if err == nil {
			fits[n] = f.base.With(f.calibrationAt(solution))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	predictions, err := f.predict(ctx, runs, func(run int) *calibration.Calibration { return fits[fitOf[names[run]]] })
	return validate.Outcomes(f.cases, predictions), err
}

// solveWithout fits the other runs, starting from the priors since the whole fit
// has seen those left out. Among few runs, leaving some out can move the
// solution beyond the reach of the slopes, so the rest are simulated there.
func (f *Fit) solveWithout(ctx context.Context, leftOut func(run int) bool) ([]float64, error) {
	fold := *f.problem
	fold.progress = nil
	solution := fold.solve(make([]float64, f.size()), func(run int) bool { return !leftOut(run) })
	if len(f.usable) > fewRuns {
		return solution, ctx.Err()
	}
	rest := slices.DeleteFunc(slices.Clone(f.usable), leftOut)
	trial := Fit{problem: &fold, solution: solution}
	for round := range refinements {
		if err := trial.improve(ctx, rest, round, false); err != nil {
			return nil, err
		}
	}
	return trial.solution, nil
}

// crossValidate predicts each run without its model, and without its GPU generation as well.
func (f *Fit) crossValidate(ctx context.Context) (err error) {
	model := func(run int) string { return f.cases[run].Family }
	generation := func(run int) string { return f.cases[run].Config.Serve.GPU.Generation }
	f.ModelsHeldOut, err = f.leaveOut(ctx, f.usable, model)
	if err != nil {
		return err
	}
	f.GPUsHeldOut, err = f.leaveOut(ctx, f.usable, model, generation)
	return err
}

// addEvidence records the held-out errors in the calibration, and tests its ranges if there are the runs for that.
func (f *Fit) addEvidence() {
	h := heldOut{f.Fitted, f.HeldOut, f.ModelsHeldOut, f.GPUsHeldOut}
	ranges := h.ranges()
	f.Calibration.Evidence, f.Calibration.Extrapolations = ranges.Evidence, ranges.Extrapolations
	f.Calibration.Margins, f.Calibration.UnvalidatedMargins = h.margins()
	if f.ModelsHeldOut != nil {
		f.Coverage = h.coverage()
	}
}
