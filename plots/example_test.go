package plots_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"testing"

	"moesim/plots"
	"moesim/scenarios"
	"moesim/sim"
)

func simulate(builtin string) *sim.Result {
	scenario, err := scenarios.Load(builtin)
	if err != nil {
		log.Fatal(err)
	}
	resolved, err := scenario.Resolve()
	if err != nil {
		log.Fatal(err)
	}
	result, err := resolved.Run(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	return result
}

func ExampleRun() {
	for _, figure := range plots.Run(simulate("skew-example")) {
		if err := figure.Write(io.Discard, plots.SVG); err != nil {
			log.Fatal(err)
		}
		fmt.Println(figure.Name)
	}
	// Output:
	// latency-histogram
	// latency-cdf
	// latency-tail
	// rank-time
	// over-time
	// expert-load
	// expert-heat-map
	// layer-timeline
	// imbalance-over-time
}

// BenchmarkRun draws all the figures of a run. The targets are 500 ms as PNG and 60 ms as SVG.
func BenchmarkRun(b *testing.B) {
	result := simulate("bench-moe")
	for _, format := range []plots.Format{plots.PNG, plots.SVG, plots.PDF} {
		b.Run(string(format), func(b *testing.B) {
			for b.Loop() {
				for _, figure := range plots.Run(result) {
					if err := figure.Write(io.Discard, format); err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}
