package compare_test

import (
	"context"
	"fmt"
	"log"

	"moesim/scenarios"
	"moesim/study/compare"
)

// Two ways to use four GPUs, for a lone client.
func ExampleRun() {
	s := scenarios.Scenario{}.With("example",
		scenarios.Setting{Key: "model.name", Value: "qwen3-32b"},
		scenarios.Setting{Key: "compare.layouts", Value: []string{"tp4", "4xtp1"}},
		scenarios.Setting{Key: "compare.concurrency", Value: []int{1}})
	c, err := compare.Run(context.Background(), compare.Request{Scenario: s})
	if err != nil {
		log.Fatal(err)
	}
	for _, cell := range c.Cells {
		verdict := cell.Verdicts[compare.MeanTPOT]
		tpot := verdict.First.Estimates[compare.MeanTPOT]
		fmt.Printf("at concurrency %d, %s has the lowest TPOT over %d seeds\n", cell.Concurrency, verdict.Winner(), len(tpot.Samples))
	}
	// Output: at concurrency 1, tp4 has the lowest TPOT over 3 seeds
}
