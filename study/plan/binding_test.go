package plan

import (
	"testing"

	"moesim/sim"
)

func TestALimitIsBlamedOnTheSideThatSetsIt(t *testing.T) {
	decode, prefill := map[sim.Resource]float64{sim.HBM: 1}, map[sim.Resource]float64{sim.Compute: 1}
	for binding, want := range map[string]sim.Resource{"tpot_p99": sim.HBM, "itl_p99": sim.HBM, "ttft_p99": sim.Compute} {
		var c Candidate
		c.setBinding(&sim.Result{
			KeepsUp: true,
			SLO:     &sim.Attainment{Binding: binding},
			Limit:   sim.Limit{Resource: sim.OfferedLoad, Side: sim.Prefill, StepShares: prefill},
			Sides:   []sim.SideResult{{StepShares: decode}, {StepShares: prefill}},
		})
		if c.Limit != want {
			t.Errorf("%s is limited by %s, want %s", binding, c.Limit, want)
		}
	}
}
