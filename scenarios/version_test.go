package scenarios_test

import (
	"testing"
	"time"

	"moesim/sim"
	"moesim/units"
)

func TestFormatVersion1KeepsItsMeaning(t *testing.T) {
	const file = "testdata/version-1.toml"
	c := mustResolve(t, file).Config
	for _, pair := range [][2]any{
		{c.Model.Name, "qwen3-30b-a3b"}, {c.Model.Layers, 4}, {c.Model.Weights, units.FP8},
		{c.Serve.GPU.NICBandwidth, units.Bandwidth(50e9)}, {c.Serve.Layout.String(), "2xtp2xdp4+ep"},
		{c.Prefill.GPU.Name, "h100"}, {c.Prefill.Layout.String(), "tp4+ep"},
		{c.Serve.Engine.Name, "sglang"}, {c.Serve.Engine.MaxRunningRequests, 128},
		{c.Workload.Rate, 50.0}, {len(c.Workload.Classes), 2}, {c.Skew.ShiftAt.Std(), 1500 * time.Millisecond},
		{c.Serve.Balance.EPLB, sim.PeriodicEPLB}, {c.SLO.TPOTP99.Std(), 50 * time.Millisecond}, {c.Faults[0].Slowdown, 1.5},
	} {
		if pair[0] != pair[1] {
			t.Errorf("got %#v, want %#v", pair[0], pair[1])
		}
	}
	if r := run(t, file); r.Requests.Completed != 200 || r.GPUs != 20 {
		t.Errorf("%d requests completed on %d GPUs", r.Requests.Completed, r.GPUs)
	}
}
