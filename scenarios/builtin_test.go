package scenarios_test

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"moesim/scenarios"
	"moesim/sim"
)

func TestBuiltinsAreDescribedAndValid(t *testing.T) {
	for _, name := range scenarios.Builtins() {
		r := mustResolve(t, name)
		if s, _ := scenarios.Load(name); !s.Has("description") {
			t.Errorf("%s has no description", name)
		}
		if placed, err := sim.Place(r.Config, sim.DefaultTokens); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if !placed.Fits && name != "mixtral-80gib" {
			t.Errorf("%s does not fit: %s", name, placed.Sum)
		}
	}
}

// A metric is one figure of a result.
type metric func(*sim.Result) float64

func throughput(r *sim.Result) float64 { return *r.OutputTokensPerS }
func meanTPOT(r *sim.Result) float64   { return *r.TPOT.Mean }
func meanTTFT(r *sim.Result) float64   { return *r.TTFT.Mean }
func tailITL(r *sim.Result) float64    { return *r.ITL.P99 }
func longestITL(r *sim.Result) float64 { return *r.ITL.Max }
func hitRate(r *sim.Result) float64    { return *r.PrefixHitRate }
func imbalance(r *sim.Result) float64  { return *r.Skew.StepRankMaxOverMean }
func kvTokens(r *sim.Result) float64   { return float64(r.Sides[0].KVTokensPerDPRank) }
func promptRate(r *sim.Result) float64 { return *r.Sides[0].InputTokensPerSPerGPU }
func linkShare(r *sim.Result) float64  { return r.Ranks[0].Time.Communication }
func gpuHours(r *sim.Result) float64   { return r.GPUHours }

func firstClassTTFT(r *sim.Result) float64 { return *r.Classes[0].TTFT.P99 }

// Each built-in is set against itself without the thing that it shows. A bound
// above 1 is the least ratio of the two, and one below 1 the greatest.
func TestBuiltinsShowTheirEffects(t *testing.T) {
	const undivided = "layout=dp64+ep layout.all2all=deepep-ll layout.overlap=true balance.redundant_experts=0"
	const waterfill = "-balance.dispatch balance.waterfill=true"
	for _, c := range []struct {
		name, with, without string
		metric              metric
		bound               float64
	}{
		{"eplb-static", "", "-balance", throughput, 1.03},
		{"eplb-periodic", "", "-balance", throughput, 1.05},
		{"eplb-too-often", "", "-balance", throughput, 0.95},
		{"capacity-factor", "", "-balance", meanTPOT, 0.95},
		{"clustered-skew", "", "balance.placement=linear", imbalance, 0.7},
		{"drifting-skew", "", "-skew.drift", imbalance, 1.3},
		{"overlap", "", "layout.overlap=false", throughput, 1.05},
		{"overlap", "workload.concurrency=2304 workload.requests=9216", "layout.overlap=false", throughput, 0.95},
		{"decode-unit", "", "balance.eplb=off", throughput, 1.05},
		{"prefill-unit", "", "layout.overlap=false", promptRate, 1.05},
		{"disaggregated", "", "-prefill layout=4xtp2", tailITL, 0.6},
		{"prefix-routing", "", "engine.request_router=round-robin", hitRate, 1.5},
		{"kv-offload", "measure.steady=false workload.requests=1000", "-cache", hitRate, 1.2},
		{"slow-rank", "", "-faults", meanTPOT, 1.15},
		{"slow-link", "", "-faults", linkShare, 1.05},
		{"speculation", "", "-engine", meanTPOT, 0.8},
		{"offload", "", "cluster.host_bandwidth=256GB/s", meanTPOT, 2},
		{"racks", "", "-cluster.gpus_per_rack -cluster.rack_bandwidth", throughput, 0.9},
		{"pipeline", "", "layout=tp16", kvTokens, 1.7},
		{"context-parallel", "", "layout=tp8", kvTokens, 7.9},
		{"prefill-first", "", "engine.name=vllm", longestITL, 3},
		{"sliding-window", "", "model.window=0 model.full_attention_every=0", kvTokens, 1.9},
		{"sparse-attention", "", "model.name=deepseek-v3", meanTPOT, 0.95},
		{"linear-attention", "", "model.name=qwen3-30b-a3b", kvTokens, 1.3},
		{"dwdp", "", "layout=dp4+ep", promptRate, 1.05},
		{"dwdp", "engine.max_batched_tokens=4096", "layout=dp4+ep", promptRate, 0.9},
		{"prefill-cp", "workload.requests=20", "layout=tp8", meanTTFT, 0.7},
		{"prefill-cp", "workload.requests=20", "layout=tp8", meanTPOT, 1.1},
		{"attention-ffn", "", undivided, throughput, 1.05},
		{"attention-ffn", "layout=dp56+ffn8", undivided, throughput, 0.8},
		{"dispatch-balancing", "", "-balance.dispatch", promptRate, 1.01},
		{"dispatch-balancing", "measure.phase=decode", "-balance.dispatch", throughput, 0.95},
		{"dispatch-balancing", waterfill, "-balance.waterfill", promptRate, 1.005},
		{"dispatch-balancing", waterfill + " measure.phase=decode", "-balance.waterfill", throughput, 0.97},
		{"elastic-ep", "", "balance.elastic=false", meanTTFT, 0.2},
		{"elastic-ep", "faults.0.down_for=2s", "balance.elastic=false", meanTTFT, 2},
		{"priorities", "workload.requests=3000", "engine.scheduling_policy=fcfs", firstClassTTFT, 0.6},
		{"autoscaling", "", "-autoscale layout.replicas=6", gpuHours, 0.7},
		{"burst", "", "-workload.schedule", meanTTFT, 3},
	} {
		t.Run(c.name, func(t *testing.T) {
			with, without := c.metric(run(t, c.name, c.with)), c.metric(run(t, c.name, c.with, c.without))
			if ratio := with / without; c.bound > 1 && !(ratio >= c.bound) || c.bound < 1 && !(ratio <= c.bound) {
				t.Errorf("%s gives %.4g, and %s gives %.4g; want a ratio beyond %g", c.with, with, c.without, without, c.bound)
			}
		})
	}
}

