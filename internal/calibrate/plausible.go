package calibrate

import (
	"math"

	"moesim/input"
	"moesim/internal/validate"
)

// farthestFit is the factor by which a fit may miss a figure of its own typical
// run. Beyond it, the figures contradict each other or the set-up.
var farthestFit = []struct {
	figure string
	factor float64
}{{validate.TPOT, 1.6}, {validate.Throughput, 1.6}, {validate.TTFT, 3}}

const checkTheRuns = "check each run's layout, lengths and units, and that throughput is for one GPU; " +
	"moesim validate shows the errors"

// checkFit refuses terms that do not explain the runs that they were fitted to.
func (f *Fit) checkFit() error {
	if err := f.checkSimulated(f.Fitted); err != nil {
		return err
	}
	errors := validate.Score("", validate.Counted(f.Fitted)).Errors
	for _, limit := range farthestFit {
		ratio := 1 + errors[limit.figure].Bias/100
		if factor := math.Max(ratio, 1/ratio); factor > limit.factor {
			return input.Problemf("", "no terms explain these runs: the best fit still misses %s by %.1f times",
				limit.figure, factor).Try(checkTheRuns)
		}
	}
	return nil
}

// checkSimulated refuses terms so extreme that most runs can no longer be simulated.
func (f *Fit) checkSimulated(outcomes []validate.Outcome) error {
	var failures []error
	for _, i := range f.usable {
		if err := outcomes[i].Predicted.Err; err != nil {
			failures = append(failures, err)
		}
	}
	if 2*len(failures) < len(f.usable) {
		return nil
	}
	return input.Problemf("", "no terms explain these runs: under those fitted, %d of %d cannot be simulated (%v)",
		len(failures), len(f.usable), failures[0]).Try(checkTheRuns)
}
