package calibration

import (
	"fmt"
	"maps"
	"slices"

	"moesim/input"
)

// A Figure is a headline statistic of a run, named as in tables of measured runs.
type Figure string

// The figures whose errors are recorded.
const (
	Throughput Figure = "output_tokens_per_s_per_gpu"
	MeanTPOT   Figure = "tpot_mean_ms"
	MedianTPOT Figure = "tpot_median_ms"
	P99TPOT    Figure = "tpot_p99_ms"
	MeanTTFT   Figure = "ttft_mean_ms"
	MedianTTFT Figure = "ttft_median_ms"
	P99TTFT    Figure = "ttft_p99_ms"
)

// Figures returns every [Figure].
func Figures() []Figure {
	return []Figure{Throughput, MeanTPOT, MedianTPOT, P99TPOT, MeanTTFT, MedianTTFT, P99TTFT}
}

// Mean returns the mean latency that a figure moves with. Every table of runs has those.
func (f Figure) Mean() Figure {
	if f == MeanTTFT || f == MedianTTFT || f == P99TTFT {
		return MeanTTFT
	}
	return MeanTPOT
}

// Coverage is the share of runs that a [Range] or a [Margin] holds.
const Coverage = 0.8

// A Range bounds a measured figure over its prediction, for [Coverage] of the
// runs that were left out of the fit. Bias is that ratio's median if the runs
// clearly lie to one side, and otherwise 1.
type Range struct{ Low, High, Bias float64 }

const rangeFormat = "low=%g high=%g bias=%g"

// MarshalText writes a range on one line.
func (r Range) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, rangeFormat, r.Low, r.High, r.Bias), nil
}

// UnmarshalText reads what [Range.MarshalText] writes.
func (r *Range) UnmarshalText(text []byte) error {
	_, err := fmt.Sscanf(string(text), rangeFormat, &r.Low, &r.High, &r.Bias)
	if err != nil || !(r.Low > 0 && r.Low <= r.High && r.High < maxError && r.Bias > 0 && r.Bias < maxError) {
		return fmt.Errorf("%q is not a range such as %q", text, "low=0.9 high=1.2 bias=1")
	}
	return nil
}

// Widen returns the least range that also holds another. It keeps its own bias.
func (r Range) Widen(other Range) Range {
	return Range{min(r.Low, other.Low), max(r.High, other.High), r.Bias}
}

// Ranges lacks the figures that too few runs measured.
type Ranges map[Figure]Range

// A Span is the least and the greatest value among some runs.
type Span [2]float64

// farBelow reports whether a value is too far below the runs for them to speak for it.
func (s Span) farBelow(value float64) bool { return value < s[0]/roomBelow }

// Evidence is how well the measured runs of one kind were predicted while they
// were left out of the fit, and what they covered. Errors are median absolute
// fractions, which a few mislabelled runs do not move.
type Evidence struct {
	Kind
	Runs      int     `toml:"runs"`
	TPOTError float64 `toml:"tpot_error"`
	TTFTError float64 `toml:"ttft_error"`

	// Each holds the runs' values of a field of [Case].
	Architectures []string `toml:"architectures"`
	Features      []string `toml:"features,omitempty"`
	PromptTokens  Span     `toml:"prompt_tokens"`
	ContextTokens Span     `toml:"context_tokens"`
	Load          Span     `toml:"load"`
	ReplicaGPUs   Span     `toml:"replica_gpus"`
	PrefixHitRate Span     `toml:"prefix_hit_rate"`

	Ranges Ranges `toml:"ranges"`

	otherTerms bool // the runs were predicted under terms that a user's have replaced
}

// Include extends what the evidence covers to one more run of its kind.
func (e *Evidence) Include(c *Case) {
	extend := func(s *Span, value float64) {
		if e.Runs == 0 {
			*s = Span{value, value}
		}
		*s = Span{min(s[0], value), max(s[1], value)}
	}
	extend(&e.PromptTokens, c.PromptTokens)
	extend(&e.ContextTokens, c.ContextTokens)
	extend(&e.Load, c.Load)
	extend(&e.ReplicaGPUs, c.ReplicaGPUs)
	extend(&e.PrefixHitRate, c.PrefixHitRate)
	union := func(names []string, more ...string) []string {
		return slices.Compact(slices.Sorted(slices.Values(append(more, names...))))
	}
	e.Architectures, e.Features = union(e.Architectures, c.Architecture), union(e.Features, slices.Clone(c.Features)...)
	e.Runs++
}

// An Extrapolation is the error of runs that were predicted by a fit that saw
// nothing of their sort. It serves the cases that no [Evidence] covers.
type Extrapolation struct {
	// Each run's model was left out of the fit, and with NewGPU its GPU generation too.
	NewGPU        bool `toml:"new_gpu"`
	Disaggregated bool `toml:"disaggregated"`
	// Attention narrows the runs to one kind of it, if it is not empty. Such an
	// entry has only the mean latencies in which those runs showed a bias.
	Attention string `toml:"attention,omitempty"`
	Runs      int    `toml:"runs"`
	Ranges    Ranges `toml:"ranges"`
}

// maxError bounds the errors that a file may record.
const maxError = 1e6

// checkErrors refuses recorded errors that are not fractions, or not of a known figure.
func (c *Calibration) checkErrors() error {
	recorded, tables := []float64{c.RankingError}, []Ranges{}
	var figures []Figure
	for _, e := range c.Evidence {
		recorded, tables = append(recorded, e.TPOTError, e.TTFTError), append(tables, e.Ranges)
	}
	for _, e := range c.Extrapolations {
		tables = append(tables, e.Ranges)
	}
	for _, margins := range []Margins{c.Margins, c.UnvalidatedMargins} {
		for figure, m := range margins {
			recorded, figures = append(recorded, m.Layouts, m.AttentionDP, m.Hardware), append(figures, figure)
		}
	}
	for _, ranges := range tables {
		figures = slices.AppendSeq(figures, maps.Keys(ranges))
	}
	for _, figure := range slices.Sorted(slices.Values(figures)) {
		if !slices.Contains(Figures(), figure) {
			return input.Problemf("", "unknown figure %q", figure).Try("use one of %v", Figures())
		}
	}
	for _, value := range recorded {
		if !(value >= 0 && value < maxError) {
			return input.Problemf("", "the error %g is not a fraction such as 0.12", value)
		}
	}
	return nil
}
