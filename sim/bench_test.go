package sim_test

import "testing"

func BenchmarkRun(b *testing.B) {
	for _, c := range []struct{ name, settings string }{
		{"bench-small", "bench-small"},
		{"bench-moe", "bench-moe"},
		{"bench-fleet", "bench-fleet"},
		{"open-loop", "model.name=deepseek-v3 cluster.gpu=h200 layout=dp8+ep workload.rate=10"},
		{"many-experts", "model.name=kimi-k3 cluster.gpu=gb300 layout=dp64+ep"},
		{"periodic-eplb", "model.name=deepseek-v3 cluster.gpu=h200 layout=dp32+ep layout.all2all=deepep balance.eplb=periodic balance.redundant_experts=32 " +
			"workload.requests=100000 workload.concurrency=4096 workload.input_tokens=1024 workload.output_tokens=1024"},
	} {
		b.Run(c.name, func(b *testing.B) {
			config := configure(b, c.settings)
			var steps int64
			b.ReportAllocs()
			for b.Loop() {
				steps += simulate(b, config).Steps
			}
			b.ReportMetric(float64(steps)/b.Elapsed().Seconds(), "steps/s")
		})
	}
}

// Ten times the steps take hardly any more allocations: only the pool grows, and ever more slowly.
func TestStepsDoNotAllocate(t *testing.T) {
	for _, layout := range []string{"layout=tp2", "layout=tp2xdp2+ep engine.draft_tokens=2", "layout=dp2xpp2+ep layout.all2all=deepep engine.name=sglang"} {
		allocations := func(output string) float64 {
			c := configure(t, smallMixtral, layout, "workload.concurrency=16 workload.requests=16 workload.input_tokens=100 workload.output_tokens="+output)
			return testing.AllocsPerRun(1, func() { simulate(t, c) })
		}
		between(t, layout+": allocations for each further token", (allocations("30000")-allocations("3000"))/27000, -0.02, 0.02)
	}
}
