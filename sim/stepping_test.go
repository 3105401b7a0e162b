package sim_test

import (
	"testing"

	"moesim/scenarios"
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
