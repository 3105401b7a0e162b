package calibrate

import (
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"moesim/internal/calibration"
	"moesim/internal/validate"
)

const (
	// leastEvidence is the fewest runs whose error is quoted beside results.
	leastEvidence = 4
	// manyRuns is the fewest whose deciles are taken as they stand.
	manyRuns = 20
	// A bias is known if this share of the runs err one way, and their median by leastBias.
	oneSided  = 0.7
	leastBias = 0.05
	// tail is the share of runs on each side of a range.
	tail = (1 - calibration.Coverage) / 2
)

// heldOut is the same runs, in the same order, under several fits. The last two may be nil.
type heldOut struct {
	fitted       []validate.Outcome
	group        []validate.Outcome // each run's group left out
	model        []validate.Outcome // its model
	modelAndGPUs []validate.Outcome // its model, and all runs on its GPU generation
}

// only returns the runs that keep accepts, by their index.
func (h heldOut) only(keep func(run int) bool) heldOut {
	some := func(all []validate.Outcome) (kept []validate.Outcome) {
		for i, o := range all {
			if keep(i) {
				kept = append(kept, o)
			}
		}
		return kept
	}
	return heldOut{some(h.fitted), some(h.group), some(h.model), some(h.modelAndGPUs)}
}

// ranges returns a calibration with only the evidence and the extrapolations.
func (h heldOut) ranges() *calibration.Calibration {
	return &calibration.Calibration{
		Evidence:       h.evidence(),
		Extrapolations: slices.Concat(extrapolations(h.model, false), extrapolations(h.modelAndGPUs, true), h.biases()),
	}
}

// partition groups the outcomes that count, and returns the keys in the order in which they first appear.
func partition[K comparable](all []validate.Outcome, key func(*calibration.Case) K) ([]K, map[K][]validate.Outcome) {
	var keys []K
	groups := map[K][]validate.Outcome{}
	for _, o := range validate.Counted(all) {
		k := key(o.Predicted.Case)
		if groups[k] == nil {
			keys = append(keys, k)
		}
		groups[k] = append(groups[k], o)
	}
	return keys, groups
}

// evidence records what the runs of each kind cover, and their held-out error.
// Users get the whole fit's predictions, so a range holds its errors too, and a
// bias that fitting to the runs removed is not reported.
func (h heldOut) evidence() (all []calibration.Evidence) {
	kindOf := func(c *calibration.Case) calibration.Kind { return c.Kind }
	kinds, left := partition(h.group, kindOf)
	_, fitted := partition(h.fitted, kindOf)
	for _, kind := range kinds {
		errors := validate.Score("", left[kind]).Errors
		tpot, ttft := errors[validate.TPOT], errors[validate.TTFT]
		if min(tpot.Runs, ttft.Runs) < leastEvidence {
			continue
		}
		e := calibration.Evidence{
			Kind: kind, TPOTError: rounded(tpot.Median / 100), TTFTError: rounded(ttft.Median / 100), Ranges: rangesOf(left[kind]),
		}
		for _, o := range left[kind] {
			e.Include(o.Predicted.Case)
		}
		for figure, seen := range rangesOf(fitted[kind]) {
			if unseen, ok := e.Ranges[figure]; ok {
				e.Ranges[figure] = seen.Widen(unseen)
			}
		}
		all = append(all, e)
	}
	return all
}

// extrapolations records the errors of aggregated and of disaggregated runs. The
// runs of one model share much of their error, so the next model's may lie where
// any measured model's did, however few its runs: a range is widened to the deciles
// with a model's n runs counting as the square root of n.
func extrapolations(outcomes []validate.Outcome, newGPU bool) (all []calibration.Extrapolation) {
	classes, runs := partition(outcomes, func(c *calibration.Case) bool { return c.Disaggregated })
	for _, class := range classes {
		if len(runs[class]) < manyRuns {
			continue
		}
		ranges := rangesOf(runs[class])
		for figure, r := range ranges {
			ranges[figure] = decilesByModel(runs[class], figure).Widen(r)
		}
		all = append(all, calibration.Extrapolation{
			NewGPU: newGPU, Disaggregated: class, Runs: len(runs[class]), Ranges: ranges,
		})
	}
	return all
}

