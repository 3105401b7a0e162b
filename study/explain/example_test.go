package explain_test

import (
	"context"
	"fmt"
	"log"

	"moesim/scenarios"
	"moesim/study/explain"
)

// A deployment that may run only 4 of its 32 clients' requests at once.
func ExampleRun() {
	resolved, err := scenarios.Scenario{}.With("example",
		scenarios.Setting{Key: "model.name", Value: "llama-3.1-8b"},
		scenarios.Setting{Key: "workload.concurrency", Value: 32},
		scenarios.Setting{Key: "engine.max_running_requests", Value: 4}).Resolve()
	if err != nil {
		log.Fatal(err)
	}
	e, err := explain.Run(context.Background(), resolved, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the largest cause:", e.Causes[0].Name)
	fmt.Println("the best remedy doubles throughput:", e.Remedies[0].Throughput > 2)
	// Output:
	// the largest cause: batch_limit
	// the best remedy doubles throughput: true
}
