package calibration

import (
	"cmp"
	"slices"
)

// Basis says which measured runs a case's ranges come from.
type Basis string

// The bases, from the narrowest ranges to the widest.
const (
	SameModel  Basis = "same-model"  // runs of its model cover the case
	OtherModel Basis = "other-model" // runs of other models do
	Uncovered  Basis = "uncovered"   // no runs do
)

// A Judgement is what measured runs say about one case.
type Judgement struct {
	Basis Basis
	// Nearest is nil if there is no evidence at all. Lacks is empty if it covers the case.
	Nearest *Evidence
	Lacks   []string
	Ranges  Ranges
}

// Judge finds the measured runs most like a case, and how far off its figures may be.
func (c *Calibration) Judge(of *Case) Judgement {
	j := Judgement{Basis: Uncovered, Ranges: Ranges{}}
	j.Nearest, j.Lacks = c.nearest(of)
	var like Ranges // of the nearest runs, if they had the same server and attention
	switch e := j.Nearest; {
	case e == nil:
		j.Lacks = append([]string{"any measured run"}, of.Features...)
	case len(j.Lacks) == 0 && slices.Contains(e.Architectures, of.Architecture):
		j.Basis, like = SameModel, e.Ranges
	case len(j.Lacks) == 0:
		j.Basis, like = OtherModel, e.Ranges
	case e.Engine == of.Engine && e.GPU == of.GPU && e.Attention == of.Attention && e.Disaggregated == of.Disaggregated && !e.Load.farBelow(of.Load):
		// Runs at far higher loads err for reasons of their own, such as bursts.
		like = e.Ranges
	}
	for _, f := range Figures() {
		sources := []Ranges{like}
		if _, measured := like[f]; j.Basis == SameModel && !measured {
			sources = append(sources, c.extrapolation(false, of.Disaggregated, ""))
		} else if j.Basis != SameModel {
			sources = append(sources, c.extrapolation(false, of.Disaggregated, of.Attention),
				c.extrapolation(j.Basis == Uncovered, of.Disaggregated, ""), c.extrapolation(false, of.Disaggregated, ""))
		}
		if r, ok := c.combine(f, sources, j.Basis == Uncovered); ok {
			j.Ranges[f] = r
		}
	}
	return j
}

// combine returns the least range that holds a figure's in all the sources, with
// the bias of the first. A source that did not measure the figure lends the range
// of its mean latency, and if none did, aggregated runs stand in as well.
func (c *Calibration) combine(f Figure, sources []Ranges, newGPU bool) (all Range, found bool) {
	if !slices.ContainsFunc(sources, func(s Ranges) bool { return s[f] != Range{} }) {
		sources = append(sources, c.extrapolation(newGPU, false, ""))
	}
	for _, source := range sources {
		r, ok := source.orMean(f)
		if ok && found {
			all = all.Widen(r)
			all.Bias = cmp.Or(all.Bias, r.Bias)
		} else if ok {
			all, found = r, true
		}
	}
	all.Bias = cmp.Or(all.Bias, 1)
	return all, found
}

// orMean returns a figure's range, or else the one that its mean latency implies.
// The bias is 0 if that says nothing of it.
func (r Ranges) orMean(f Figure) (Range, bool) {
	if own, ok := r[f]; ok {
		return own, true
	}
	mean, ok := r[f.Mean()]
	if ok && f == Throughput { // in a closed loop, throughput goes as 1/TPOT
		return Range{1 / mean.High, 1 / mean.Low, 1 / mean.Bias}, true
	}
	if f.Mean() == MeanTTFT { // its median and its tail often err in opposite ways
		mean.Bias = 0
	}
	return mean, ok
}

func (c *Calibration) extrapolation(newGPU, disaggregated bool, attention string) Ranges {
	for _, e := range c.Extrapolations {
		if e.NewGPU == newGPU && e.Disaggregated == disaggregated && e.Attention == attention {
			return e.Ranges
		}
	}
	return nil
}
