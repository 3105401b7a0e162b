package validate

import (
	"fmt"
	"math"

	"moesim/input"
)

// How many times larger or smaller than its prediction a figure must be before
// a slip of units is likelier than a slow cluster. Cold starts and queues make
// real TTFTs far longer than predicted, and never far shorter.
const (
	slipFactor      = 20
	slowStartFactor = 300
)

// CheckUnits returns a problem if a measured figure is so far from its
// prediction that it must be in another unit.
func CheckUnits(outcomes []Outcome) error {
	for _, figure := range Headline() {
		most := float64(slipFactor)
		if figure == TTFT || figure == TTFTP99 {
			most = slowStartFactor
		}
		slipped := filter(Counted(outcomes), func(o Outcome) bool {
			ratio, ok := o.Ratio(figure)
			return ok && (ratio > slipFactor || 1/ratio > most)
		})
		if len(slipped) > 0 {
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
