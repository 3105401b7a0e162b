package scenarios_test

import (
	"context"
	"fmt"
	"log"

	"moesim/scenarios"
)

func Example() {
	s, err := scenarios.Load("skew-example")
	if err != nil {
		log.Fatal(err)
	}
	resolved, err := s.With("example", scenarios.Setting{Key: "workload.requests", Value: 1000}).Resolve()
	if err != nil {
		log.Fatal(err)
	}
	result, err := resolved.Run(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d requests on %s; the hottest expert has %.1f times the mean load\n", result.Requests.Completed, result.Layout, *result.Skew.ExpertMaxOverMean)
	// Output: 1000 requests on dp8+ep; the hottest expert has 2.5 times the mean load
}
