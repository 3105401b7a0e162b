package calibrate

import (
	"fmt"
	"math"
	"slices"

	"moesim/internal/calibration"
	"moesim/internal/validate"
)

// sweepFolds is how many parts the sweeps are dealt into.
const sweepFolds = 10

// Coverage is how often ranges or margins held runs that they were not made from.
type Coverage struct {
	Name   string                     `json:"name"`
	Held   map[calibration.Figure]int `json:"held"`
	Trials map[calibration.Figure]int `json:"trials"`
}

func newCoverage(name string) Coverage {
	return Coverage{name, map[calibration.Figure]int{}, map[calibration.Figure]int{}}
}

func (c Coverage) count(figure calibration.Figure, held bool) {
	c.Trials[figure]++
	if held {
		c.Held[figure]++
	}
}

// eachFold calls visit with the runs outside each fold, and those in it.
func (h heldOut) eachFold(fold func(validate.Outcome) string, visit func(rest, left heldOut)) {
	names := make([]string, len(h.group))
	for i, o := range h.group {
		names[i] = fold(o)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		visit(h.only(func(i int) bool { return names[i] != name }), h.only(func(i int) bool { return names[i] == name }))
	}
}

// coverage tests each basis of a range, and the margins, on runs that were left
// out both of the fit that predicts them and of the evidence that judges them.
func (h heldOut) coverage() []Coverage {
	sweep, model := newCoverage("Ranges: a new sweep, validated"), newCoverage("Ranges: a new model")
	gpus := newCoverage("Ranges: a new GPU generation")
	h.eachFold(sweepFold(), func(rest, left heldOut) {
		sweep.judge(rest, left.group, calibration.SameModel)
	})
	layouts := newCoverage("Margins: a new model's layouts")
	h.eachFold(func(o validate.Outcome) string { return o.Family }, func(rest, left heldOut) {
		model.judge(rest, left.model, calibration.OtherModel, calibration.Uncovered)
		var c calibration.Calibration
		c.Margins, _ = rest.margins()
		for _, pair := range validate.LayoutPairs(validate.Counted(left.group)) {
			for figure := range c.Margins {
				margin := c.Margin(figure, &pair[0].Predicted.Case.Kind, &pair[1].Predicted.Case.Kind, true)
				if miss, ok := pair.RatioError(string(figure)); ok {
					layouts.count(figure, math.Expm1(miss) <= margin)
				}
			}
		}
	})
	h.eachFold(func(o validate.Outcome) string { return o.Config.Serve.GPU.Generation }, func(rest, left heldOut) {
		gpus.judge(rest, left.modelAndGPUs, calibration.Uncovered)
	})
	return []Coverage{sweep, model, gpus, layouts}
}

// sweepFold keeps together the runs of one deployment and lengths: their loads and repeats would leak.
func sweepFold() func(validate.Outcome) string {
	sweeps := map[string]int{}
	return func(o validate.Outcome) string {
		c := &o.Config
		sweep := fmt.Sprint(o.Family, c.Kind(), c.Model.Weights, c.LayoutName(), c.Workload.Input, c.Workload.Output)
		if _, seen := sweeps[sweep]; !seen {
			sweeps[sweep] = len(sweeps)
		}
		return fmt.Sprint(sweeps[sweep] % sweepFolds)
	}
}

// judge counts how often the ranges from some runs hold others, of those that get one of some bases.
func (c Coverage) judge(from heldOut, outcomes []validate.Outcome, bases ...calibration.Basis) {
	evidence := from.ranges()
	for _, o := range validate.Counted(outcomes) {
		j := evidence.Judge(o.Predicted.Case)
		for figure, r := range j.Ranges {
			if ratio, ok := o.Ratio(string(figure)); ok && slices.Contains(bases, j.Basis) {
				c.count(figure, 1/ratio >= r.Low && 1/ratio <= r.High)
			}
		}
	}
}
