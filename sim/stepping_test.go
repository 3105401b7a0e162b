package sim_test

import (
	"fmt"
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
	between(t, "the host's time for 248 more requests, over the newer version's", older/newer, 3, 300)
}
