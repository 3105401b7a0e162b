package input

import (
	"errors"
	"fmt"
	"io"
	"testing"
)

func ExampleProblem() {
	hint := Suggest("gpu_cuont", []string{"gpu_count", "hbm"})
	fmt.Println(Problemf("cluster.gpu_cuont", "unknown key").Try("%s", hint).At("ep64.toml", 12))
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

func TestSuggest(t *testing.T) {
	for name, want := range map[string]string{
		"H2OO":     `did you mean "h200"?`,
		"deepseek": `did you mean "deepseek-v3"?`,
		"banana":   "use one of h200, deepseek-v3",
	} {
		if got := Suggest(name, []string{"h200", "deepseek-v3"}); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}
