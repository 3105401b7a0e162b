package sim_test

import (
	"testing"

	"moesim/sim"
)

func TestStretchesKeepToSingleSteps(t *testing.T) {
	const mixtral, deepSeek = smallMixtral + " model.layers=16 ", smallDeepSeek + " model.layers=9 cluster.gpu=h200 "
	const whole = " measure.steady=false "
	few := closedLoop(6, 120, 2000, 400) + whole
	light := "workload.rate=1 workload.requests=300 " + lengths(500, 600) + whole
	for _, settings := range []string{
		mixtral + "layout=tp2 " + few,
		mixtral + "layout=tp2 layout.replicas=3 " + light,
		mixtral + "layout=dp4+ep engine.draft_tokens=2 " + closedLoop(6, 400, 2000, 400) + whole,
		mixtral + "layout=dp4+ep engine.dp_prefill_wait=20 engine.request_router=least-loaded " + light + "workload.requests=3000",
		mixtral + "layout=dp4+ep engine.dp_prefill_wait=20 engine.max_running_requests=3 " + closedLoop(40, 1500, 500, 300) + whole,
		mixtral + "layout=dp2+ep engine.dp_prefill_wait=20 engine.kv_tokens=3000 " + closedLoop(16, 3000, 500, 300) + whole,
		mixtral + "layout=tp2 engine.name=sglang engine.admit_interval=10 " + light + "workload.requests=1500",
		mixtral + "layout=tp2 engine.max_running_requests=2 " + few,
		mixtral + "layout=tp2 prefill=tp2 " + light,
		mixtral + `layout=dp4+ep faults=[{rank=1,slowdown=2,at="20s",for="50s"}] measure.from=10s measure.until=100s ` + light,
		deepSeek + "layout=dp8+ep skew.drift=60s " + light,
		deepSeek + "layout=dp8+ep balance.eplb=periodic balance.interval=3000 balance.redundant_experts=16 " + few + "workload.requests=1500",
	} {
		t.Run(settings, func(t *testing.T) {
			c := configure(t, settings)
			got, want := simulate(t, c), simulate(t, sim.StepByStep(c))
			within(t, "steps", float64(got.Steps), float64(want.Steps), 0.015)
			within(t, "tokens", float64(got.OutputTokens), float64(want.OutputTokens), 0.002)
			within(t, "gaps", float64(got.ITL.Count), float64(want.ITL.Count), 0.015)
			within(t, "throughput", *got.OutputTokensPerS, *want.OutputTokensPerS, 0.01)
			within(t, "mean TPOT", *got.TPOT.Mean, *want.TPOT.Mean, 0.01)
			within(t, "median ITL", *got.ITL.P50, *want.ITL.P50, 0.015)
			within(t, "mean TTFT", *got.TTFT.Mean, *want.TTFT.Mean, 0.03)
			within(t, "time in experts and collectives", routedSeconds(got), routedSeconds(want), 0.015)
			within(t, "mean KV use", meanKVUse(got), meanKVUse(want), 0.03)
		})
	}
}

func meanKVUse(r *sim.Result) (mean float64) {
	for _, p := range r.Series {
		mean += p.KVUse / float64(len(r.Series))
	}
	return mean
}
