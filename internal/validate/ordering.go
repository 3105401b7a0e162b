package validate

import (
	"fmt"
	"math"
)

const (
	// clearGap is the difference in measured TPOT above which two layouts have a right order.
	clearGap = 0.1
	// maxRivals bounds the pairs among runs of one piece of work.
	maxRivals = 200
)

// Ordering says how well layouts that ran the same work are told apart by TPOT.
type Ordering struct {
	Pairs int `json:"pairs"` // those that differ by over 10%
	Right int `json:"right"`
	// GapError is the median error in the ratio of two such layouts' TPOT, as a fraction.
	GapError *float64 `json:"gap_error"`
}

// Order compares the layouts of outcomes that ran the same work.
func Order(outcomes []Outcome) Ordering {
	timed := filter(outcomes, func(o Outcome) bool {
		_, ok := o.Ratio(TPOT)
		return ok
	})
	var ordering Ordering
	var gapErrors []float64
	for _, rivals := range groupBy(timed, work) {
		for i, a := range rivals[:min(len(rivals), maxRivals)] {
			for _, b := range rivals[:i] {
				if a.Config.LayoutName() == b.Config.LayoutName() {
					continue
				}
				measured := math.Log(a.Measured[TPOT] / b.Measured[TPOT])
				predicted := math.Log(a.Predicted.Figures[TPOT] / b.Predicted.Figures[TPOT])
				gapErrors = append(gapErrors, math.Abs(predicted-measured))
				if math.Abs(measured) > math.Log1p(clearGap) {
					if ordering.Pairs++; measured*predicted > 0 {
						ordering.Right++
					}
				}
			}
		}
	}
	if gapErrors != nil {
		ordering.GapError = new(math.Expm1(median(gapErrors)))
	}
	return ordering
}

// work identifies all of a run but its layout.
func work(o Outcome) string {
	c := &o.Config
	return fmt.Sprint(o.Family, c.Model.Weights.Bits(), c.Serve.GPU.Name, c.Serve.Engine.Name, c.Serve.Engine.DraftTokens > 0, c.Prefill != nil,
		c.Workload.Input, c.Workload.Output, c.Workload.Concurrency, c.Workload.Rate)
}
