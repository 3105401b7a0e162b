package sim_test

import (
	"fmt"
	"slices"
	"testing"

	"moesim/sim"
)

func TestSlowRankSlowsItsOwnReplicaOnly(t *testing.T) {
	meanTPOT := func(settings ...string) map[int]float64 {
		c := configure(t, append(settings, "model.name=mixtral-8x7b engine.request_router=round-robin workload.rate=20 workload.requests=200", lengths(200, 50))...)
		_, records := recorded(t, c)
		sums := map[int]float64{}
		for _, r := range records {
			sums[r.Replica+r.DPRank] += r.TPOT.Seconds()
		}
		return sums
	}
	const fault = "faults=[{rank=3,slowdown=3}]"
	for layout, slowed := range map[string]func(int) bool{"4xtp2": func(replica int) bool { return replica == 1 }, "dp8+ep": func(int) bool { return true }} {
		healthy := meanTPOT("layout=" + layout)
		for i, tpot := range meanTPOT("layout="+layout, fault) {
			if what := fmt.Sprint("the slowing of batch ", i, " of ", layout); slowed(i) {
				between(t, what, tpot/healthy[i], 1.4, 6)
			} else {
				near(t, what, tpot/healthy[i], 1, 0.02)
			}
		}
	}
}

func TestPrefillOutageLosesCachesThatHaveNotMoved(t *testing.T) {
	// The decode side takes one request at a time, so by the outage all others wait there with their caches left behind.
	const settings = "layout=tp1 prefill=tp1 engine.max_running_requests=1 workload.concurrency=8 workload.requests=8 " +
		"workload.input_tokens=100 workload.output_tokens=20000"
	r := run(t, smallMixtral, settings, `faults=[{rank=1,at="2s",down_for="1s"}]`)
	equal(t, "the count of requests", r.Requests, sim.Requests{Offered: 8, Completed: 1, Failed: 7})
	r = run(t, smallMixtral, settings, `faults=[{rank=1,at="2s",down_for="1s",retry=true}]`)
	equal(t, "the count with retries", r.Requests, sim.Requests{Offered: 8, Completed: 8, Retried: 7})
}

func TestOutageTakesBackOnlyTheTokensOfTheWindow(t *testing.T) {
	// Each replica has one request. The long one fails after the window has closed.
	trace := writeFile(t, "trace.csv", "arrival_s,input_tokens,output_tokens\n0,10,30000\n0,10,300\n")
	settings := smallMixtral + " layout=2xtp1 measure.until=4s workload.trace=" + trace
	equal(t, "the tokens of the request that completed", float64(run(t, smallMixtral, "layout=2xtp1 workload.trace="+trace,
		`faults=[{rank=0,at="10s",down_for="1s"}]`).OutputTokens), 300)
	within(t, "the same in a window", float64(run(t, settings, `faults=[{rank=0,at="10s",down_for="1s"}]`).OutputTokens), 300, 0.25)
}

func TestFaultAtTheVeryStart(t *testing.T) {
	r := run(t, smallMixtral, "layout=tp1 measure.phase=decode engine.first_token=prefill faults=[{rank=0,slowdown=2}]",
		"workload.concurrency=4 workload.requests=4 workload.output_tokens=5")
	equal(t, "the tokens out", r.OutputTokens, 20)
}

func TestAnOutageIsDowntimeAndNotIdleness(t *testing.T) {
	const load = "workload.rate=20 workload.requests=200 measure.from=3s measure.until=8s "
	const elastic = "layout=dp4+ep layout.all2all=deepep-ll engine.name=sglang balance.eplb=static balance.redundant_experts=8 balance.elastic=true"
	for layout, down := range map[string][]int{"layout=2xtp2": {2, 3}, elastic: {3}} {
		r := run(t, smallMixtral, load+layout, lengths(100, 20), `faults=[{rank=3,at="2s",down_for="3s",retry=true}]`)
		equal(t, "the faults", marshal(t, r.Faults), marshal(t, []sim.FaultSpan{{Kind: sim.Outage, Ranks: down, FromS: 2, UntilS: 5}}))
		for _, rank := range r.Ranks {
			want := 0.0
			if slices.Contains(down, rank.Rank) {
				want = 2.0 / 5 // of the window
			}
			near(t, fmt.Sprint("the downtime of rank ", rank.Rank), rank.Time.Down, want, 0.001)
			between(t, "its idleness", rank.IdleFraction, 0, 1-want)
		}
	}
}
