package scenarios_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"

	"moesim/sim"
)

// tokensPerGPU is the throughput that each source reports: input for prefill, output otherwise.
func tokensPerGPU(t *testing.T, name string, assignments ...string) float64 {
	t.Helper()
	side := run(t, "published-"+name, assignments...).Sides[0]
	if side.Role == sim.Prefill {
		return *side.InputTokensPerSPerGPU
	}
	return *side.OutputTokensPerSPerGPU
}

func TestPublishedThroughput(t *testing.T) {
	for name, published := range map[string]float64{
		"deepseek-decode": 1850, "deepseek-prefill": 7839,
		"lmsys-decode": 2785, "lmsys-prefill": 6288,
		"vllm-decode": 2180, "vllm-prefill": 7000,
	} {
		if got := tokensPerGPU(t, name); math.Abs(got/published-1) > 0.15 {
			t.Errorf("%s: %.0f tokens/s a GPU, against the published %.0f", name, got, published)
		}
	}
}

// vLLM published 2,180, 2,070 and 1,970 in decode, and 7,000 and 5,100 in prefill.
func TestWiderEPIsSlowerAsPublished(t *testing.T) {
	for _, c := range []struct {
		name    string
		clients int // for each rank
		widths  []int
	}{{"vllm-decode", 256, []int{32, 96}}, {"vllm-prefill", 16, []int{16, 32}}} {
		last := math.Inf(1)
		for _, ep := range c.widths {
			got := tokensPerGPU(t, c.name, fmt.Sprint("layout.dp=", ep), fmt.Sprint("layout.ep=", ep), fmt.Sprint("workload.concurrency=", ep*c.clients))
			if got >= last {
				t.Errorf("%s: %.0f tokens/s a GPU at EP%d, and %.0f when narrower", c.name, got, ep, last)
			}
			last = got
		}
	}
}

func TestPublishedAblationsGoTheSameWay(t *testing.T) {
	const noOverlap = "layout.overlap=false"
	for _, c := range []struct {
		name, load, without string
		helps               bool
	}{
		{"lmsys-prefill", "seed=1", "balance.eplb=off", true},
		{"lmsys-decode", "seed=1", "balance.eplb=off", true},
		{"lmsys-prefill", "seed=1", noOverlap, true},
		{"lmsys-decode", "seed=1", noOverlap, true},
		{"lmsys-decode", "workload.concurrency=2304", noOverlap, false}, // 32 tokens a GPU
		{"lmsys-decode", "workload.concurrency=4608", noOverlap, false}, // 64
		{"lmsys-decode", "workload.concurrency=9216", noOverlap, true},  // and 128
	} {
		with, without := tokensPerGPU(t, c.name, c.load), tokensPerGPU(t, c.name, c.load, c.without)
		if with > without != c.helps {
			t.Errorf("%s, %s: %.0f tokens/s a GPU, and %.0f with %s", c.name, c.load, with, without, c.without)
		}
	}
}

// The sources found otherwise in these cases, as docs/accuracy.md says. They must not get worse.
func TestKnownDisagreements(t *testing.T) {
	const tp, dp = "layout=tp8+ep", "layout=dp8+ep"
	for _, c := range []struct {
		name, load, over, under string
		published, furthest     float64
	}{
		{"amd-crossover", "64", tp, dp, 1.52, 1.3},
		{"amd-crossover", "256", dp, tp, 1, 1.25}, // TP is still ahead
		{"amd-crossover", "1024", dp, tp, 1.47, 2.35},
	} {
		load := "workload.concurrency=" + c.load
		got := tokensPerGPU(t, c.name, load, c.over) / tokensPerGPU(t, c.name, load, c.under)
		if math.Abs(got-c.published) > math.Abs(c.furthest-c.published) {
			t.Errorf("%+v: the ratio is %.2f", c, got)
		}
	}
}

func TestAMDsFindings(t *testing.T) {
	const tp, dp = "layout=tp8+ep", "layout=dp8+ep"
	for load, dpWins := range map[string]bool{"workload.concurrency=128": false, "workload.concurrency=512": true} {
		if a, b := tokensPerGPU(t, "amd-crossover", load, tp), tokensPerGPU(t, "amd-crossover", load, dp); b > a != dpWins {
			t.Errorf("DeepSeek-R1, %s: TP gives %.0f and DP %.0f", load, a, b)
		}
		if sliced, whole := tokensPerGPU(t, "amd-maverick", load), tokensPerGPU(t, "amd-maverick", load, tp); whole > sliced {
			t.Errorf("Llama-4-Maverick, %s: %.0f without EP and %.0f with it", load, sliced, whole)
		}
	}
}

func TestMeasuredQwenRun(t *testing.T) {
	data := os.Getenv("MOESIM_DATA")
	if data == "" {
		t.Skip("MOESIM_DATA is not set")
	}
	r := run(t, "published-qwen-rtx", "workload.trace="+filepath.Join(data, "serving/runs/qwen3_30b_a3b_rtxpro6000_dp2ep2.csv"))
	const measuredP50, measuredP99 = 31462, 43901 // ms, from that file's e2e_ms
	if math.Abs(*r.E2E.P50/measuredP50-1) > 0.15 || math.Abs(*r.E2E.P99/measuredP99-1) > 0.15 {
		t.Errorf("end to end: p50 %.0f ms and p99 %.0f ms", *r.E2E.P50, *r.E2E.P99)
	}
}
