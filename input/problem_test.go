package input

import (
	"errors"
	"fmt"
	"io"
	"testing"
)

func ExampleProblem() {
	fmt.Println(Problemf("cluster.gpu_cuont", "unknown key").Try("did you mean %q?", "gpu_count").At("ep64.toml", 12))
	fmt.Println(Problemf("", "the file is empty").At("trace.csv", 0))
	// Output:
	// ep64.toml:12: cluster.gpu_cuont: unknown key; did you mean "gpu_count"?
	// trace.csv: the file is empty
}

func TestIsProblem(t *testing.T) {
	if !IsProblem(errors.Join(io.EOF, fmt.Errorf("reading: %w", Problemf("", "bad")))) {
		t.Error("a wrapped Problem was missed")
	}
	if IsProblem(io.EOF) || IsProblem(nil) {
		t.Error("another failure was blamed on the input")
	}
}
