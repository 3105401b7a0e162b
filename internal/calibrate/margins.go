package calibrate

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"moesim/internal/calibration"
	"moesim/internal/validate"
)

// leastPairs is the fewest pairs of runs that give a margin.
const leastPairs = 20

// margins returns the leads that a winner needs if both cases are validated, and if not.
//
// Nothing measures an unvalidated case. What stands in for it is runs under a fit that saw
// neither their model nor their GPUs and, among layouts, only the pairs of unlike kinds.
func (h heldOut) margins() (validated, unvalidated calibration.Margins) {
	seen, unseen := validate.Counted(h.group), validate.Counted(h.modelAndGPUs)
	unlike := differing(validate.LayoutPairs(unseen), func(c *calibration.Case) calibration.Kind { return c.Kind })
	return marginsOf(validate.LayoutPairs(seen), validate.HardwarePairs(seen)), marginsOf(unlike, validate.HardwarePairs(unseen))
}

func differing[K comparable](pairs []validate.Pair, in func(*calibration.Case) K) []validate.Pair {
	return slices.DeleteFunc(slices.Clone(pairs), func(p validate.Pair) bool {
		return in(p[0].Predicted.Case) == in(p[1].Predicted.Case)
	})
}

func marginsOf(layouts, hardware []validate.Pair) calibration.Margins {
	dp := validate.Contested(layouts)
	margins := calibration.Margins{}
	for _, figure := range calibration.Figures() {
		// Only the simpler deployments have more than their means, so those set a floor.
		of := func(pairs []validate.Pair) float64 {
			return max(marginOf(pairs, figure), marginOf(pairs, figure.Mean()))
		}
		m := calibration.Margin{Layouts: of(layouts), AttentionDP: of(dp), Hardware: of(hardware)}
		if m != (calibration.Margin{}) {
			margins[figure] = m
		}
	}
	return margins
}

func marginOf(pairs []validate.Pair, figure calibration.Figure) float64 {
	var errors []float64
	byLoad, most := map[string]int{}, 0
	for _, p := range pairs {
		if miss, ok := p.RatioError(string(figure)); ok {
			errors = append(errors, miss)
			load := p.Work()
			byLoad[load]++
			most = max(most, byLoad[load])
		}
	}
	// The pairs of one load share their errors, so it must not have enough of them to set the margin alone.
	if len(errors) < leastPairs || float64(most) > (1-calibration.Coverage)*float64(len(errors)) {
		return 0
	}
	slices.Sort(errors)
	return rounded(math.Expm1(stat.Quantile(calibration.Coverage, stat.Empirical, errors, nil)))
}
