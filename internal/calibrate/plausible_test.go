package calibrate

import (
	"strings"
	"testing"

	"moesim/input"
	"moesim/internal/calibration"
	"moesim/internal/validate"
)

func TestOneColdStartIsNoSlipOfUnits(t *testing.T) {
	cases := measure(t, func(*calibration.Terms) {}, 2, 4, 8)
	cases[0].Measured[validate.TTFT] *= 700
	if _, err := Run(t.Context(), cases, Options{Base: calibration.Shipped()}); err != nil {
		t.Error(err)
	}
}

func TestImplausibleRunsAreRefusedWithTheCause(t *testing.T) {
	for name, c := range map[string]struct {
		figure string
		factor float64
		runs   int // of three, that have the fault
		want   string
	}{
		"seconds":               {validate.TPOT, 1e-3, 3, "not seconds"},
		"one run in seconds":    {validate.TTFT, 1e-3, 1, "ttft_mean_ms of run 2 is"},
		"microseconds":          {validate.TTFT, 1e3, 3, "not microseconds"},
		"tokens a minute":       {validate.Throughput, 60, 3, "a second for one GPU"},
		"the total of all GPUs": {validate.Throughput, 2, 3, "still misses output_tokens_per_s_per_gpu"},
	} {
		cases := measure(t, func(*calibration.Terms) {}, 2, 4, 8)
		for _, run := range cases[:c.runs] {
			run.Measured[c.figure] *= c.factor
		}
		_, err := Run(t.Context(), cases, Options{Base: calibration.Shipped()})
		if !input.IsProblem(err) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
