package validate

import (
	"fmt"
	"math"

	"moesim/sim"
)

const (
	// clearGap is the difference in measured TPOT above which two layouts have a right order.
	clearGap = 0.1
	// maxRivals bounds the pairs among runs of one piece of work.
	maxRivals = 200
)

// A Pair is two runs of the same work.
type Pair [2]Outcome

// RatioError returns the size of the error in the logarithm of one's figure over the other's, if both have it.
func (p Pair) RatioError(figure string) (float64, bool) {
	a, hasA := p[0].Ratio(figure)
	b, hasB := p[1].Ratio(figure)
	return math.Abs(math.Log(a / b)), hasA && hasB
}

// Work is the same for pairs that ran the same model under the same load.
func (p Pair) Work() string { return work(p[0]) }

// LayoutPairs returns the pairs that differ only in their layout.
func LayoutPairs(outcomes []Outcome) []Pair {
	return pairs(outcomes, hardware, (*sim.Config).LayoutName)
}

// HardwarePairs returns the pairs that differ in their GPU or engine, and perhaps their layout.
func HardwarePairs(outcomes []Outcome) []Pair {
	return pairs(outcomes, func(*sim.Config) string { return "" }, hardware)
}

func hardware(c *sim.Config) string { return c.Serve.GPU.Name + " " + c.Serve.Engine.Name }

func pairs(outcomes []Outcome, same, different func(*sim.Config) string) (all []Pair) {
	for _, rivals := range groupBy(outcomes, func(o Outcome) string { return work(o) + same(&o.Config) }) {
		names := make([]string, min(len(rivals), maxRivals))
		for i := range names {
			names[i] = different(&rivals[i].Config)
			for j := range i {
				if names[i] != names[j] {
					all = append(all, Pair{rivals[i], rivals[j]})
				}
			}
		}
	}
	return all
}

// work identifies all of a run but its layout, GPU and engine.
func work(o Outcome) string {
	c := &o.Config
	return fmt.Sprint(o.Family, c.Model.Weights.Bits(), c.Serve.Engine.DraftTokens > 0, c.Prefill != nil,
		c.Workload.Input, c.Workload.Output, c.Workload.Concurrency, c.Workload.Rate, c.Workload.Requests)
}

// Ordering says how well layouts that ran the same work are told apart by TPOT.
type Ordering struct {
	Pairs int `json:"pairs"` // those that differ by over 10%
	Right int `json:"right"`
	// GapError is the median error in the ratio of two such layouts' TPOT, as a fraction.
	GapError *float64 `json:"gap_error"`
}

// Order compares the layouts of outcomes that ran the same work.
func Order(outcomes []Outcome) Ordering {
	var ordering Ordering
	var gapErrors []float64
	for _, p := range LayoutPairs(outcomes) {
		miss, ok := p.RatioError(TPOT)
		if !ok {
			continue
		}
		gapErrors = append(gapErrors, miss)
		measured := math.Log(p[0].Measured[TPOT] / p[1].Measured[TPOT])
		predicted := math.Log(p[0].Predicted.Figures[TPOT] / p[1].Predicted.Figures[TPOT])
		if math.Abs(measured) <= math.Log1p(clearGap) {
			continue
		}
		ordering.Pairs++
		if measured*predicted > 0 {
			ordering.Right++
		}
	}
	if gapErrors != nil {
		ordering.GapError = new(math.Expm1(median(gapErrors)))
	}
	return ordering
}
