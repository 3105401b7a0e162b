package sim_test

import (
	"math"
	"testing"
	"time"

	"moesim/sim"
)

func TestScheduledReplicasArePaidFromTheirStartAndServeAfterIt(t *testing.T) {
	r, records := recorded(t, configure(t, smallMixtral, "layout=tp2 workload.rate=50 workload.requests=1000 workload.prefix_tokens=64", lengths(200, 4),
		`autoscale.startup=3s autoscale.schedule=[{at="2s",replicas=3},{at="10s",replicas=1}]`))
	// Two further replicas of two GPUs live for 8 s, and drain within a few steps.
	near(t, "GPU-seconds", 3600*r.GPUHours, 2*r.DurationS+2*2*8, 0.1)
	first := map[int]sim.Record{}
	for _, record := range records {
		if record.Replica > 0 && (record.Arrival < 5*time.Second || record.Arrival > 10*time.Second) {
			t.Fatalf("replica %d took a request at %v", record.Replica, record.Arrival)
		}
		if _, seen := first[record.Replica]; !seen {
			first[record.Replica] = record
		}
	}
	equal(t, "the replicas that served", len(first), 3)
	equal(t, "a new replica's first cache hit", first[2].Cached, 0)
	equal(t, "the requests that completed", r.Requests.Completed, 1000)
}

func TestEachRoleSettlesAtTheRateOverItsTarget(t *testing.T) {
	c := configure(t, smallMixtral, "layout=tp1 layout.replicas=1 prefill=tp1 workload.rate=100", lengths(100, 4),
		"autoscale={max_replicas=9,target=40,startup='2s',interval='5s',cooldown='10s',prefill={target=22}}")
	r := simulate(t, c)
	for i, want := range []int{3, 5} {
		changes := r.Scaling[i].Changes
		equal(t, "the replicas of the "+string(r.Scaling[i].Role)+" role", changes[len(changes)-1].Serving, want)
	}
	fleets, err := sim.FixedFleets(t.Context(), c, r)
	if err != nil {
		t.Fatal(err)
	}
	peak := fleets[0]
	within(t, "the fixed fleet's GPU-hours", peak.GPUHours, float64(peak.Replicas[0]+peak.Replicas[1])*r.DurationS/3600, 0.01)
}

func TestTheDefaultTargetKeepsASteadyLoadWithinItsSLO(t *testing.T) {
	const deployment = smallMixtral + " layout=tp1 workload.input_tokens=2000 workload.output_tokens=8 slo.ttft_p99=150ms"
	r := run(t, deployment, "workload.rate=200 autoscale={max_replicas=64,startup='1s',interval='2s',cooldown='6s'} measure.from=10s workload.requests=4000")
	equal(t, "the SLO being met", r.SLO.Met, true)
	near(t, "the mean replicas", r.Scaling[0].MeanReplicas, math.Ceil(200/r.Scaling[0].Target), 1)
}

// Nearly all of these sessions are paused, so that the cache seems empty until it thrashes.
func TestTheDefaultScalerKeepsSessionsWithinTheirCaches(t *testing.T) {
	const holds = 60000 / (4000 + 9.5*150)
	const scaled = smallSessions + " engine.kv_tokens=60000 workload.sessions.pause=60s autoscale={max_replicas=64,startup='20s'} " +
		`workload.rate=0.02 workload.schedule=[{at="10m",rate=0.08}] workload.duration=1h`
	r := run(t, scaled)
	s := r.Scaling[0]
	between(t, "the target, over the contexts that a replica holds", s.Target/holds, 0.7/2, 1)
	equal(t, "thrashing, and that by KV use", [2]bool{r.Thrashes(), run(t, scaled, "autoscale.metric=kv").Thrashes()}, [2]bool{false, true})
	within(t, "the peak", float64(s.PeakReplicas), 0.08*19*60/s.Target, 0.25)
	within(t, "the first replicas", float64(s.Changes[0].Serving), math.Ceil(0.02*19*60/s.Target), 0.01)
}

func TestWithoutANumberOfReplicasTheFleetOpensAtTheSizeOfItsLoad(t *testing.T) {
	r := run(t, smallMixtral, "layout=tp1 workload.rate=100 workload.requests=200 autoscale.max_replicas=9 autoscale.target=30", lengths(100, 4))
	equal(t, "the first replicas", r.Scaling[0].Changes[0], sim.FleetChange{Serving: 4})
}
