package sim

import (
	"context"
	"math"
)

// Headline is a run's main figures, for setting two runs side by side.
type Headline struct {
	TTFTP50          *float64 `json:"ttft_p50_ms"`
	TTFTP99          *float64 `json:"ttft_p99_ms"`
	TPOTP50          *float64 `json:"tpot_p50_ms"`
	TPOTP99          *float64 `json:"tpot_p99_ms"`
	OutputTokensPerS *float64 `json:"output_tokens_per_s"`
}

// Headline returns the result's main figures.
func (r *Result) Headline() Headline {
	return Headline{r.TTFT.P50, r.TTFT.P99, r.TPOT.P50, r.TPOT.P99, r.OutputTokensPerS}
}

// An Effect is what one thing does to a run: the run's figures with it, those
// of the same requests without it, and the first over the second.
type Effect struct {
	With    Headline `json:"with"`
	Without Headline `json:"without"`
	Ratio   Headline `json:"ratio"`
}

// Gain sums up how much better a run is without the thing: the geometric mean of
// how many times higher its throughput is, and how many times lower its p99 TPOT and TTFT.
func (e *Effect) Gain() float64 {
	gain := 1.0
	for _, r := range []*float64{e.Ratio.TPOTP99, e.Ratio.TTFTP99} {
		if r != nil && *r > 0 {
			gain *= *r
		}
	}
	if r := e.Ratio.OutputTokensPerS; r != nil && *r > 0 {
		gain /= *r
	}
	return math.Cbrt(gain)
}

// CostOfSkew repeats a run's requests with every expert equally popular. At
// small batches skew can help, since fewer experts' weights are read.
func CostOfSkew(ctx context.Context, c Config, r *Result) (*Effect, error) {
	balanced, _ := c.Repeating(r).Without(Skew)
	return effect(ctx, balanced, r)
}

// GainOfDropping repeats a run's requests without its capacity factor.
func GainOfDropping(ctx context.Context, c Config, r *Result) (*Effect, error) {
	c = c.Repeating(r)
	c.changeSides(func(s *Side) { s.Balance.CapacityFactor = 0 })
	return effect(ctx, c, r)
}

func effect(ctx context.Context, c Config, with *Result) (*Effect, error) {
	without, err := Run(ctx, c)
	if err != nil {
		return nil, err
	}
	return NewEffect(with, without), nil
}

// NewEffect sets two runs of the same requests side by side.
func NewEffect(with, without *Result) *Effect {
	over := func(a, b *float64) *float64 {
		if a == nil || b == nil {
			return nil
		}
		return ratio(*a, *b)
	}
	a, b := with.Headline(), without.Headline()
	return &Effect{a, b, Headline{
		over(a.TTFTP50, b.TTFTP50), over(a.TTFTP99, b.TTFTP99), over(a.TPOTP50, b.TPOTP50), over(a.TPOTP99, b.TPOTP99),
		over(a.OutputTokensPerS, b.OutputTokensPerS),
	}}
}
