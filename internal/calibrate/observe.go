package calibrate

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"moesim/internal/validate"
)

// A target is a figure that the fit matches, and what an error of 100% costs against
// the priors: in one run's figure, and in the ratio of attention DP's to TP's.
type target struct {
	figure                string
	standIn               string // moves with the terms as figure does, and serves where only it was measured
	weight, contestWeight float64
}

var targets = []target{
	{figure: validate.TPOT, standIn: validate.TPOTMedian, weight: 5, contestWeight: 15},
	{figure: validate.TTFT, weight: 5},
	{figure: validate.Throughput, standIn: validate.TotalThroughput, weight: 1.5, contestWeight: 15},
	{figure: validate.TPOTP99, weight: 1.5},
	{figure: validate.TTFTP99, weight: 1.5},
}

// measuredIn returns the figure that a run has for the target, or "" if it has none.
func (t target) measuredIn(c *validate.Case) string {
	for _, figure := range []string{t.figure, t.standIn} {
		if c.Measured[figure] > 0 {
			return figure
		}
	}
	return ""
}

const (
	// speculativeWeight discounts runs whose acceptance of drafts is unknown.
	speculativeWeight = 0.7
	// denseWeight discounts dense runs, which use few of the terms as MoE runs do.
	denseWeight = 0.4
	// ownClusterWeight reflects that repeats on one cluster agree far better than clusters do.
	ownClusterWeight = 10
)

// An observation is one measured figure of one run, or its ratio to a rival's. To
// first order, the logarithm of predicted over measured is miss + slopes . offsets.
type observation struct {
	run, rival int // the same, unless it is a ratio
	profile    int
	miss       float64
	slopes     []float64
	weight     float64
}

// observe records how far the predictions at a solution are from the measurements.
func (p *problem) observe(runs []int, predictions []validate.Prediction, at []float64) {
	// Runs of one group share their errors, so among many groups n of them count
	// as the square root of n. A few groups are a cluster whose errors are the point.
	sizes := map[string]float64{}
	for _, i := range runs {
		sizes[p.group(i)]++
	}
	p.observations = nil
	var outcomes []validate.Outcome
	own := map[observed]observation{}
	for _, i := range runs {
		outcome := validate.Outcome{Case: &p.cases[i], Predicted: predictions[i]}
		outcomes = append(outcomes, outcome)
		profile, weight := profileOf(&outcome.Config), 1/math.Sqrt(sizes[p.group(i)])
		if kind := outcome.Config.Kind(); len(sizes) < leastGroups {
			weight = ownClusterWeight
		} else if kind.Speculative {
			weight *= speculativeWeight
		} else if !kind.MoE {
			weight *= denseWeight
		}
		offsets := p.offsets(at, profile)
		for k, t := range targets {
			if ratio, ok := outcome.Ratio(t.measuredIn(outcome.Case)); ok {
				slopes := p.sensitivity[i][k]
				o := observation{i, i, slices.Index(p.profiles, profile), math.Log(ratio) - floats.Dot(slopes, offsets), slopes, weight * t.weight}
				p.observations, own[observed{outcome.Case, t.figure}] = append(p.observations, o), o
			}
		}
	}
	p.observeContests(validate.ContestPairs(outcomes), own)
}

// observed names one figure of one run.
type observed struct {
	run    *validate.Case
	figure string
}

// observeContests adds the ratios of attention DP to TP. The two runs of a pair share
// most of their error, so what is left shows the costs that only one of them has.
func (p *problem) observeContests(pairs []validate.Pair, own map[observed]observation) {
	for _, t := range targets {
		var ratios []observation
		sizes := map[string]float64{}
		for _, pair := range pairs {
			dp, hasDP := own[observed{pair[0].Case, t.figure}]
			tp, hasTP := own[observed{pair[1].Case, t.figure}]
			if hasDP && hasTP && t.contestWeight > 0 {
				slopes := floats.SubTo(make([]float64, len(p.terms)), dp.slopes, tp.slopes)
				ratios = append(ratios, observation{dp.run, tp.run, dp.profile, dp.miss - tp.miss, slopes, t.contestWeight})
				sizes[p.group(dp.run)]++
			}
		}
		for _, o := range ratios {
			o.weight /= math.Sqrt(sizes[p.group(o.run)])
			p.observations = append(p.observations, o)
		}
	}
}
