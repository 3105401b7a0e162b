package sim_test

import (
	"context"
	"fmt"
	"log"

	"moesim/scenarios"
	"moesim/sim"
)

func builtin(name string) sim.Config {
	scenario, err := scenarios.Load(name)
	if err != nil {
		log.Fatal(err)
	}
	resolved, err := scenario.Resolve()
	if err != nil {
		log.Fatal(err)
	}
	return resolved.Config
}

func ExampleRun() {
	config := builtin("skew-example") // from scenarios.Load and Scenario.Resolve
	config.Workload.Requests = 1000

	result, err := sim.Run(context.Background(), config)
	if err != nil {
		log.Fatal(err)
	}
	hottest := result.Skew.OverloadedExperts[0]
	fmt.Println(result.Requests.Completed, "requests on", result.Layout)
	fmt.Printf("expert %d, on rank %d, takes %.1f times the mean load\n", hottest.Expert, hottest.Rank, hottest.LoadOverMean)
	// Output:
	// 1000 requests on dp8+ep
	// expert 0, on rank 0, takes 2.5 times the mean load
}

func ExamplePlace() {
	config := builtin("toy-ep8") // from scenarios.Load and Scenario.Resolve

	placement, err := sim.Place(config, sim.DefaultTokens)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("fits:", placement.Fits)
	fmt.Println(placement.Sum)
	// Output:
	// fits: true
	// weights 29.80 + reserve 20.00 = 49.80 GiB a GPU, of 80.00 GiB usable
}
