package workload

import "moesim/units"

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

// An SLOLimit is one field of an [SLO], with its key in a scenario.
type SLOLimit struct {
	Key   string
	Value *units.Duration
}

// Limits returns every field, set or not, in order.
func (s *SLO) Limits() []SLOLimit {
	return []SLOLimit{
		{"ttft_p50", &s.TTFTP50}, {"ttft_p90", &s.TTFTP90}, {"ttft_p99", &s.TTFTP99},
		{"tpot_p50", &s.TPOTP50}, {"tpot_p90", &s.TPOTP90}, {"tpot_p99", &s.TPOTP99},
		{"itl_p99", &s.ITLP99}, {"e2e_p99", &s.E2EP99},
	}
}
