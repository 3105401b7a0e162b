package calibrate

import (
	"context"
	"math"
	"slices"
	"strconv"

	"moesim/internal/validate"
	"moesim/sim/calibration"
)

const (
	// With fewer groups than this, single runs are left out in place of groups.
	leastGroups = 4
	maxRunFolds = 20
	// leastEvidence is the fewest runs whose error is quoted beside results.
	leastEvidence = 4
	// leastPairs is the fewest pairs of layouts that give a ranking error.
	leastPairs = 20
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

// leaveOut simulates each run under a fit to the runs of all other folds.
func (f *Fit) leaveOut(ctx context.Context, fold func(run int) string) ([]validate.Outcome, error) {
	names := make([]string, len(f.cases))
	for i := range names {
		names[i] = fold(i)
	}
	fits := map[string]*calibration.Calibration{}
	for _, name := range names {
		if fits[name] != nil {
			continue
		}
		solution, err := f.solveWithout(ctx, func(run int) bool { return names[run] == name })
		if err != nil {
			return nil, err
		}
		fits[name] = f.base.With(f.calibrationAt(solution))
	}
	predictions, err := f.predict(ctx, f.all(), func(run int) *calibration.Calibration { return fits[names[run]] })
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

// LeaveOutModels predicts each model's runs from a fit to the other models'.
func (f *Fit) LeaveOutModels(ctx context.Context) ([]validate.Outcome, error) {
	return f.leaveOut(ctx, func(run int) string { return f.cases[run].Family })
}

// addEvidence records the held-out error of each kind of deployment.
func (f *Fit) addEvidence() {
	var kinds []calibration.Kind
	byKind := map[calibration.Kind][]validate.Outcome{}
	counted := validate.Counted(f.HeldOut)
	for _, o := range counted {
		kind := o.Config.Kind()
		if byKind[kind] = append(byKind[kind], o); !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	fraction := func(percent float64) float64 { return math.Round(10*percent) / 1000 }
	for _, kind := range kinds {
		errors := validate.Score("", byKind[kind]).Errors
		if tpot, ttft := errors[validate.TPOT], errors[validate.TTFT]; min(tpot.Runs, ttft.Runs) >= leastEvidence {
			f.Calibration.Evidence = append(f.Calibration.Evidence, calibration.Evidence{
				Kind: kind, Runs: tpot.Runs, TPOTError: fraction(tpot.Median), TTFTError: fraction(ttft.Median),
			})
		}
	}
	if ordering := validate.Order(counted); ordering.GapError != nil && ordering.Pairs >= leastPairs {
		f.Calibration.RankingError = fraction(100 * *ordering.GapError)
	}
}
