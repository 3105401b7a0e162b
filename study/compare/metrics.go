package compare

import (
	"errors"
	"maps"
	"slices"

	"moesim/input"
	"moesim/internal/spelling"
	"moesim/sim"
)

// Two figures that are always estimated over seeds, but have no winners.
const (
	P99ITL          Metric = "itl_p99_ms"
	InputThroughput Metric = "input_tokens_per_s_per_gpu" // of the side that reads prompts
)

// KnownMetrics returns all that [Request.Metrics] can name, in alphabetical order.
func KnownMetrics() []Metric {
	return slices.Sorted(maps.Keys(figuresOf(&sim.Result{Sides: make([]sim.SideResult, 1), Cache: &sim.CacheResult{}})))
}

func checkMetrics(metrics []Metric) error {
	var known []string
	for _, m := range KnownMetrics() {
		known = append(known, string(m))
	}
	var problems []error
	for _, m := range metrics {
		if !slices.Contains(known, string(m)) {
			problems = append(problems, input.Problemf("", "unknown metric %q", m).Try("%s", spelling.Suggest(string(m), known)))
		}
	}
	return errors.Join(problems...)
}

// figuresOf returns every metric of a run. Those that it lacks are nil.
func figuresOf(r *sim.Result) map[Metric]*float64 {
	figures := map[Metric]*float64{
		Throughput: r.OutputTokensPerSPerGPU, InputThroughput: r.Sides[len(r.Sides)-1].InputTokensPerSPerGPU,
		"output_tokens_per_s": r.OutputTokensPerS, "requests_per_s": r.RequestsPerS, "gpu_hours": new(r.GPUHours),
		"usd_per_million_output_tokens": r.USDPerMillionOutputTokens, "kwh_per_million_output_tokens": r.KWhPerMillionOutputTokens,
		"preemptions": new(float64(r.Preemptions)), "peak_kv_use": new(r.Sides[0].PeakKVUse), HitRate: r.PrefixHitRate,
		"goodput_per_s": nil, IdealHitRate: nil, Interactivity: nil, TotalThroughput: nil,
	}
	for name, d := range map[Metric]*sim.Distribution{"ttft": &r.TTFT, "tpot": &r.TPOT, "itl": &r.ITL, "e2e": &r.E2E} {
		for statistic, ms := range map[Metric]*float64{"mean": d.Mean, "p50": d.P50, "p90": d.P90, "p99": d.P99, "p999": d.P999, "max": d.Max} {
			figures[name+"_"+statistic+"_ms"] = ms
		}
	}
	var idle float64
	for _, rank := range r.Ranks {
		idle += rank.IdleFraction / float64(len(r.Ranks))
	}
	figures["idle_fraction"] = &idle
	if r.SLO != nil {
		figures["goodput_per_s"] = r.SLO.GoodputPerS
	}
	if r.Cache != nil {
		figures[IdealHitRate] = new(r.Cache.IdealHitRate)
	}
	if s := r.Sessions; s != nil {
		figures[Interactivity], figures[TotalThroughput] = s.Interactivity.EndToEndP90, s.TotalTokensPerSPerGPU
	}
	return figures
}

// estimated returns the figures of a run that are estimated over seeds: the usual ones, and any that were asked for.
func estimated(r *sim.Result, asked []Metric) map[Metric]*float64 {
	wanted := slices.Concat(Metrics(), []Metric{P99ITL, InputThroughput}, asked)
	if r.Sessions != nil {
		wanted = append(wanted, SessionMetrics()...)
	}
	all, figures := figuresOf(r), map[Metric]*float64{}
	for _, m := range wanted {
		figures[m] = all[m]
	}
	return figures
}
