package sensitivity

import (
	"strings"
	"testing"

	"moesim/scenarios"
)

// Each deployment is starved of one resource, and must gain most from that one.
func TestTheScarceResourceGainsMost(t *testing.T) {
	const base = "model.name=mixtral-8x7b layout=tp2 workload.requests=128 workload.output_tokens=32 "
	for want, settings := range map[string]string{
		"hbm_bandwidth":      "workload.concurrency=4 workload.input_tokens=16",
		"hbm":                "cluster.hbm=54GiB workload.input_tokens=2000 workload.output_tokens=1000 workload.concurrency=128",
		"flops":              "cluster.bf16_flops=100TFLOP/s workload.input_tokens=4000",
		"scale_up_bandwidth": "cluster.scale_up_bandwidth=2GB/s",
		"nic_bandwidth":      "cluster.gpus_per_node=1 cluster.nic_bandwidth=1GB/s",
	} {
		var s scenarios.Scenario
		for assignment := range strings.FieldsSeq(base + settings) {
			s, _ = s.Set(assignment)
		}
		r, err := s.Resolve()
		if err != nil {
			t.Fatal(err)
		}
		result, err := r.Run(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		gains, err := Of(t.Context(), r.Config, result)
		if err != nil {
			t.Fatal(err)
		}
		best := gains[0]
		for _, g := range gains {
			if *g.Ratio.OutputTokensPerS > *best.Ratio.OutputTokensPerS {
				best = g
			}
		}
		if best.Resource != want {
			t.Errorf("short of %s, it gains most from %s", want, best.Resource)
		}
	}
}
