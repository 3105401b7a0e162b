package plan

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"moesim/input"
	"moesim/scenarios"
	"moesim/sim"
)

// small is a model and traffic that simulate quickly.
const small = "model.name=mixtral-8x7b model.weights=fp8 workload.input_tokens=400..600 workload.output_tokens=16 slo.ttft_p99=1s slo.tpot_p99=60ms "

func request(t testing.TB, gpus string, maxGPUs int, settings string) Request {
	t.Helper()
	r := Request{MaxGPUs: maxGPUs, MaxPP: 4}
	for gpu := range strings.SplitSeq(gpus, ",") {
		var s scenarios.Scenario
		for assignment := range strings.FieldsSeq("cluster.gpu=" + gpu + " " + settings) {
			var err error
			if s, err = s.Set(assignment); err != nil {
				t.Fatal(err)
			}
		}
		r.Scenarios = append(r.Scenarios, s)
	}
	return r
}

// exhaustiveSpaces are small enough to try whole. MOESIM_THOROUGH adds some that take minutes.
func exhaustiveSpaces(t *testing.T) map[string]Request {
	spaces := map[string]Request{
		"highest load": request(t, "h100", 2, small),
		"given rate":   request(t, "h100,a100", 2, small+"workload.rate=20"),
	}
	if os.Getenv("MOESIM_THOROUGH") != "" {
		const slo = " slo.ttft_p99=2s slo.tpot_p99=40ms "
		spaces["mixtral"] = request(t, "h100,h200", 4, "model.name=mixtral-8x7b workload.output_tokens=128"+slo)
		spaces["qwen"] = request(t, "h100", 3, "model.name=qwen3-30b-a3b workload.input_tokens=100..2000 workload.output_tokens=50..300"+slo)
		spaces["qwen, sglang"] = request(t, "h200", 2, "model.name=qwen3-30b-a3b engine.name=sglang"+slo)
		spaces["dense"] = request(t, "a100", 4, "model.name=llama-3.1-8b workload.input_tokens=2048 workload.output_tokens=128"+slo)
		spaces["deepseek"] = request(t, "h200", 8, "model.name=deepseek-v3 workload.output_tokens=128 slo.ttft_p99=3s slo.tpot_p99=100ms")
	}
	return spaces
}

