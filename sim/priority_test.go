package sim_test

import (
	"fmt"
	"strings"
	"testing"

	"moesim/sim"
)

// traced runs rows of "arrival_ms,input_tokens,output_tokens,priority", and returns their records by row.
func traced(t *testing.T, settings string, rows ...string) (*sim.Result, map[int64]sim.Record) {
	t.Helper()
	path := writeFile(t, "trace.csv", "arrival_ms,input_tokens,output_tokens,priority\n"+strings.Join(rows, "\n"))
	r, records := recorded(t, configure(t, smallMixtral, "layout=tp1 workload.trace="+path, settings))
	byRow := map[int64]sim.Record{}
	for _, record := range records {
		byRow[record.ID] = record
	}
	return r, byRow
}

// Cobham's formula gives each class's mean wait at one server that never preempts.
func TestPriorityQueueWaitsAsCobhamSays(t *testing.T) {
	const server = smallMixtral + " layout=tp1 engine.max_running_requests=1 engine.async_scheduling=false workload.input_tokens=16 workload.output_tokens=100"
	const load = 0.7
	lone := run(t, server, "workload.concurrency=1 workload.requests=4")
	serviceMS := *lone.E2E.Mean - *lone.TTFT.Mean + *lone.TPOT.Mean
	r := run(t, server, fmt.Sprintf("workload.rate=%g workload.requests=30000", 1000*load/serviceMS),
		"workload.classes=[{name='first',priority=-1},{name='second'}]")
	residual := load * serviceMS / 2
	gap := residual/((1-load/2)*(1-load)) - residual/(1-load/2) // the front end delays both alike
	within(t, "how much longer the second class waits", *r.Classes[1].MeanQueueMS-*r.Classes[0].MeanQueueMS, gap, 0.1)
}

func TestOnlySGLangDisplacesARunningRequestAndOnlyBeyondItsMargin(t *testing.T) {
	for settings, want := range map[string]int{
		"engine.name=vllm": 0, "engine.name=sglang": 1, "engine.name=sglang engine.priority_margin=11": 0, "engine.name=sglang engine.priority_first=high": 0,
	} {
		_, records := traced(t, settings+" engine.max_running_requests=1", "0,100,2000,11", "300,100,10,0")
		equal(t, settings+": the first request's preemptions", records[0].Preemptions, want)
	}
}

func TestTheLastPriorityLosesItsBlocks(t *testing.T) {
	for policy, loser := range map[string]int64{"fcfs": 1, "priority": 0} {
		_, records := traced(t, "engine.kv_tokens=1024 engine.scheduling_policy="+policy, "0,100,600,5", "1,100,600,0")
		equal(t, policy+": the loser being preempted", records[loser].Preemptions > 0, true)
		equal(t, policy+": the other's preemptions", records[1-loser].Preemptions, 0)
	}
}

func TestAShortPromptPassesALongOneUnderTheThreshold(t *testing.T) {
	const budget = "engine.max_batched_tokens=2048 engine.max_running_requests=8 "
	rows := []string{"0,30000,1,0", "100,100,1,0"}
	plain, behind := traced(t, budget, rows...)
	capped, beside := traced(t, budget+"engine.long_prefill_tokens=1000", rows...)
	equal(t, "the steps without a threshold", plain.Steps, 15)
	equal(t, "the steps with one", capped.Steps, 30)
	between(t, "the short prompt's TTFT, over that without", float64(beside[1].TTFT)/float64(behind[1].TTFT), 0, 0.5)
}

func TestEachClassOfATraceIsHeldToItsOwnSLO(t *testing.T) {
	r, _ := traced(t, "slo.ttft_p99=1us workload.classes=[{name='gold',priority=1,slo={ttft_p99='9s'}}]", "0,9,9,1", "1,9,9,7", "2,9,9,1", "3,9,9,bulk", "4,9,9,")
	var got []string
	for _, class := range r.Classes {
		got = append(got, fmt.Sprint(class.Name, ":", class.TTFT.Count, ":", class.SLO.Met))
	}
	equal(t, "the classes", strings.Join(got, " "), "gold:2:true bulk:1:false other:1:false priority 7:1:false")
	equal(t, "the run's SLO being met", r.SLO.Met, false)
	near(t, "the good share", *r.SLO.GoodFraction, 0.4, 1e-9)
}
