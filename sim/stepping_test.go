package sim_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"moesim/scenarios"
	"moesim/sim"
)

func TestWaitingToPrefillTogetherTradesTTFTForTPOT(t *testing.T) {
	medians := func(wait int) (ttft, tpot float64) {
		s, err := scenarios.Load("skew-example")
		if err != nil {
			t.Fatal(err)
		}
		resolved, err := s.With("test", scenarios.Setting{Key: "workload.concurrency", Value: 64},
			scenarios.Setting{Key: "workload.requests", Value: 600}, scenarios.Setting{Key: "engine.dp_prefill_wait", Value: wait}).Resolve()
		if err != nil {
			t.Fatal(err)
		}
		r, err := resolved.Run(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return *r.TTFT.P50, *r.TPOT.P50
	}
	eagerTTFT, eagerTPOT := medians(0)
	if ttft, tpot := medians(50); ttft < 1.5*eagerTTFT || tpot > 0.95*eagerTPOT {
		t.Errorf("TTFT %.0f to %.0f ms, TPOT %.1f to %.1f ms", eagerTTFT, ttft, eagerTPOT, tpot)
	}
}

func TestASaturatedFrontEndIsBlamedOnTheHost(t *testing.T) {
	for frontEnds, bound := range map[int]bool{1: true, 64: false} {
		s, err := scenarios.Parse("test", fmt.Appendf(nil, `model = {name = "qwen3-30b-a3b"}
cluster = {gpu = "b200"}
layout = {dp = 8, ep = 8}
engine = {front_ends = %d}
workload = {concurrency = 128, requests = 1000, input_tokens = 8192, prefix_tokens = 8000, output_tokens = 4}`, frontEnds))
		if err != nil {
			t.Fatal(err)
		}
		resolved, err := s.Resolve()
		if err != nil {
			t.Fatal(err)
		}
		r, err := resolved.Run(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if r.Limit.FrontEndBound() != bound || bound && r.Limit.Resource != sim.Host {
			t.Errorf("%d front ends: %+v", frontEnds, r.Limit)
		}
	}
}

// A prompt comes during nearly every step that has one, so ranks that looked again after each would never stop prefilling.
func TestDPRanksPrefillTogetherUnderHeavyLoad(t *testing.T) {
	const busy = smallDeepSeek + " model.layers=30 cluster.gpu=h200 layout=dp8+ep workload.rate=45 workload.requests=1500 " +
		"workload.input_tokens=1024 workload.output_tokens=128 "
	for _, wait := range []string{"engine.name=vllm engine.admit_interval=", "engine.name=trtllm engine.dp_prefill_wait="} {
		eager, together := run(t, busy+wait+"0"), run(t, busy+wait+"10")
		between(t, wait+"10: mean TPOT over that without", *together.TPOT.Mean / *eager.TPOT.Mean, 0, 0.7)
	}
}

// Each finish frees a slot for a request that has long been queued, and that must wait for the other ranks too.
func TestDPRanksPrefillTogetherFromABacklog(t *testing.T) {
	backlog := smallDeepSeek + " model.layers=30 cluster.gpu=h200 layout=dp8+ep engine.name=sglang engine.max_running_requests=16 " +
		closedLoop(512, 1500, 2048, 256) + " engine.dp_prefill_wait="
	eager, together := run(t, backlog+"0"), run(t, backlog+"30")
	between(t, "mean TPOT over that without", *together.TPOT.Mean / *eager.TPOT.Mean, 0, 0.7)
	equal(t, "the limit", together.Limit.Resource, eager.Limit.Resource)
}

func TestOlderSGLangChecksEachRequestsDraftsOnTheHost(t *testing.T) {
	hostMS := func(version string, clients int) float64 {
		r := run(t, smallDeepSeek+" cluster.gpu=h200 layout=tp8 engine.name=sglang engine.draft_tokens=2 engine.max_running_requests=256",
			"measure.phase=decode engine.version="+version, closedLoop(clients, 4*clients, 128, 256))
		return r.Ranks[0].Time.Host * *r.Sides[0].MeanStepMS
	}
	older, newer := hostMS("0.5.10", 256)-hostMS("0.5.10", 8), hostMS("0.5.22", 256)-hostMS("0.5.22", 8)
	between(t, "the host's ms for each further request, beyond the newer version's", (older-newer)/248, 0.05, 0.3)
}

// Holding meets pipelines, preemption, priorities, cache tiers, faults and elastic groups, and every request still ends.
func TestConservationWhileRanksWaitToPrefill(t *testing.T) {
	legal := 0
	for seed := range *cases / 4 {
		g := &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 5))}
		g.set("%s", pick(g, generate, tiered)(t, seed, "dp2", "dp4+ep", "tp2xdp2+ep", "dp2xpp3+ep", "dp3+ffn2"))
		g.set("engine.dp_prefill_wait=%d", pick(g, 2, 7, 1000))
		g.sometimes(3, "workload.classes=[{name='a',priority=20},{name='b'}] engine.scheduling_policy=priority")
		g.sometimes(6, "layout=dp4+ep balance={eplb='static',redundant_experts=24,elastic=true,regroup='5ms'} resizes=[{at='20ms',dp=%d}]", pick(g, 3, 6))
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			if conserves(t, strings.Join(g.settings, " ")) {
				legal++
			}
		})
	}
	if t.Logf("%d scenarios were legal", legal); legal > 1 && legal < *cases/12 {
		t.Error("the generator makes too few legal scenarios")
	}
}

// One request decodes throughout, and prompts come one at a time. Each waits until the hold runs out, and no longer.
func TestAHeldPromptStartsWhenTheWaitEnds(t *testing.T) {
	const wait = 25
	trace := []byte("arrival_s,input_tokens,output_tokens\n0,64,4000\n")
	for i := range 20 {
		trace = fmt.Appendf(trace, "%g,64,2\n", 0.1+0.113*float64(i))
	}
	for _, layout := range []string{"dp2+ep", "dp4+ep"} {
		longestQueue := func(wait int) (steps float64) {
			r, records := recorded(t, configure(t, smallMixtral, "model.layers=16 engine.name=trtllm measure.steady=false layout="+layout,
				fmt.Sprint("engine.dp_prefill_wait=", wait), "workload.trace="+writeFile(t, "trace.csv", string(trace))))
			longest := slices.MaxFunc(records, func(a, b sim.Record) int { return cmp.Compare(a.Queue, b.Queue) }).Queue
			return longest.Seconds() * 1e3 / *r.Sides[0].MeanStepMS
		}
		between(t, layout+": the steps that the hold adds to the longest queue", longestQueue(wait)-longestQueue(0), 0.8*wait, wait+1)
	}
}