func mustSearch(t testing.TB, r Request) *Plan {
	t.Helper()
	plan, err := Search(t.Context(), r)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

var (
	usualOnce sync.Once
	usual     *Plan
)

func usualPlan(t *testing.T) *Plan {
	usualOnce.Do(func() { usual = mustSearch(t, request(t, "h100", 4, small)) })
	return usual
}

func resolve(t *testing.T, text string) *scenarios.Resolved {
	t.Helper()
	s, err := scenarios.Parse("pick.toml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	r, err := s.Resolve()
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestScenariosRepeatTheirCandidates(t *testing.T) {
	for _, c := range usualPlan(t).Candidates {
		result, err := resolve(t, c.ScenarioTOML).Run(t.Context())
		if err != nil {
			t.Fatal(err)
		} else if *result.TPOT.P99 != *c.Result.TPOT.P99 {
			t.Errorf("%s: its scenario gives a p99 TPOT of %v, and the plan %v", c.Layout, *result.TPOT.P99, *c.Result.TPOT.P99)
		}
	}
}

func TestThePickHoldsOverALongerRunOnOtherSeeds(t *testing.T) {
	searches := map[string]*Plan{"usual": usualPlan(t)}
	if os.Getenv("MOESIM_THOROUGH") != "" {
		for name, r := range exhaustiveSpaces(t) {
			searches[name] = mustSearch(t, r)
		}
		searches["near the KV limit"] = mustSearch(t, request(t, "h100", 2, "model.name=qwen3-30b-a3b slo.ttft_p99=2s slo.tpot_p99=100ms"))
		searches["no limit on TTFT"] = mustSearch(t, request(t, "h100", 1, "model.name=qwen3-30b-a3b slo.tpot_p99=100ms"))
	}
	for name, plan := range searches {
		r := resolve(t, plan.Best.ScenarioTOML)
		r.Config.Workload.Requests, r.Config.Measure.Until = 20*r.Config.Workload.Requests, 20*r.Config.Measure.Until
		for _, r.Config.Seed = range []uint64{101, 102} {
			result, err := r.Run(t.Context())
			if err != nil {
				t.Fatal(err)
			} else if !result.SLO.Met {
				t.Errorf("%s: %s misses the SLO on seed %d: %+v", name, plan.Best.Layout, r.Config.Seed, result.SLO)
			}
			t.Logf("%s: %s is at %.0f%% of its limit over %d requests", name, plan.Best.Layout, 100*result.SLO.Margin, result.Requests.Offered)
		}
	}
}

func TestBestFewOmitsNothingCheaperThatTheFrontierHas(t *testing.T) {
	plan := usualPlan(t)
	last := plan.Candidates[len(plan.Candidates)-1]
	for _, c := range plan.Frontier {
		if c.CostOverBest < last.CostOverBest && !slices.Contains(plan.Candidates, c) {
			t.Errorf("%s is missing, though %s costs more", c.Layout, last.Layout)
		}
	}
}

func TestFrontierTradesCostForLatency(t *testing.T) {
	plan := usualPlan(t)
	if len(plan.Frontier) < 2 || plan.Frontier[0] != plan.Best {
		t.Fatalf("the frontier has %d points, and must start with the pick", len(plan.Frontier))
	}
	for i, c := range plan.Frontier[1:] {
		before := plan.Frontier[i]
		if *c.USDPerMillionOutputTokens < *before.USDPerMillionOutputTokens || *c.Result.TPOT.P99 >= *before.Result.TPOT.P99 || !c.Result.SLO.Met {
			t.Errorf("%s is not a dearer and faster way than %s to meet the SLO", c.Layout, before.Layout)
		}
	}
}

// On more than two GPUs, the API server may limit such short requests before any GPU does.
func TestOneNodeGainsNothingFromNICs(t *testing.T) {
	ratios := map[string]float64{}
	for _, g := range mustSearch(t, request(t, "h100", 2, small)).Sensitivity {
		ratios[g.Resource] = *g.LoadRatio
	}
	if ratios["nic_bandwidth"] != 1 || ratios["flops"]*ratios["hbm_bandwidth"] < 1.1 {
		t.Errorf("load ratios: %v", ratios)
	}
}

func TestSameBytesOnAnyCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	var texts []string
	for _, cores := range []int{1, 5} {
		runtime.GOMAXPROCS(cores)
		text, err := json.Marshal(mustSearch(t, request(t, "h100", 2, small)))
		if err != nil {
			t.Fatal(err)
		}
		texts = append(texts, string(text))
	}
	if texts[0] != texts[1] {
		t.Error("the plans differ")
	}
}

// A trace whose requests come in bursts needs more GPUs than its mean rate does.
// The mean is about half of what one GPU carries, and a burst over twice as much.
func TestTraceIsCarriedAsItIs(t *testing.T) {
	const requests, burst, burstRate, period = 1500, 500, 60.0, 70.0
	rows := []byte("arrival_s,input_tokens,output_tokens\n")
	for i := range requests {
		rows = fmt.Appendf(rows, "%.4f,500,16\n", float64(i/burst)*period+float64(i%burst)/burstRate)
	}
	path := filepath.Join(t.TempDir(), "bursts.csv")
	if err := os.WriteFile(path, rows, 0o600); err != nil {
		t.Fatal(err)
	}
	r := request(t, "h100", 4, small)
	r.Scenarios[0], r.Aggregated = r.Scenarios[0].Without("workload").With("", scenarios.Setting{Key: "workload.trace", Value: path}), true
	bursty := mustSearch(t, r)
	r.Scenarios = request(t, "h100", 4, small+fmt.Sprint("workload.rate=", bursty.GivenRate)).Scenarios
	steady := mustSearch(t, r)
	if bursty.Best == nil || bursty.Best.Result.Requests.Completed != requests || !bursty.Best.Result.SLO.Met {
		t.Fatalf("the pick does not carry the trace: %+v", bursty.Best)
	}
	if bursty.Best.GPUs <= steady.Best.GPUs {
		t.Errorf("bursts need %d GPUs, and their mean rate %d", bursty.Best.GPUs, steady.Best.GPUs)
	}
}

func TestNearestMiss(t *testing.T) {
	slow := mustSearch(t, request(t, "h100", 2, small+"slo.tpot_p99=100us"))
	if slow.Best != nil || slow.NearestMiss == nil || slow.NearestMiss.Binding != "tpot_p99" {
		t.Errorf("an impossible TPOT: best %v, nearest miss %+v", slow.Best, slow.NearestMiss)
	}
	busy := mustSearch(t, request(t, "h100", 2, small+"workload.rate=1000"))
	if miss := busy.NearestMiss; busy.Best != nil || miss == nil || miss.GPUs != 2 || miss.HighestRate == nil || miss.HighestRate.Mean >= 1000 {
		t.Errorf("an impossible rate: best %v, nearest miss %+v", busy.Best, miss)
	}
	large := mustSearch(t, request(t, "h100", 2, "model.name=deepseek-v3"))
	if large.Best != nil || large.NearestMiss != nil || large.Tallies[0].TooLarge == 0 {
		t.Errorf("a model that does not fit: %+v", large)
	}
}

func TestSettingsOfTheScenarioAreKept(t *testing.T) {
	plan := mustSearch(t, request(t, "h20", 2, small+"engine.max_batched_tokens=3000 balance.eplb=off slo.tpot_p99=300ms"))
	if plan.Priced || plan.Best.USDPerHour != nil || !slices.ContainsFunc(plan.Warnings, func(w string) bool { return strings.Contains(w, "no price for h20") }) {
		t.Errorf("a GPU with no price: priced %v, warnings %q", plan.Priced, plan.Warnings)
	}
	for _, c := range plan.Candidates {
		if side := c.Resolved.Config.Serve; side.Engine.MaxBatchedTokens != 3000 || side.Balance.EPLB == sim.PeriodicEPLB {
			t.Errorf("%s has %v", c.Layout, c.Settings)
		}
	}
}

func TestInterruptGivesTheBestSoFar(t *testing.T) {
	for _, at := range []float64{0, confirming.from, tightening.from} {
		ctx, cancel := context.WithCancel(t.Context())
		r := request(t, "h100", 2, small)
		r.OnProgress = func(fraction float64) {
			if fraction > at {
				cancel()
			}
		}
		plan, err := Search(ctx, r)
		if cancel(); !errors.Is(err, context.Canceled) || !plan.Partial || (plan.Best != nil) != (at > 0) {
			t.Errorf("interrupted at %v: error %v, partial %v, best %v", at, err, plan.Partial, plan.Best)
		}
	}
}

func TestBadRequests(t *testing.T) {
	for want, r := range map[string]Request{
		"--max-gpus":       request(t, "h100", 0, small),
		"unknown GPU":      request(t, "h100,h2000", 2, small),
		"sets no limit":    request(t, "h100", 2, "slo.ttft_p99=0s"),
		"model's context":  request(t, "h100", 2, small+"workload.input_tokens=100000"),
		"parameter counts": request(t, "h100", 2, "model.shared_params=1e9 model.expert_params=1e9 model.experts=8 model.top_k=2 model.hidden=1024 model.weights=bf16"),
	} {
		if _, err := Search(t.Context(), r); !input.IsProblem(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("want a problem with %q, got %v", want, err)
		}
	}
}

func BenchmarkDeepSeekOn32H200(b *testing.B) {
	for b.Loop() {
		mustSearch(b, request(b, "h200", 32, "model.name=deepseek-v3"))
	}
}

func BenchmarkSixGPUTypesUpTo256(b *testing.B) {
	for b.Loop() {
		mustSearch(b, request(b, "h100,h200,b200,b300,gb200,mi300x", 256, "model.name=deepseek-v3"))
	}
}
