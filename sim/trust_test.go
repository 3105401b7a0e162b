package sim_test

import (
	"slices"
	"strings"
	"testing"

	"moesim/internal/calibration"
	"moesim/sim"
)

// benchmarked is like runs that the shipped calibration was fitted to.
const benchmarked = "model.name=gpt-oss-120b cluster.gpu=h100 engine.name=vllm layout.tp=4 measure.steady=false " +
	"workload.concurrency=16 workload.requests=32 workload.input_tokens=1024 workload.output_tokens=200"

func TestTrustNamesWhatMeasuredRunsLack(t *testing.T) {
	trace := writeFile(t, "trace.csv", "arrival_s,input_tokens,output_tokens\n0,1024,200\n0.1,1024,200\n")
	for change, want := range map[string]string{
		"cluster.gpu=h20":                                  "the GPU h20",
		"cluster.hbm_bandwidth=9TB/s":                      "the GPU h100 (own data sheet",
		"model.name=qwen3-next-80b-a3b":                    "linear attention",
		"model.name=deepseek-v2-lite":                      "MLA attention",
		"model.layers=12":                                  "no preset has its architecture",
		"layout.tp=1 layout.dp=4 layout.ep=4":              "attention DP",
		"layout.pp=2":                                      "pipeline stages",
		"workload.input_tokens=60000":                      "prompts of over",
		"workload.input_tokens=50":                         "prompts of under",
		"workload.output_tokens=60000":                     "contexts of over",
		"workload.concurrency=1":                           "a load of under",
		"workload.rate=8":                                  "open-loop arrivals",
		"workload.trace=" + trace:                          "trace arrivals",
		"workload.prefix_tokens=768":                       "prefix-cache hits",
		"workload.concurrency=1999 workload.requests=1999": "a load of over",
	} {
		trust := run(t, benchmarked, change).Trust
		named := slices.ContainsFunc(trust.Unvalidated, func(lack string) bool { return strings.Contains(lack, want) })
		if trust.Validated || trust.Runs > 0 || !named || !strings.Contains(trust.Summary, want) {
			t.Errorf("%s: want %q among %q, and in: %s", change, want, trust.Unvalidated, trust.Summary)
		}
	}
	for _, change := range []string{"", "cluster.price_per_hour=9", "model.kv=fp8"} {
		if trust := run(t, benchmarked, change).Trust; !trust.Validated || len(trust.Unvalidated) > 0 || trust.Runs == 0 {
			t.Errorf("%q: %s", change, trust.Summary)
		}
	}
}

func TestAnUncoveredCaseGetsWiderRangesAndMargins(t *testing.T) {
	covered, uncovered := run(t, benchmarked), run(t, benchmarked, "workload.rate=8")
	for _, figure := range calibration.Figures() {
		like, wide := covered.Trust.Ranges[figure], uncovered.Trust.Ranges[figure]
		if like.Low <= 0 || wide.HighRatio/wide.LowRatio <= like.HighRatio/like.LowRatio {
			t.Errorf("%s: %+v when covered, and %+v when not", figure, like, wide)
		}
	}
	tpot := covered.Trust.Ranges[calibration.MeanTPOT]
	within(t, "the top of mean TPOT's range", tpot.High, *covered.TPOT.Mean*tpot.HighRatio, 1e-9)
	if !strings.Contains(uncovered.Trust.Summary, "wider ranges") {
		t.Errorf("the summary does not say so: %s", uncovered.Trust.Summary)
	}
	margin := func(a, b *sim.Result) float64 { return a.Trust.Margin(calibration.MeanTPOT, &b.Trust) }
	narrow, otherGPU := margin(covered, covered), run(t, benchmarked, "cluster.gpu=b200")
	between(t, "the margin against an uncovered case", margin(covered, uncovered), 1.1*narrow, 1)
	equal(t, "that margin the other way round", margin(uncovered, covered), margin(covered, uncovered))
	dp := run(t, benchmarked, "layout.tp=1 layout.dp=4 layout.ep=4")
	between(t, "the margin against attention DP", margin(uncovered, dp), 1.01*margin(covered, uncovered), 1)
	between(t, "the margin against another GPU", margin(covered, otherGPU), 1.1*narrow, 1)
}

// The measured runs of a model with linear attention were slower than predicted.
func TestAKnownBiasIsStated(t *testing.T) {
	trust := run(t, benchmarked, "model.name=qwen3-next-80b-a3b").Trust
	equal(t, "TPOT's bias", trust.Ranges[calibration.MeanTPOT].Bias, sim.TooLow)
	equal(t, "throughput's bias", trust.Ranges[calibration.Throughput].Bias, sim.TooHigh)
	if !strings.Contains(trust.Summary, "too low in mean TPOT") {
		t.Errorf("the summary does not say so: %s", trust.Summary)
	}
}