func TestStaticEPLBNearlyLevelsTheRanks(t *testing.T) {
	// TensorRT-LLM measured 2.56 before and 1.11 after, at 128 tokens a rank.
	before, after := imbalance(run(t, "eplb-static", "-balance")), imbalance(run(t, "eplb-static"))
	if before < 2.2 || before > 2.9 || after > 1.15 {
		t.Errorf("rank max/mean within a step goes from %.2f to %.2f", before, after)
	}
}

func TestImbalanceJumpsAtAShiftAndFallsAtARebalance(t *testing.T) {
	const shiftS, lastArrivalS, level, uneven = 30, 100, 1.2, 1.5
	r := run(t, "popularity-shift")
	var levelBefore, jumped bool
	recoveredAt := math.Inf(1)
	for _, p := range r.Series {
		switch {
		case p.Imbalance == nil || p.Seconds > lastArrivalS:
		case p.Seconds < shiftS-1:
			levelBefore = *p.Imbalance < level
		case *p.Imbalance > uneven:
			jumped, recoveredAt = true, math.Inf(1)
		case jumped && *p.Imbalance < level:
			recoveredAt = min(recoveredAt, p.Seconds)
		}
	}
	atRebalance := slices.ContainsFunc(r.Skew.Rebalances, func(b sim.Rebalance) bool { return math.Abs(b.DoneS-recoveredAt) < 2 })
	if !levelBefore || !jumped || !atRebalance {
		t.Errorf("level before: %t; jumped: %t; recovered at %.1f s; rebalances: %+v", levelBefore, jumped, recoveredAt, r.Skew.Rebalances)
	}
}

func TestCapacityDropsTheHotExpertsExcess(t *testing.T) {
	// Expert 0 has 160 of 512 assignments, and room for 1.25 x 64.
	const want = (160 - 80) / 512.0
	if got := *run(t, "capacity-factor").Skew.DroppedFraction; math.Abs(got-want) > 0.01 {
		t.Errorf("%.3f of the assignments are dropped, want %.3f", got, want)
	}
}

