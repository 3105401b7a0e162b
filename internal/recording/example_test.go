package recording_test

import (
	"fmt"
	"log"

	"moesim/internal/recording"
)

func ExampleRead() {
	layers, _, err := recording.Read("testdata/counts.csv", recording.Model{MoELayers: []int{0, 1}, Layers: 2, Experts: 2, TopK: 1})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(layers[0].Counts, layers[1].Counts)
	// Output: [30 10] [15 25]
}
