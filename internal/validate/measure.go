// Package validate compares predictions with measured benchmark runs.
//
// A [Run] has two halves that never meet until the errors are worked out: a
// scenario, which is all that a prediction reads, and the measured figures.
package validate

import (
	"moesim/internal/metrics"
	"moesim/sim"
)

// Figures are a run's statistics, by the name of their column, such as "tpot_mean_ms".
type Figures map[string]float64

// The figures that summaries and fits are made of.
const (
	TPOT       = "tpot_mean_ms"
	TTFT       = "ttft_mean_ms"
	TPOTP99    = "tpot_p99_ms"
	TTFTP99    = "ttft_p99_ms"
	Throughput = "output_tokens_per_s_per_gpu"

	TPOTMedian      = "tpot_median_ms"
	TotalThroughput = "total_tokens_per_s_per_gpu"
)

// Headline returns the figures that summaries show.
func Headline() []string { return []string{TPOT, TTFT, Throughput, TPOTP99, TTFTP99} }

var (
	latencies  = []string{"ttft", "tpot", "itl", "e2e"}
	statistics = []string{"mean", "median", "p90", "p99", "std"}
)

// Column returns the name of a statistic of a latency, such as "e2e_median_ms".
func Column(latency, statistic string) string { return latency + "_" + statistic + "_ms" }

// columns returns the name of every figure that a table can hold.
func columns() []string {
	var all []string
	for _, latency := range latencies {
		for _, statistic := range statistics {
			all = append(all, Column(latency, statistic))
		}
	}
	return append(all, Throughput, TotalThroughput)
}

// figuresOf returns a result as a benchmark reports it. A server that streams
// several tokens in a chunk has longer gaps than its steps, so there are no ITL figures for it.
func figuresOf(r *sim.Result, chunked bool) Figures {
	f := Figures{}
	for i, d := range []*metrics.Distribution{&r.TTFT, &r.TPOT, &r.ITL, &r.E2E} {
		if d.Count == 0 || chunked && d == &r.ITL {
			continue
		}
		for j, value := range []float64{*d.Mean, *d.P50, *d.P90, *d.P99, d.StdDev()} {
			f[Column(latencies[i], statistics[j])] = value
		}
	}
	if r.OutputTokensPerSPerGPU != nil {
		f[Throughput] = *r.OutputTokensPerSPerGPU
		f[TotalThroughput] = float64(r.InputTokens+r.OutputTokens) / r.DurationS / float64(r.GPUs)
	}
	return f
}
