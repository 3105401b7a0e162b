package sim

import (
	"context"

	"moesim/skew"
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

// CostOfSkew repeats a run's requests with every expert equally popular. At
// small batches skew can help, since fewer experts' weights are read.
func CostOfSkew(ctx context.Context, c Config, r *Result) (*Effect, error) {
	c.Skew = skew.Config{Kind: "uniform"}
	return effect(ctx, c, r, func(s *Side) {
		balanced := Balance{CapacityFactor: s.Balance.CapacityFactor, RedundantExperts: s.Balance.RedundantExperts}
		if f, err := s.Fit(&c.Model); err == nil && f.Plan.Slots > c.Model.Experts && f.Plan.CheckEvenSlots("") == nil {
			// Spare slots keep their memory, and copies must not unbalance the ranks.
			balanced.EPLB, balanced.Policy, balanced.RedundantExperts = StaticEPLB, "global", f.Plan.Slots-c.Model.Experts
		}
		s.Balance = balanced
	})
}

// GainOfDropping repeats a run's requests without its capacity factor.
func GainOfDropping(ctx context.Context, c Config, r *Result) (*Effect, error) {
	return effect(ctx, c, r, func(s *Side) { s.Balance.CapacityFactor = 0 })
}

func effect(ctx context.Context, c Config, with *Result, change func(*Side)) (*Effect, error) {
	c.OnRequest, c.TimelineSteps = nil, nil
	if change(&c.Serve); c.Prefill != nil {
		c.Prefill = new(*c.Prefill)
		change(c.Prefill)
	}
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