func TestASlowRankSlowsItsOwnReplicaOnly(t *testing.T) {
	// tpot returns the mean of each DP rank or replica, under the same arrivals whatever their speed.
	tpot := func(changes ...string) map[int]float64 {
		r := mustResolve(t, "slow-rank", append(changes, "workload.rate=12 workload.requests=2000 engine.request_router=round-robin")...)
		sums := map[int]float64{}
		r.Config.OnRequest = func(record sim.Record) { sums[record.Replica+record.DPRank] += record.TPOT.Seconds() }
		if _, err := r.Run(t.Context()); err != nil {
			t.Fatal(err)
		}
		return sums
	}
	for layout, wantSlowed := range map[string][]int{"dp8+ep": {0, 1, 2, 3, 4, 5, 6, 7}, "4xtp2": {1}} {
		healthy := tpot("layout="+layout, "-faults")
		for unit, time := range tpot("layout=" + layout) {
			ratio := time / healthy[unit]
			if slowed := slices.Contains(wantSlowed, unit); slowed && ratio < 1.15 || !slowed && math.Abs(ratio-1) > 0.01 {
				t.Errorf("%s: the fault multiplies TPOT on number %d by %.2f", layout, unit, ratio)
			}
		}
	}
}

func TestAnOutageRetriesOrFailsTheSameRequests(t *testing.T) {
	retried, failed := run(t, "outage").Requests, run(t, "outage", "faults.0.retry=false").Requests
	if retried.Retried == 0 || retried.Completed != retried.Offered || failed.Failed != retried.Retried {
		t.Errorf("with retries: %+v; without: %+v", retried, failed)
	}
}

func TestLongPromptsWaitLongerInAMix(t *testing.T) {
	classes := run(t, "request-mix").Classes
	if chat, summary := *classes[0].TTFT.P50, *classes[1].TTFT.P50; summary < 2*chat {
		t.Errorf("median TTFT is %.0f ms for chats and %.0f ms for summaries", chat, summary)
	}
}

func TestGroupLimitedScoresCrossFewerLinks(t *testing.T) {
	communication := func(groups string) float64 {
		r := run(t, "gate-scores", "layout=dp64+ep workload.input_tokens=1024 workload.output_tokens=1 workload.requests=64 model.groups_per_token="+groups)
		return r.DurationS * linkShare(r)
	}
	if limited, free := communication("2"), communication("8"); limited >= free {
		t.Errorf("communication takes %g s with two groups a token, and %g s with all", limited, free)
	}
}

func TestTheDecodeUnitHoldsItsRequests(t *testing.T) {
	r := run(t, "decode-unit")
	if r.GPUs != 144 || r.Preemptions > 0 || r.Limit.KVStalled > 0 || len(r.Skew.Placement.Slots[0]) != 2*144 {
		t.Errorf("%d GPUs, %d slots, %d preemptions, limit %+v", r.GPUs, len(r.Skew.Placement.Slots[0]), r.Preemptions, r.Limit)
	}
}

func publishedTrace(t *testing.T, pattern string) string {
	t.Helper()
	folder := os.Getenv("MOESIM_DATA")
	if folder == "" {
		t.Skip("MOESIM_DATA is not set")
	}
	found, _ := filepath.Glob(filepath.Join(folder, "inputs", "traces", pattern))
	if len(found) == 0 {
		t.Fatalf("no trace matches %s", pattern)
	}
	return "workload.trace=" + found[0]
}

func TestOneTraceInTwoFormatsGivesOneResult(t *testing.T) {
	const deployment = "model.name=qwen3-30b-a3b layout=2xtp2"
	azure := run(t, "", deployment, publishedTrace(t, "azure2023_conv.csv"))
	vidur := run(t, "", deployment, publishedTrace(t, "vidur_splitwise_conv.csv"))
	if a, v := asJSON(t, azure), asJSON(t, vidur); a != v {
		t.Errorf("Azure's form gives %s\nand Vidur's %s", strings.SplitN(a, `"limit"`, 2)[0], strings.SplitN(v, `"limit"`, 2)[0])
	}
}

func TestMooncakeHitRateWithUnboundedSpace(t *testing.T) {
	r := run(t, "", "model.name=qwen3-30b-a3b model.max_context=1000000 layout=tp4 engine.kv_tokens=2e9", publishedTrace(t, "mooncake*conv*"))
	if got := hitRate(r); math.Abs(got-0.32) > 0.01 {
		t.Errorf("the hit rate is %.3f, want 0.32", got)
	}
}
