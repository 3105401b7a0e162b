package sim_test

import "testing"

func TestFrontEndsShortenTheQueueAndNotALoneRequest(t *testing.T) {
	// One layer leaves the GPU so little to do that intake is the limit.
	const server = "model.name=llama-3.1-8b model.layers=1 measure.steady=false workload.output_tokens=2"
	ttft := func(load, frontEnds string) float64 {
		return *run(t, server, load, "engine.front_ends="+frontEnds).TTFT.Mean
	}
	const lone = "workload.concurrency=1 workload.requests=4 workload.input_tokens=8000"
	equal(t, "a lone request's TTFT with 8 front ends", ttft(lone, "8"), ttft(lone, "1"))

	const burst = "workload.concurrency=256 workload.requests=256 workload.input_tokens=200"
	between(t, "a burst's TTFT with 8 front ends, over that with 1", ttft(burst, "8")/ttft(burst, "1"), 1.0/8, 0.5)
}
