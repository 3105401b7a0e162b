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
