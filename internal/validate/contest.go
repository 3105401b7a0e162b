package validate

import (
	"math"

	"gonum.org/v1/gonum/stat"
)

// levelWithin is the measured difference below which neither of TP and DP is the winner.
const levelWithin = 0.05

// A Contest says how well one figure of attention DP is predicted, as a ratio to that of TP.
type Contest struct {
	Pairs int     `json:"pairs"`
	MAPE  float64 `json:"mape_pct"` // the mean absolute error of the ratio
	Bias  float64 `json:"bias_pct"` // its geometric mean error; positive predicts DP's figure too high
	// Of the pairs that were measured over 5% apart, Right have the measured winner.
	Decided int `json:"decided"`
	Right   int `json:"right"`
}

// ContestPairs returns the aggregated runs of the same work on the same GPUs, as one with attention DP and one without.
func ContestPairs(outcomes []Outcome) []Pair { return Contested(LayoutPairs(outcomes)) }

// Contested returns those of some [LayoutPairs] that are [ContestPairs].
func Contested(layouts []Pair) (contests []Pair) {
	for _, p := range layouts {
		if p[0].Config.Serve.Layout.DP == 1 {
			p[0], p[1] = p[1], p[0]
		}
		dp, tp := &p[0].Config, &p[1].Config
		if dp.Serve.Layout.DP > 1 && tp.Serve.Layout.DP == 1 && dp.Prefill == nil && dp.GPUs() == tp.GPUs() {
			contests = append(contests, p)
		}
	}
	return contests
}

// Contests scores TP against DP, for throughput and for TPOT.
func Contests(outcomes []Outcome) map[string]Contest {
	all, pairs := map[string]Contest{}, ContestPairs(outcomes)
	for _, figure := range []string{Throughput, TPOT} {
		var c Contest
		var misses, sizes []float64
		for _, p := range pairs {
			dp, hasDP := p[0].Ratio(figure)
			tp, hasTP := p[1].Ratio(figure)
			if !hasDP || !hasTP {
				continue
			}
			miss, measured := math.Log(dp/tp), math.Log(p[0].Measured[figure]/p[1].Measured[figure])
			misses, sizes = append(misses, miss), append(sizes, math.Abs(math.Expm1(miss)))
			if math.Abs(measured) <= math.Log1p(levelWithin) {
				continue
			}
			c.Decided++
			if measured*(measured+miss) > 0 {
				c.Right++
			}
		}
		if misses != nil {
			c.Pairs, c.MAPE, c.Bias = len(misses), 100*stat.Mean(sizes, nil), 100*math.Expm1(stat.Mean(misses, nil))
			all[figure] = c
		}
	}
	return all
}
