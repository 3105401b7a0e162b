package sim_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"moesim/sim"
)

// sample returns how many scenarios a test generates. MOESIM_THOROUGH gives the samples that the docs report.
func sample(usual, thorough int) int {
	if os.Getenv("MOESIM_THOROUGH") != "" {
		return thorough
	}
	return usual
}

// deployment draws a deployment and its lengths, and returns them with their capacity.
func deployment(t *testing.T, rng *rand.Rand) (settings string, capacity float64) {
	pick := func(choices ...string) string { return choices[rng.IntN(len(choices))] }
	settings = fmt.Sprintf("seed=%d ", rng.IntN(1000)) + pick(
		"model.name=mixtral-8x7b layout=tp2", "model.name=mixtral-8x7b layout=dp8+ep", "model.name=qwen3-30b-a3b layout=tp2",
		"model.name=deepseek-v3 cluster.gpu=h200 layout=tp8", "model.name=deepseek-v3 cluster.gpu=h200 layout=dp8+ep",
		"model.name=gpt-oss-120b cluster.gpu=h200 layout=tp4", "model.name=mixtral-8x7b layout=tp2/tp2",
	) + pick("", "", " engine.name=sglang", " engine.name=trtllm") + pick(
		"", " workload.input_tokens=1024 workload.output_tokens=256", " workload.input_tokens=2k..6k workload.output_tokens=200..800",
		" workload.input_tokens=100..500 workload.output_tokens={dist='lognormal',median=200,sigma=1,max=4000}",
	)
	return settings, *simulate(t, configure(t, settings, "workload.rate=0.01 workload.requests=1")).CapacityPerS
}

func rate(perS float64) string { return fmt.Sprintf("workload.rate=%.5g", perS) }

func TestDefaultsAgreeWithARunTwentyTimesAsLong(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	worst := map[string]float64{}
	for range sample(3, 80) {
		settings, capacity := deployment(t, rng)
		share := 0.1 + 0.8*rng.Float64()
		load := rate(share * capacity)
		if rng.IntN(3) == 0 {
			load = fmt.Sprint("workload.concurrency=", 4<<rng.IntN(6))
		}
		short := simulate(t, configure(t, settings, load))
		long := simulate(t, configure(t, settings, load, fmt.Sprint("workload.requests=", 20*short.Requests.Offered)))
		if !short.Window.Steady || short.Overloaded {
			t.Errorf("%s %s: the window is %+v", settings, load, short.Window)
		}
		for _, f := range []struct {
			name             string
			got, want, bound float64
		}{
			{"throughput", *short.OutputTokensPerS, *long.OutputTokensPerS, 0.05},
			{"p50 TPOT", *short.TPOT.P50, *long.TPOT.P50, 0.05},
			{"p99 TPOT", *short.TPOT.P99, *long.TPOT.P99, 0.05},
			{"p99 TTFT", *short.TTFT.P99, *long.TTFT.P99, 0.15},
		} {
			gap := math.Abs(f.got/f.want - 1)
			worst[f.name] = max(worst[f.name], gap)
			if gap > f.bound {
				t.Errorf("%s %s (%.2f of capacity, %d requests): %s is %.4g, and %.4g in the long run", settings, load, share, short.Requests.Offered, f.name, f.got, f.want)
			}
		}
	}
	t.Log("the largest gaps:", worst)
}

// The oracle is the middle of a long run whose queue grows throughout.
func TestOverloadDoesNotDependOnTheLength(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	for range sample(3, 40) {
		settings, capacity := deployment(t, rng)
		seconds := 60000 / (1.25 * capacity)
		window := fmt.Sprintf("measure.from=%.0fs measure.until=%.0fs", seconds/2, seconds)
		load := rate(1.05 * *run(t, settings, rate(1.25*capacity), window, "workload.requests=60000").RequestsPerS)
		for _, length := range []string{"", "workload.requests=50", "workload.requests=50 measure.steady=false"} {
			r := simulate(t, configure(t, settings, load, length, "slo.ttft_p99=1h"))
			if !r.Overloaded || r.KeepsUp || r.SLO.Met || r.Window.Steady {
				t.Errorf("%s %s %s: not overloaded, at a capacity of %.4g", settings, load, length, *r.CapacityPerS)
			}
		}
	}
}

