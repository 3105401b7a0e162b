package sim_test

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"moesim/input"
	"moesim/sim"
)

func TestSizesPastALimitAreRefused(t *testing.T) {
	const deepSeek = "model.name=deepseek-v3 cluster.gpu=b300 "
	for settings, want := range map[string]string{
		deepSeek + "layout=dp256+ep model.layers=1024 model.experts=4096":                            "experts in all",
		deepSeek + "layout=2000xdp8+ep balance.eplb=periodic":                                        "counters",
		deepSeek + "layout=8xdp8+ep balance.eplb=periodic balance.interval=1":                        "counters",
		deepSeek + "layout=16384xtp8 fidelity=exact":                                                 "counters",
		"model.name=qwen3-30b-a3b layout=131072xtp1 engine.block_tokens=8192 engine.kv_tokens=16384": "counters",
		"workload.concurrency=5000000":                                                               "out of range",
	} {
		c, err := resolve(settings)
		if err == nil {
			_, err = sim.Run(t.Context(), c)
		}
		if !input.IsProblem(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}

func TestReplicasShareTheirTablesOfExperts(t *testing.T) {
	const replicas, table = 1000, 58 * 256 * 8
	c := configure(t, "model.name=deepseek-v3 cluster.gpu=b300 layout=1000xtp8 workload.requests=10 workload.output_tokens=2")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	simulate(t, c)
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / replicas; each > table/2 {
		t.Errorf("each replica takes %d bytes, and one table of counts takes %d", each, table)
	}
}

// A queue is first in, first out, so it hardly matters where its far end waits.
func TestABacklogPastTheLimitWaitsOutside(t *testing.T) {
	c := configure(t, smallMixtral, "layout=tp1 engine.max_running_requests=16 workload.rate=2000 workload.requests=3000 measure.steady=false", lengths(200, 40))
	want := simulate(t, c)
	got, _, err := sim.RunWithRoom(t.Context(), c, 100)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "completed", got.Requests.Completed, 3000)
	equal(t, "overloaded", got.Overloaded, true)
	equal(t, "the warning", strings.Contains(strings.Join(got.Warnings, " "), "waited outside"), true)
	within(t, "p99 TTFT", *got.TTFT.P99, *want.TTFT.P99, 0.01)
	for _, p := range got.Series {
		if p.Queued > 100 {
			t.Fatalf("%g requests are queued", p.Queued)
		}
	}
}

func TestALaunchBoundStepIsBlamedOnTheHost(t *testing.T) {
	const eager = "model.name=qwen3-30b-a3b layout=tp2 engine.graphs=off workload.concurrency=4 workload.requests=8 workload.input_tokens=16 workload.output_tokens=50"
	r, faster := run(t, eager), run(t, eager, "cluster.hbm_bandwidth=1000TB/s cluster.bf16_flops=100PFLOP/s")
	gain := 1 - *faster.TPOT.Mean / *r.TPOT.Mean
	shares := r.Limit.StepShares
	equal(t, "the limit", r.Limit.Resource, sim.Host)
	if blamed := shares[sim.HBM] + shares[sim.Compute] + shares[sim.KernelLatency]; gain > blamed+0.01 {
		t.Errorf("a far faster GPU saves %.2f of a step, and is blamed for only %.2f", gain, blamed)
	}
}

func TestTooManyFaultsAreRefused(t *testing.T) {
	c := configure(t, smallMixtral)
	c.Faults = slices.Repeat([]sim.Fault{{Slowdown: 2}}, sim.MaxFaults+1)
	equal(t, "refused", input.IsProblem(c.Validate()), true)
	c.Faults = c.Faults[1:]
	equal(t, "accepted at the limit", c.Validate() == nil, true)
}
