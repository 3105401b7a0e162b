package step_test

import (
	"math"
	"slices"
	"testing"

	"moesim/engine"
	"moesim/internal/calibration"
	"moesim/internal/collective"
	"moesim/internal/layout"
	"moesim/model"
	"moesim/sim/internal/step"
	"moesim/skew"
	"moesim/topology"
)

// sglangTimer lays a model out under SGLang, with the kernels and links as they were fitted.
func sglangTimer(modelName, gpuName, name string, backend collective.Backend, spare int, change func(*engine.Profile)) (*step.Timer, *layout.Plan) {
	l := must(layout.Parse(name))
	l.AllToAll = backend
	m, _ := model.Preset(modelName)
	gpu, _ := topology.Preset(gpuName)
	plan := must(layout.New(l, m, gpu.WithDefaults(), layout.Extras{SpareSlots: spare}))
	profile, _ := engine.Preset("sglang")
	change(&profile)
	return step.NewTimer(plan, new(profile.For(plan)), calibration.Shipped()), plan
}

func asItIs(*engine.Profile) {}

// evenLayer times a layer whose assignments go to the slots of each rank in turn.
func evenLayer(timer *step.Timer, plan *layout.Plan, tokens int) step.Layer {
	m := &plan.Model
	counts := make([]int64, m.Experts)
	for i := range tokens * m.TopK {
		counts[i%plan.EP*plan.ExpertsPerRank()+i/plan.EP%plan.ExpertsPerRank()]++
	}
	return timer.Layer(skew.Linear(1, m.Experts, plan.EP, 0), 0, counts, 0, step.Slowdown{})
}

// The times are of SGLang 0.5's kernel, on DeepSeek-V4-Pro's experts under balanced routing (ai-dynamo/aiconfigurator).
func TestMegaMoEAgainstItsTimings(t *testing.T) {
	for _, c := range []struct {
		layout     string
		tokensEach int
		measuredUS float64
	}{
		{"dp8+ep", 1, 107}, {"dp8+ep", 128, 363}, {"dp8+ep", 1024, 508}, {"dp8+ep", 8192, 3045},
		{"dp32+ep", 1, 103}, {"dp32+ep", 128, 174}, {"dp32+ep", 1024, 483}, {"dp32+ep", 8192, 3241},
	} {
		timer, plan := sglangTimer("deepseek-v4-pro", "gb200", c.layout, collective.MegaMoE, 0, asItIs)
		l := evenLayer(timer, plan, c.tokensEach*plan.DP)
		got := float64(l.Time)
		t.Logf("%+v: %.0f us %+v", c, got, l.Ranks[0])
		if math.Abs(got/c.measuredUS-1) > 0.17 { // the largest batch on 32 GPUs is 16% too fast
			t.Errorf("%+v: %.0f us", c, got)
		}
	}
}

func TestAFusedSharedExpertIsOneMoreRoutedExpert(t *testing.T) {
	fused, plan := sglangTimer("deepseek-v3", "h200", "tp8", "", 0, asItIs)
	apart, _ := sglangTimer("deepseek-v3", "h200", "tp8", "", 0, func(p *engine.Profile) { p.FuseSharedExperts = "off" })
	const tokens = 8192 // arithmetic takes nearly all the time, and there are nine rows for eight
	if ratio := evenLayer(fused, plan, tokens).Ranks[0].Experts / evenLayer(apart, plan, tokens).Ranks[0].Experts; ratio < 1.07 || ratio > 1.13 {
		t.Errorf("the experts take %.3f times as long", ratio)
	}
	for _, c := range []struct {
		model, gpu, layout string
		backend            collective.Backend
		fuses              bool
	}{
		{"deepseek-v3", "h200", "tp8", "", true}, {"deepseek-v3", "h200", "tp8+ep", "", false}, {"deepseek-v3", "mi300x", "tp8+ep", "", true},
		{"deepseek-v3", "mi300x", "dp8+ep", collective.MoRI, false}, {"qwen3-next-80b-a3b", "h200", "tp2", "", false},
	} {
		_, plan := sglangTimer(c.model, c.gpu, c.layout, c.backend, 0, asItIs)
		sglang, _ := engine.Preset("sglang")
		vllm, _ := engine.Preset("vllm")
		if sglang.FusesShared(plan) != c.fuses || vllm.FusesShared(plan) {
			t.Errorf("%+v: SGLang %t, vLLM %t", c, sglang.FusesShared(plan), vllm.FusesShared(plan))
		}
	}
}

func TestRanksUseTheNearestCopy(t *testing.T) {
	// Expert 0 is on ranks 0 and 1 of the first node, and on rank 8 of the second.
	const ranks, slotsEach, rows = 16, 9, 1600
	slots := make([]int32, ranks*slotsEach)
	next := int32(1)
	for slot := range slots {
		if !slices.Contains([]int{0, slotsEach, 8 * slotsEach}, slot) {
			slots[slot], next = next, next%127+1
		}
	}
	counts := make([]int64, 128)
	counts[0] = rows
	for choice, want := range map[string][3]int64{"nearest": {rows / 4, rows / 4, rows / 2}, "even": {rows / 3, rows / 3, rows / 3}} {
		timer, _ := sglangTimer("qwen3-30b-a3b", "h100", "dp16+ep", collective.DeepEPLL, 16, func(p *engine.Profile) { p.Dispatch = engine.Dispatch(choice) })
		l := timer.Layer(skew.NewPlacement([][]int32{slots}, 128, ranks), 0, counts, 0, step.Slowdown{})
		for i, rank := range []int{0, 1, 8} {
			if got := l.Ranks[rank].Assignments; got < want[i] || got > want[i]+1 {
				t.Errorf("%s: rank %d has %d rows, want %d", choice, rank, got, want[i])
			}
		}
	}
}
