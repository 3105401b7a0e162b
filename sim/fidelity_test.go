package sim_test

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"moesim/sim"
)

var fullSize = flag.Bool("full-size", false, "also hold pooled against exact on whole models, which takes minutes")

// holdPooledToExact runs the same requests in both fidelities.
func holdPooledToExact(t *testing.T, settings ...string) {
	// Whether a request comes just before a report or just after decides its rank under vLLM's balancer.
	c := configure(t, append(settings, "engine.request_router=least-loaded")...)
	pooled := simulate(t, c)
	c.Fidelity = sim.Exact
	exact := simulate(t, c)
	within(t, "throughput", *pooled.OutputTokensPerS, *exact.OutputTokensPerS, 0.02)
	within(t, "mean TPOT", *pooled.TPOT.Mean, *exact.TPOT.Mean, 0.02)
	within(t, "p99 TPOT", *pooled.TPOT.P99, *exact.TPOT.P99, 0.05)
	within(t, "time in experts and collectives", routedSeconds(pooled), routedSeconds(exact), 0.03)
	within(t, "step max/mean", *pooled.Skew.StepRankMaxOverMean, *exact.Skew.StepRankMaxOverMean, 0.05)
	near(t, "the share dropped", *pooled.Skew.DroppedFraction, *exact.Skew.DroppedFraction, 0.01)
}

// routedSeconds shows a gap even where the host sets the pace of steps.
func routedSeconds(r *sim.Result) (sum float64) {
	for _, rank := range r.Ranks {
		sum += (rank.Time.Experts + rank.Time.Communication) * r.DurationS
	}
	return sum
}

func TestPooledKeepsToExact(t *testing.T) {
	const deepSeek, mixtral = smallDeepSeek + " model.layers=9 cluster.gpu=h200 ", smallMixtral + " model.layers=16 "
	small, medium, large := closedLoop(3, 30, 16, 60), closedLoop(40, 160, 24, 40), closedLoop(512, 1024, 200, 16)+" measure.phase=decode"
	prompts := closedLoop(24, 60, 1000, 10)
	steady := func(batch int) string { // between points of the coarse grid
		return fmt.Sprintf("measure.phase=decode workload.concurrency=%d workload.requests=%[1]d workload.input_tokens=50 workload.output_tokens=150", batch)
	}
	for _, settings := range [][2]string{
		{mixtral + "layout=tp2", small},
		{mixtral + "layout=dp8+ep skew.loads=[160,64,64,64,48,40,40,32]", large},
		{mixtral + "layout=tp4+ep2 skew.kind=zipf", medium},
		{mixtral + "layout=dp2xpp2+ep engine.name=sglang skew.kind=dirichlet", medium},
		{mixtral + `layout=dp4+ep faults=[{rank=1,slowdown=2}] engine.draft_tokens=2`, medium},
		{mixtral + "layout=dp8+ep skew.loads=[160,64,64,64,48,40,40,32]", steady(288)},
		{mixtral + "layout=dp8+ep skew.loads=[160,64,64,64,48,40,40,32] balance.capacity_factor=1", steady(560)},
		{mixtral + "layout=dp4+ep balance.capacity_factor=1", steady(9)},
		{deepSeek + "layout=tp8", small},
		{deepSeek + "layout=tp8+ep skew.kind=uniform", medium},
		{deepSeek + "layout=tp2xdp4+ep layout.all2all=nvl-one-sided", medium},
		{deepSeek + "layout=dp32+ep layout.all2all=deepep-ll", small},
		{deepSeek + "layout=dp32+ep layout.all2all=deepep-ht", prompts},
		{deepSeek + "layout=dp8+ep layout.all2all=deepep-ll skew.phase_shift=0.5", prompts},
		{deepSeek + "layout=dp8+ep layout.all2all=deepep layout.overlap=true engine.overlap_tokens=8", large},
		{deepSeek + "layout=dp16+ep layout.all2all=deepep-ll balance.eplb=static balance.redundant_experts=32", large},
		{deepSeek + "layout=dp16+ep balance.eplb=periodic balance.interval=60 balance.window=30 balance.redundant_experts=16", medium},
		{deepSeek + "layout=dp8+ep balance.capacity_factor=1.25", medium},
		{deepSeek + "layout=dp8+ep skew.drift=300ms balance.eplb=static", medium},
		{deepSeek + "layout=dp8+ep skew.phase_shift=1 skew.shift_at=400ms", medium},
	} {
		_, name, _ := strings.Cut(settings[0], "layout=")
		t.Run(name, func(t *testing.T) { holdPooledToExact(t, settings[:]...) })
	}
}

func TestPooledKeepsToExactAtFullSize(t *testing.T) {
	if !*fullSize {
		t.Skip("run with -full-size")
	}
	const deepSeek = "model.name=deepseek-v3 cluster.gpu=h200 "
	for _, settings := range [][2]string{
		{"skew-example", closedLoop(256, 1000, 512, 128)},
		{"bench-moe", closedLoop(64, 200, 200, 100)},
		{deepSeek + "layout=tp8", closedLoop(2, 40, 200, 100)},
		{deepSeek + "layout=dp32+ep layout.all2all=deepep", closedLoop(128, 300, 400, 100)},
		{deepSeek + "layout=dp32+ep layout.all2all=deepep-ht", closedLoop(32, 64, 2000, 20)},
		{deepSeek + "layout=dp32+ep layout.all2all=deepep-ll measure.phase=decode skew.drift=4s balance.eplb=periodic balance.interval=100 balance.window=50 balance.redundant_experts=32",
			closedLoop(512, 1500, 1000, 100)},
	} {
		t.Run(settings[0], func(t *testing.T) { holdPooledToExact(t, settings[:]...) })
	}
}
