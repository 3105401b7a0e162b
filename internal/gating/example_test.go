package gating_test

import (
	"fmt"
	"log"

	"moesim/internal/gating"
	"moesim/skew"
)

// One expert is hot. Four spare slots let EPLB copy it, and level four ranks.
func Example() {
	shape := gating.Shape{Layers: []int{0}, ModelLayers: 1, Experts: 8, TopK: 2}
	popularity, err := gating.New(skew.Config{Loads: []float64{160, 64, 64, 64, 48, 40, 40, 32}}, nil, shape, 1)
	if err != nil {
		log.Fatal(err)
	}
	shares := popularity.Shares(0, 0)
	fmt.Printf("max/mean %.1f\n", gating.MaxOverMean(shares[0]))
	fmt.Println("copies of expert 0:", len(skew.Balance(shares, 12, 4, 1, 1).Copies(0, 0)))
	// Output:
	// max/mean 2.5
	// copies of expert 0: 3
}
