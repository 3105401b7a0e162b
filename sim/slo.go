package sim

import (
	"moesim/internal/metrics"
	"moesim/units"
)

// SLO holds limits on latency. Zero means no limit.
type SLO struct {
	TTFTP50 units.Duration `toml:"ttft_p50" help:"Limit on the median time to first token"`
	TTFTP90 units.Duration `toml:"ttft_p90" help:"Limit on its 90th percentile"`
	TTFTP99 units.Duration `toml:"ttft_p99" help:"Limit on its 99th percentile"`
	TPOTP50 units.Duration `toml:"tpot_p50" help:"Limit on the median time per output token"`
	TPOTP90 units.Duration `toml:"tpot_p90" help:"Limit on its 90th percentile"`
	TPOTP99 units.Duration `toml:"tpot_p99" help:"Limit on its 99th percentile"`
	ITLP99  units.Duration `toml:"itl_p99" help:"Limit on the 99th percentile of gaps between tokens"`
	E2EP99  units.Duration `toml:"e2e_p99" help:"Limit on the 99th percentile of a request's whole time"`
}

// attainment holds a result against the SLO, if there is one.
func (s *simulation) attainment(r *Result) *Attainment {
	if s.SLO == (SLO{}) {
		return nil
	}
	m := s.meter
	a := &Attainment{GoodputPerS: ratio(m.good, r.DurationS), GoodFraction: ratio(m.good, m.ended), Misses: []Miss{}}
	for _, c := range []struct {
		key   string
		limit units.Duration
		value *float64
	}{
		{"ttft_p50", s.SLO.TTFTP50, r.TTFT.P50}, {"ttft_p90", s.SLO.TTFTP90, r.TTFT.P90}, {"ttft_p99", s.SLO.TTFTP99, r.TTFT.P99},
		{"tpot_p50", s.SLO.TPOTP50, r.TPOT.P50}, {"tpot_p90", s.SLO.TPOTP90, r.TPOT.P90}, {"tpot_p99", s.SLO.TPOTP99, r.TPOT.P99},
		{"itl_p99", s.SLO.ITLP99, r.ITL.P99}, {"e2e_p99", s.SLO.E2EP99, r.E2E.P99},
	} {
		if c.limit == 0 || c.value == nil {
			continue
		}
		if margin := *c.value / metrics.Milliseconds(c.limit.Std()); margin > a.Margin {
			a.Margin, a.Binding = margin, c.key
		}
	}
	miss := func(when bool, reason Miss) {
		if when {
			a.Misses = append(a.Misses, reason)
		}
	}
	miss(r.Overloaded, MissedOverloaded)
	miss(r.Requests.Lost() > TailShare, MissedLost) // such a request has no latency, and misses every limit
	miss(a.Margin > 1, MissedLatency)
	miss(r.Window.Unsteady == TooFewRequests || m.ended == 0, MissedTooShort)
	a.Met = len(a.Misses) == 0
	return a
}
