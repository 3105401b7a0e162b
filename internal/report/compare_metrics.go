package report

import (
	"slices"
	"strings"

	"moesim/sim"
	"moesim/study/compare"
)

// metricLabels name the metrics that are not latencies, with their units.
var metricLabels = map[compare.Metric]string{
	compare.Throughput:              "Output tokens/s per GPU",
	compare.InputThroughput:         "Input tokens/s per GPU",
	compare.TotalThroughput:         "All tokens/s per GPU",
	compare.HitRate:                 "Cache hit rate (%)",
	compare.IdealHitRate:            "Ideal hit rate (%)",
	compare.Interactivity:           "Interactivity (tokens/s)",
	"output_tokens_per_s":           "Output tokens/s",
	"requests_per_s":                "Requests/s served",
	"goodput_per_s":                 "Goodput (requests/s)",
	"gpu_hours":                     "GPU-hours",
	"usd_per_million_output_tokens": "US dollars per million output tokens",
	"kwh_per_million_output_tokens": "kWh per million output tokens",
	"preemptions":                   "Preemptions",
	"peak_kv_use":                   "Peak KV use (%)",
	"idle_fraction":                 "Ranks idle (%)",
}

// metricLabel returns a metric's label for an axis, such as "p99 TTFT (ms)".
func metricLabel(m compare.Metric) string {
	if label, ok := metricLabels[m]; ok {
		return label
	}
	latency, statistic, _ := strings.Cut(strings.TrimSuffix(string(m), "_ms"), "_")
	return strings.NewReplacer("mean", "Mean", "max", "Max", "p999", "p99.9").Replace(statistic) + " " + strings.ToUpper(latency) + " (ms)"
}

// metricName returns a metric's name at the start of a sentence.
func metricName(m compare.Metric) string {
	if m == compare.Throughput {
		return "Throughput"
	}
	name, _, _ := strings.Cut(metricLabel(m), " (")
	return name
}

var headlineMetrics = []compare.Metric{compare.Throughput, compare.MeanTPOT, compare.MeanTTFT}

// HeadlineMetrics returns the metrics on which a comparison gives its verdict in words.
func (c *Compare) HeadlineMetrics() []compare.Metric { return c.applicable(headlineMetrics) }

// applicable returns those of some metrics that mean anything in the comparison's phase.
func (c *Compare) applicable(metrics []compare.Metric) []compare.Metric {
	phase := c.phase()
	return slices.DeleteFunc(slices.Clone(metrics), func(m compare.Metric) bool { return !applies(metricLabel(m), phase) })
}

// shown returns the metric whose figures stand for another's. Prefill alone gives one output token a request.
func (c *Compare) shown(m compare.Metric) compare.Metric {
	if m == compare.Throughput && c.phase() == sim.PrefillOnly {
		return compare.InputThroughput
	}
	return m
}

// phase returns the one that all points simulate, or both.
func (c *Compare) phase() sim.Phase {
	phase := c.Base.Config.Measure.Phase
	if slices.ContainsFunc(c.Points, func(p *compare.Point) bool { return p.Result != nil && p.Result.Phase() != phase }) {
		return sim.BothPhases
	}
	return phase
}

// plotted returns the metrics of a sweep's panels.
func (c *Compare) plotted() []compare.Metric {
	if len(c.Asked) > 0 {
		return c.Asked
	}
	return c.applicable([]compare.Metric{c.shown(compare.Throughput), compare.P99ITL, compare.MeanTPOT, compare.P99TPOT, compare.MeanTTFT, compare.P99TTFT})
}
