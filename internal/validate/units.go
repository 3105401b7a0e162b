package validate

import (
	"fmt"
	"math"
	"slices"

	"moesim/input"
)

// slipFactor is how many times larger or smaller than its prediction a figure
// must be before a slip of units is likelier than an unusual cluster.
const slipFactor = 20

// CheckUnits returns a problem if a measured figure is so far from its
// prediction that it must be in another unit.
func CheckUnits(outcomes []Outcome) error {
	outcomes = Counted(outcomes)
	for _, figure := range Headline() {
		within := func(low, high float64) []Outcome {
			return filter(outcomes, func(o Outcome) bool {
				ratio, ok := o.Ratio(figure)
				return ok && 1/ratio >= low && 1/ratio < high
			})
		}
		small, large := within(0, 1.0/slipFactor), within(slipFactor, math.Inf(1))
		// A cold start can make any TTFT this long, so it takes most of the runs, and a wider gap.
		if figure == TTFT || figure == TTFTP99 {
			large = within(slipFactor*slipFactor, math.Inf(1))
			if 2*len(large) <= len(within(0, math.Inf(1))) {
				large = nil
			}
		}
		if slipped := slices.Concat(small, large); len(slipped) > 0 {
			return unitsProblem(figure, slipped)
		}
	}
	return nil
}

func unitsProblem(figure string, slipped []Outcome) error {
	first := slipped[0]
	ratio, _ := first.Ratio(figure)
	runs, direction := "run "+first.ID, "smaller"
	if len(slipped) > 1 {
		runs += fmt.Sprintf(" (one of %d such)", len(slipped))
	}
	if ratio < 1 {
		direction = "larger"
	}
	hint := "give latencies in milliseconds, not seconds"
	if figure == Throughput {
		hint = "give output tokens a second for one GPU"
	} else if ratio < 1 {
		hint = "give latencies in milliseconds, not microseconds"
	}
	return input.Problemf("", "%s of %s is %.4g, which is %.0f times %s than the predicted %.4g: likely a slip of units",
		figure, runs, first.Measured[figure], math.Max(ratio, 1/ratio), direction, first.Predicted.Figures[figure]).Try("%s", hint)
}
