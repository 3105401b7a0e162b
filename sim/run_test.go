package sim_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"moesim/internal/metrics"
	"moesim/sim"
)

// oneAtATime is a single server with a fixed service time: a dense model, and
// a host that waits for each step.
const (
	oneServer  = "model.name=llama-3.1-8b layout=tp1 engine.max_running_requests=1 engine.async_scheduling=false "
	oneAtATime = oneServer + "workload.input_tokens=2000 workload.output_tokens=4 "
)

// alone returns how long a request takes to reach an idle scheduler, and to be served there.
func alone(t *testing.T) (front, service float64) {
	_, records := recorded(t, configure(t, oneAtATime, "workload.concurrency=1 workload.requests=1"))
	return records[0].Queue.Seconds(), (records[0].E2E - records[0].Queue).Seconds()
}

// Pollaczek and Khinchine: the mean wait of M/D/1 is rho / (2 (1 - rho)) service times.
func TestQueueMatchesMD1(t *testing.T) {
	front, service := alone(t)
	for _, rho := range []float64{0.3, 0.7} {
		r := run(t, oneAtATime, fmt.Sprintf("workload.requests=250000 workload.rate=%g", rho/service))
		within(t, "the mean wait", *r.E2E.Mean/1000-front-service, service*rho/(2*(1-rho)), 0.03)
		within(t, "the share of time without work", r.Ranks[0].Time.NoWork, 1-rho, 0.03)
	}
}

// Little's law: requests in the system, averaged over time, are throughput times latency.
func TestSeriesObeysLittlesLaw(t *testing.T) {
	r := run(t, smallMixtral, "layout=dp2+ep engine.max_batched_tokens=256 engine.max_running_requests=8 workload.rate=60 workload.requests=2000 measure.steady=false", lengths(1000, 30))
	var requestSeconds, start float64
	for _, p := range r.Series {
		length := 2 * (p.Seconds - start)
		requestSeconds, start = requestSeconds+(p.Queued+p.Running)*length, start+length
	}
	within(t, "the mean number in the system", requestSeconds/r.DurationS, *r.RequestsPerS**r.E2E.Mean/1000, 1e-4)
}

func TestPercentilesMatchTheRequests(t *testing.T) {
	r, records := recorded(t, configure(t, smallMixtral, "layout=tp2 workload.rate=300 workload.requests=700", lengths(800, 60)))
	var latencies []time.Duration
	for _, record := range records {
		latencies = append(latencies, record.TTFT)
	}
	slices.Sort(latencies)
	index, fraction := math.Modf(0.99 * float64(len(latencies)-1))
	below, above := metrics.Milliseconds(latencies[int(index)]), metrics.Milliseconds(latencies[int(index)+1])
	within(t, "p99 TTFT", *r.TTFT.P99, below+fraction*(above-below), 0.001)
}

func TestSameSeedSameBytes(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var configs []sim.Config
	var want []string
	for _, layout := range []string{
		"layout=tp8", "layout=2xdp8+ep balance.eplb=periodic balance.interval=40", "layout=dp4+ep fidelity=exact engine.draft_tokens=2",
		`layout=dp8+ep prefill=2xtp4 faults=[{rank=8,at="100ms",down_for="50ms",retry=true}]`,
	} {
		c := configure(t, smallDeepSeek, layout, "skew.drift=100ms skew.phase_shift=0.5", closedLoop(32, 100, 100, 40))
		configs, want = append(configs, c), append(want, marshal(t, simulate(t, c)))
	}
	for _, procs := range []int{1, 4} {
		runtime.GOMAXPROCS(procs)
		var pools sim.Pools
		var group sync.WaitGroup
		for i := range 2 * len(configs) {
			group.Go(func() {
				c := configs[i/2]
				c.Pools, c.TimelineSteps = &pools, []int64{3}
				if r, err := sim.Run(t.Context(), c); err != nil || marshal(t, r) != want[i/2] {
					t.Errorf("%s differs with shared pools on %d cores (error: %v)", c.LayoutName(), procs, err)
				}
			})
		}
		group.Wait()
	}
	configs[0].Seed++
	equal(t, "another seed giving the same bytes", marshal(t, simulate(t, configs[0])) == want[0], false)
}

func TestRunStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c := configure(t, smallMixtral, "layout=tp1 workload.requests=100000000")
	c.OnRequest = func(sim.Record) { cancel() }
	if _, err := sim.Run(ctx, c); !errors.Is(err, context.Canceled) {
		t.Errorf("the error is %v", err)
	}
}

func TestOverloadIsFlaggedAboveCapacity(t *testing.T) {
	_, service := alone(t)
	for _, c := range []struct {
		load, burstiness float64
		requests         int
	}{
		{0.5, 1, 20}, {0.8, 1, 100}, {0.9, 1, 2000}, {0.5, 0.05, 500}, {0.7, 0.1, 2000},
		{1.2, 1, 2000}, {2, 1, 100}, {2, 0.2, 1000}, {10, 1, 50}, {40, 1, 500}, {55, 1, 500}, {80, 1, 500}, {1e4, 1, 500},
	} {
		wrong := 0
		for seed := range 10 {
			r := run(t, oneAtATime, fmt.Sprintf("seed=%d workload.requests=%d workload.rate=%g workload.burstiness=%g", seed, c.requests, c.load/service, c.burstiness))
			if r.Overloaded != (c.load > 1) {
				wrong++
			}
		}
		equal(t, fmt.Sprintf("the number of wrong verdicts for %+v", c), wrong, 0)
	}
	equal(t, "a closed loop being overloaded", run(t, oneAtATime, "workload.concurrency=300 workload.requests=300").Overloaded, false)
}

func TestOverloadInTraces(t *testing.T) {
	_, service := alone(t)
	for _, c := range []struct {
		name       string
		arrival    func(i int) int // in service times
		overloaded bool
	}{
		{"bursts that drain", func(i int) int { return i / 100 * 150 }, false},
		{"a burst early on", func(i int) int { return 2 * max(i-200, min(i, 50)) }, false},
		{"a burst in the last quarter that drains", func(i int) int { return 3 * max(i-60, min(i, 450)) }, false},
		{"bursts that pile up", func(i int) int { return i / 100 * 50 }, true},
		{"a rate that passes capacity for the last third of the time", func(i int) int { return min(2*i, 300+i/3) }, true},
		{"all at once", func(int) int { return 0 }, true},
	} {
		var text strings.Builder
		text.WriteString("arrival_s,input_tokens,output_tokens\n")
		for i := range 600 {
			fmt.Fprintf(&text, "%f,2000,4\n", float64(c.arrival(i))*service)
		}
		equal(t, c.name, run(t, oneServer, "workload.trace="+writeFile(t, "trace.csv", text.String())).Overloaded, c.overloaded)
	}
}

func TestRequestsThatCanNeverFitAreRejected(t *testing.T) {
	for _, limit := range []string{"engine.kv_tokens=1024", "model.max_context=1025", "engine.name=trtllm engine.max_batched_tokens=1024 engine.max_running_requests=8"} {
		r, records := recorded(t, configure(t, smallMixtral, "layout=tp1", limit, closedLoop(8, 100, 1024, 1), "workload.output_tokens=1"))
		for _, record := range records {
			equal(t, fmt.Sprintf("with %s, rejecting %d tokens", limit, record.Input), record.Fate == sim.Rejected, record.Input > 1024)
		}
		between(t, "the number rejected", float64(r.Requests.Rejected), 30, 70)
	}
}

func TestPipelineKeepsTheLimitOnRequests(t *testing.T) {
	r := run(t, smallMixtral, "layout=tp1xpp4 engine.max_running_requests=10", closedLoop(64, 200, 100, 100))
	most := slices.MaxFunc(r.Series, func(a, b metrics.Point) int { return int(1000 * (a.Running - b.Running)) })
	near(t, "the most requests running", most.Running, 10, 0.01)
}

func TestDraftsYieldTheirExpectedTokens(t *testing.T) {
	r := run(t, smallMixtral, "layout=tp1 engine.draft_tokens=2 engine.acceptance=[0.8,0.5]", closedLoop(1, 10, 10, 4000))
	within(t, "tokens a step", float64(r.OutputTokens)/float64(r.Steps), 1+0.8+0.8*0.5, 0.02)
}