func decilesByModel(outcomes []validate.Outcome, figure calibration.Figure) calibration.Range {
	var logs, weights []float64
	models, runs := partition(outcomes, func(c *calibration.Case) string { return c.Architecture })
	for _, model := range models {
		own := logRatios(runs[model], figure)
		logs, weights = append(logs, own...), append(weights, slices.Repeat([]float64{1 / math.Sqrt(float64(len(own)))}, len(own))...)
	}
	stat.SortWeighted(logs, weights)
	quantile := func(p float64) float64 { return stat.Quantile(p, stat.Empirical, logs, weights) }
	return calibration.Range{Low: ratioOf(quantile(tail)), High: ratioOf(quantile(1 - tail)), Bias: biasOf(quantile)}
}

// biases records the mean latencies in which a kind of attention errs one way, both in the
// whole fit and with its model left out. The rest of those runs' spread is their engines' and GPUs'.
func (h heldOut) biases() (all []calibration.Extrapolation) {
	type class struct {
		disaggregated bool
		attention     string
	}
	classOf := func(c *calibration.Case) class { return class{c.Disaggregated, c.Attention} }
	classes, left := partition(h.model, classOf)
	_, fitted := partition(h.fitted, classOf)
	for _, c := range classes {
		ranges, seen := rangesOf(left[c]), rangesOf(fitted[c])
		maps.DeleteFunc(ranges, func(f calibration.Figure, r calibration.Range) bool {
			return f != f.Mean() || (r.Bias-1)*(seen[f].Bias-1) <= 0
		})
		if len(left[c]) >= manyRuns && len(ranges) > 0 {
			all = append(all, calibration.Extrapolation{
				Disaggregated: c.disaggregated, Attention: c.attention, Runs: len(left[c]), Ranges: ranges,
			})
		}
	}
	return all
}

// logRatios returns the logarithms of measured over predicted.
func logRatios(outcomes []validate.Outcome, figure calibration.Figure) (logs []float64) {
	for _, o := range outcomes {
		if ratio, ok := o.Ratio(string(figure)); ok {
			logs = append(logs, -math.Log(ratio))
		}
	}
	return logs
}

func rangesOf(outcomes []validate.Outcome) calibration.Ranges {
	ranges := calibration.Ranges{}
	for _, figure := range calibration.Figures() {
		if logs := logRatios(outcomes, figure); len(logs) >= leastEvidence {
			ranges[figure] = rangeOf(logs)
		}
	}
	return ranges
}

// rangeOf takes [logRatios]. A new run falls
// below the kth least of n with chance k/(n+1), which gives the ranks. A few
// runs have no such ranks, and get Student's prediction interval.
func rangeOf(logs []float64) calibration.Range {
	slices.Sort(logs)
	n := float64(len(logs))
	var low, high float64
	if len(logs) >= manyRuns {
		k := int(tail*(n+1) + 1e-9)
		low, high = logs[k-1], logs[len(logs)-k]
	} else {
		mean, deviation := stat.MeanStdDev(logs, nil)
		half := distuv.StudentsT{Sigma: 1, Nu: n - 1}.Quantile(1-tail) * deviation * math.Sqrt(1+1/n)
		low, high = mean-half, mean+half
	}
	quantile := func(p float64) float64 { return stat.Quantile(p, stat.Empirical, logs, nil) }
	return calibration.Range{Low: ratioOf(low), High: ratioOf(high), Bias: biasOf(quantile)}
}

func biasOf(logQuantile func(p float64) float64) float64 {
	if median := logQuantile(0.5); math.Abs(median) > leastBias && logQuantile(1-oneSided)*logQuantile(oneSided) > 0 {
		return ratioOf(median)
	}
	return 1
}

// ratioOf keeps to what a calibration file can hold.
func ratioOf(log float64) float64 { return min(max(rounded(math.Exp(log)), 0.001), 1000) }

func rounded(x float64) float64 { return math.Round(1000*x) / 1000 }
