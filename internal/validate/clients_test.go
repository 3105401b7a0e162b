package validate

import (
	"maps"
	"math"
	"strings"
	"testing"

	"moesim/scenarios"
	"moesim/sim"
)

func readOne(t *testing.T, text string, sets ...string) (last Case, notes string, count int) {
	t.Helper()
	var server scenarios.Scenario
	for _, set := range append([]string{"model.name=qwen3-30b-a3b", "layout=tp2"}, sets...) {
		server, _ = server.Set(set) // resolving reports a bad one
	}
	path := write(t, "result", text)
	runs, err := ReadBench(t.Context(), path, server)
	if err != nil || !IsBenchResult(path) {
		t.Fatalf("%v\n%s", err, text)
	}
	return Prepare(runs)[len(runs)-1], strings.Join(Notes(runs), "\n"), len(runs)
}

const printed = `Traffic request rate: inf
Burstiness factor: 1.0 (Poisson process)
Maximum request concurrency: 8
============ Serving Benchmark Result ============
Successful requests:                     40
Total input tokens:                      4000
Total generated tokens:                  800
Output token throughput (tok/s):         300.00
---------------Time to First Token----------------
Mean TTFT (ms):                          50.00
P99 TPOT (ms):                           12.00
Median E2EL (ms):                        250.00
`

// Each is the same run, as one client reports it.
var clients = map[string]string{
	"vLLM's summary":   strings.ReplaceAll(printed, ": 8", ": 4") + strings.ReplaceAll(printed, "\n", "\r\n2026-01-01 10:00:00 | "),
	"SGLang's summary": strings.NewReplacer("Maximum request", "Max request", "E2EL", "E2E Latency").Replace(printed),
	"SGLang": `{"backend": "vllm", "request_rate": Infinity, "max_concurrency": 8, "completed": 40, "total_input_tokens": 4000, "accept_length": null,
		"total_output_tokens": 800, "output_throughput": 300, "mean_ttft_ms": 50, "p99_tpot_ms": 12, "median_e2e_latency_ms": 250, "std_itl_ms": NaN}`,
	"InferenceX": `{"model_id": "Qwen/Qwen3-30B-A3B", "max_concurrency": 8, "completed": 40, "total_input_tokens": 4000,
		"total_output_tokens": 800, "output_throughput": 300, "mean_ttft": 0.05, "p99_tpot": 0.012, "median_e2el": 0.25}`,
	"AIPerf": `{"time_to_first_token": {"unit": "ms", "avg": 50}, "inter_token_latency": {"unit": "us", "p99": 12000},
		"request_latency": {"unit": "sec", "p50": 0.25}, "request_count": {"avg": 40}, "output_token_throughput": {"avg": 300},
		"input_sequence_length": {"avg": 100}, "output_sequence_length": {"avg": 20},
		"input_config": {"endpoint": {"model_names": ["Qwen/Qwen3-30B-A3B"]}, "loadgen": {"concurrency": 8, "request_rate": null}}}`,
	"GuideLLM": `{"benchmarks": [{"config": {"strategy": {"type_": "concurrent", "streams": 8}}, "metrics": {
		"request_totals": {"successful": 40, "errored": 0, "incomplete": 7}, "output_tokens_per_second": {"successful": {"mean": 300}},
		"prompt_token_count": {"errored": {"mean": 1}, "successful": {"mean": 100}}, "output_token_count": {"successful": {"mean": 20}},
		"time_to_first_token_ms": {"successful": {"mean": 50}}, "inter_token_latency_ms": {"successful": {"percentiles": {"p99": 12}}},
		"time_per_output_token_ms": {"successful": {"percentiles": {"p99": 99}}}, "request_latency": {"successful": {"median": 0.25}}}}]}`,
}

func TestEveryClientGivesTheSameRun(t *testing.T) {
	want := Figures{Throughput: 150, TTFT: 50, TPOTP99: 12, "e2e_median_ms": 250}
	for name, text := range clients {
		c, notes, count := readOne(t, text)
		w := &c.Config.Workload
		if c.Err != nil || w.Concurrency != 8 || w.Requests != 40 || w.Input.Average() != 100 || w.Output.Average() != 20 {
			t.Errorf("%s: %v, with the load %+v", name, c.Err, w)
		}
		if !maps.EqualFunc(c.Measured, want, func(a, b float64) bool { return math.Abs(a-b) < 1e-9 }) {
			t.Errorf("%s: measured %v", name, c.Measured)
		}
		if (name == "vLLM's summary") != (count == 2) || (name == "GuideLLM") != strings.Contains(notes, `"time_per_output_token_ms"`) {
			t.Errorf("%s: %d runs, with the notes %q", name, count, notes)
		}
	}
}

func TestAResultIsCheckedAgainstItsScenario(t *testing.T) {
	const start = `{"completed": 100, "total_input_tokens": 4000, "total_output_tokens": 800, "mean_ttft_ms": 50, "max_concurrency": 4, `
	for _, c := range []struct{ keys, refusal, note string }{
		{`"model_id": "deepseek-ai/DeepSeek-V3"`, "is not the scenario's", ""},
		{`"model_id": "nobody/Other-7B"`, "is not the scenario's", ""},
		{`"model_id": "/models/Qwen3-30B-A3B-FP8"`, "", "has fp8 weights"},
		{`"model_id": "default"`, "", "is taken to be qwen3-30b-a3b"},
		{`"num_prompts": 200`, "100 of 200 requests failed", ""},
		{`"failed": 1`, "", "1 of 101 requests failed"},
		{`"server_info": {"tp_size": 8}`, "--tp-size 8", ""},
		{`"accept_length": 2.4`, "speculated", ""},
		{`"ramp_up_strategy": "linear"`, "ramped", ""},
		{`"request_rate": "trace"`, "from a trace", ""},
		{`"backend": "sglang"`, "", "the scenario's engine is vllm"},
	} {
		got, notes, _ := readOne(t, start+c.keys+"}")
		if (got.Err == nil) != (c.refusal == "") || got.Err != nil && !strings.Contains(got.Err.Error(), c.refusal) || !strings.Contains(notes, c.note) {
			t.Errorf("%s: %v, with the notes %q", c.keys, got.Err, notes)
		}
	}
	turns, notes, _ := readOne(t, start+`"history_tokens": "5"}`, "workload.sessions=chat", "workload.concurrency=8")
	if w := &turns.Config.Workload; turns.Err != nil || w.HasSessions() || w.PrefixTokens != 5 || strings.Contains(notes, "history") {
		t.Errorf("a benchmark of turns: %v, %q, %+v", turns.Err, notes, w)
	}
	got, _, _ := readOne(t, start+`"spec_decode_acceptance_length": 2.4, "rebalanced": "true"}`,
		"engine.draft_tokens=3", "engine.draft_method=eagle3", "layout=dp2+ep", "balance.eplb=periodic", "balance.interval=2000")
	if side := &got.Config.Serve; got.Err != nil || math.Abs(side.Engine.TokensPerStep()-2.4) > 1e-9 || side.Balance.EPLB != sim.StaticEPLB {
		t.Errorf("%v: %+v", got.Err, side)
	}
}
