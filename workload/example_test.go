package workload_test

import (
	"fmt"
	"log"
	"time"

	"moesim/workload"
)

func Example() {
	stream, err := workload.Open(workload.Config{
		Requests: 1000,
		Rate:     20,
		Input:    workload.Uniform(819, 1024),
		Output:   workload.Fixed(256),
	}, 1)
	if err != nil {
		log.Fatal(err)
	}
	defer stream.Close()
	var r workload.Request
	outputs := 0
	for stream.Next(&r) {
		outputs += r.Output
	}
	fmt.Println(outputs, "output tokens asked for in", r.Arrival.Round(time.Millisecond))
	// Output: 256000 output tokens asked for in 50s
}
