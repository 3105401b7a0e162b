package sim

import (
	"cmp"

	"moesim/internal/calibration"
)

// Trust says how far a result can be relied on, from the measured runs most like it.
type Trust struct {
	// Validated is true only if measured runs cover the case: its engine, GPU,
	// attention, layout, lengths, load, arrivals, cache hits and features.
	Validated bool `json:"validated"`
	Runs      int  `json:"runs"`
	// Median absolute errors, as fractions, of those runs while left out of the fit.
	TPOTError *float64 `json:"tpot_error"`
	TTFTError *float64 `json:"ttft_error"`
	// Unvalidated names what the nearest measured runs lack.
	Unvalidated []string `json:"unvalidated"`

	// Ranges lacks a figure that the result does.
	Ranges map[calibration.Figure]Range `json:"ranges"`
	Basis  calibration.Basis            `json:"basis"`

	// Summary is Likeness, and then the ranges and biases in words.
	Summary  string           `json:"summary"`
	Likeness string           `json:"-"`
	Case     calibration.Case `json:"-"`

	calibration *calibration.Calibration // nil for the shipped one
}

// A Range is where the real figure lay in 80% of comparable runs that were left out of the fit.
type Range struct {
	Low  float64 `json:"low"`
	High float64 `json:"high"`
	// The same, over the prediction.
	LowRatio  float64 `json:"low_ratio"`
	HighRatio float64 `json:"high_ratio"`
	// Bias is the way in which the prediction is known to err, and BiasRatio
	// the typical real figure over it. With no known bias, that is 1.
	Bias      Bias    `json:"bias"`
	BiasRatio float64 `json:"bias_ratio"`
}

// Bias is the direction of a prediction's usual error.
type Bias string

// The directions.
const (
	NoBias  Bias = "none"
	TooLow  Bias = "too-low"
	TooHigh Bias = "too-high"
)

// Margin returns the lead in a figure, as a fraction, that this result or a
// rival needs before the model can order the two.
func (t *Trust) Margin(figure calibration.Figure, rival *Trust) float64 {
	under := func(c *calibration.Calibration) float64 {
		return cmp.Or(c, calibration.Shipped()).Margin(figure, &t.Case.Kind, &rival.Case.Kind, t.Validated && rival.Validated)
	}
	return max(under(t.calibration), under(rival.calibration))
}

// Unvalidated foresees [Trust.Unvalidated] without a run, for a load that keeps so many requests in flight.
func (c Config) Unvalidated(inFlight, prefixHitRate float64) ([]string, error) {
	d, err := deploy(&c)
	if err != nil {
		return nil, err
	}
	of := d.trustCase(inFlight, prefixHitRate)
	return d.calibration().Judge(&of).Lacks, nil
}

func (d *deployment) trust(r *Result) Trust {
	t := Trust{Case: d.trustCase(d.inFlight(r), *cmp.Or(r.PrefixHitRate, new(0.0))), Ranges: map[calibration.Figure]Range{}, calibration: d.Calibration}
	j := d.calibration().Judge(&t.Case)
	t.Basis, t.Unvalidated = j.Basis, append([]string{}, j.Lacks...)
	if j.Basis != calibration.Uncovered {
		e := j.Nearest
		t.Validated, t.Runs, t.TPOTError, t.TTFTError = true, e.Runs, new(e.TPOTError), new(e.TTFTError)
	}
	for figure, predicted := range r.headline() {
		if ratios, ok := j.Ranges[figure]; ok && predicted != nil {
			t.Ranges[figure] = newRange(*predicted, ratios)
		}
	}
	t.Likeness = likenessInWords(&j)
	if !t.Validated {
		t.Likeness += d.announcedInWords()
	}
	t.Summary = t.Likeness + t.rangesInWords() + t.biasesInWords()
	return t
}

func (r *Result) headline() map[calibration.Figure]*float64 {
	figures := map[calibration.Figure]*float64{
		calibration.Throughput: r.OutputTokensPerSPerGPU,
		calibration.MeanTPOT:   r.TPOT.Mean, calibration.MedianTPOT: r.TPOT.P50, calibration.P99TPOT: r.TPOT.P99,
	}
	if r.Phase() != DecodeOnly {
		figures[calibration.MeanTTFT], figures[calibration.MedianTTFT], figures[calibration.P99TTFT] = r.TTFT.Mean, r.TTFT.P50, r.TTFT.P99
	}
	return figures
}

func newRange(predicted float64, ratios calibration.Range) Range {
	r := Range{
		Low: predicted * ratios.Low, High: predicted * ratios.High,
		LowRatio: ratios.Low, HighRatio: ratios.High, Bias: NoBias, BiasRatio: ratios.Bias,
	}
	if ratios.Bias > 1 {
		r.Bias = TooLow
	} else if ratios.Bias < 1 {
		r.Bias = TooHigh
	}
	return r
}