// Round-robin is left out. It evens out each replica's arrivals, so that fewer
// prompts share a step, and decodes do wait longer: see docs/method.md.
func TestTwiceTheReplicasCarryTwiceTheRate(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 8))
	for range sample(2, 40) {
		settings, capacity := deployment(t, rng)
		share := 0.1 + 0.8*rng.Float64()
		settings += " engine.request_router=least-loaded"
		one, two := configure(t, settings, rate(share*capacity)), configure(t, settings, rate(2*share*capacity))
		two.Serve.Layout.Replicas *= 2
		if two.Prefill != nil {
			two.Prefill.Layout.Replicas *= 2
		}
		e := sim.NewEffect(simulate(t, two), simulate(t, one)).Ratio
		if ratios := []float64{*e.TTFTP50, *e.TTFTP99, *e.TPOTP50, *e.TPOTP99}; slices.Max(ratios) > 1.05 {
			t.Errorf("%s at %.2f of capacity: latency changes by %.3v", settings, share, ratios)
		}
	}
}

func TestFixedLengthsDoNotKeepClientsInPhase(t *testing.T) {
	for _, layout := range []string{"layout=tp8", "layout=dp8+ep"} {
		const settings = "model.name=deepseek-v3 cluster.gpu=h200 workload.concurrency=128 workload.input_tokens=1024"
		fixed := simulate(t, configure(t, settings, layout, "workload.output_tokens=256"))
		varied := simulate(t, configure(t, settings, layout, "workload.output_tokens=230..282"))
		between(t, layout+": TPOT", *fixed.TPOT.Mean / *varied.TPOT.Mean, 0.95, 1.05)
		between(t, layout+": throughput", *fixed.OutputTokensPerS / *varied.OutputTokensPerS, 0.95, 1.05)
	}
}

// Little's law holds only if the window neither loses long requests nor favours them.
func TestTheWindowKeepsLongRequests(t *testing.T) {
	r := simulate(t, configure(t, "layout=tp8 workload.concurrency=512 workload.output_tokens={dist='lognormal',median=100,sigma=1.2,max=8000}"))
	between(t, "clients by Little's law", *r.RequestsPerS**r.E2E.Mean/1000, 0.97*512, 1.03*512)
	between(t, "the opening burst over the steady tail", *r.Startup.TTFT.Max / *r.TTFT.P99, 5, math.Inf(1))
	equal(t, "requests of the burst", r.Startup.TTFT.Count, 512)
	var assignments int64
	for _, n := range r.Skew.ExpertLoads[0] {
		assignments += n
	}
	between(t, "routed tokens over those of the window", float64(assignments)/2/float64(r.InputTokens+r.OutputTokens), 0.97, 1.03)
}

func TestTooFewRequestsClaimNothing(t *testing.T) {
	for _, load := range []string{"workload.concurrency=64 workload.requests=128", "workload.rate=12 workload.requests=150"} {
		r := simulate(t, configure(t, "layout=tp2 slo.ttft_p99=1h", load))
		whole := simulate(t, configure(t, "layout=tp2 slo.ttft_p99=1h measure.steady=false", load))
		if r.Window.Steady || r.Window.Unsteady != sim.TooFewRequests || r.KeepsUp || r.SLO.Met || !whole.SLO.Met {
			t.Errorf("%s: %+v, %+v", load, r.Window, r.SLO)
		}
		equal(t, load+": mean time", *r.E2E.Mean, *whole.E2E.Mean)
	}
}

func TestABacklogOfMinutesIsNotKeptUpWith(t *testing.T) {
	r := simulate(t, configure(t, "layout=tp2 workload.rate=2 workload.requests=6000 workload.schedule=[{at='10s',rate=200},{at='30s',rate=2}]"))
	if r.LongestQueueS < 120 || r.KeepsUp || !r.Overloaded {
		t.Errorf("after a queue of %.0f s, keeps up is %v and overloaded %v", r.LongestQueueS, r.KeepsUp, r.Overloaded)
	}
}

func TestRepeatingGivesTheSameFigures(t *testing.T) {
	for _, load := range []string{"workload.concurrency=32", "workload.rate=10", "workload.rate=100", "workload.concurrency=32 faults.0.at=20s faults.0.slowdown=2"} {
		c := configure(t, "layout=tp2", load)
		first := simulate(t, c)
		again := simulate(t, c.Repeating(first))
		equal(t, load+": requests", again.Requests, first.Requests)
		equal(t, load+": mean time", *again.E2E.Mean, *first.E2E.Mean)
	}
}
