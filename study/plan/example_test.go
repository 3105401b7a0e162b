package plan_test

import (
	"context"
	"fmt"
	"log"

	"moesim/scenarios"
	"moesim/study/plan"
)

// The fewest H100s that serve Mixtral at 2 requests a second. Its weights alone need two.
func ExampleSearch() {
	s := scenarios.Scenario{}.With("example",
		scenarios.Setting{Key: "model.name", Value: "mixtral-8x7b"},
		scenarios.Setting{Key: "cluster.gpu", Value: "h100"},
		scenarios.Setting{Key: "workload.rate", Value: 2},
		scenarios.Setting{Key: "workload.output_tokens", Value: 32},
		scenarios.Setting{Key: "slo.ttft_p99", Value: "1s"})
	p, err := plan.Search(context.Background(), plan.Request{Scenarios: []scenarios.Scenario{s}, MaxGPUs: 3, MaxPP: 1})
	if err != nil {
		log.Fatal(err)
	}
	if p.Best == nil {
		log.Fatal("nothing meets the SLO")
	}
	fmt.Println(p.Best.GPUs, "x", p.Best.GPU, "meet the SLO:", p.Best.Result.SLO.Met)
	// Output: 2 x h100 meet the SLO: true
}
