package trace_test

import (
	"fmt"
	"log"

	"moesim/internal/trace"
)

func Example() {
	r, err := trace.Open("testdata/small.csv")
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()
	var rec trace.Record
	for r.Next(&rec) {
		fmt.Println(rec.At, rec.Input, rec.Output)
	}
	fmt.Println(r.Err())
	// Output:
	// 0s 900 40
	// 1.25s 2048 16
	// 1.75s 120 300
	// <nil>
}
