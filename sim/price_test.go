package sim_test

import (
	"testing"

	"moesim/sim"
)

func TestAResultSaysWhosePriceItUses(t *testing.T) {
	for settings, want := range map[string]sim.PriceSource{
		"cluster.gpu=h200":                          sim.CostModelPrice,
		"cluster.gpu=h200 cluster.price_per_hour=4": sim.UserPrice,
		"cluster.gpu=h20":                           "",
		"cluster.gpu=h200 cluster.price_per_hour=4 prefill.tp=1 prefill.gpu=h100": sim.CostModelPrice,
	} {
		equal(t, settings, run(t, smallMixtral, closedLoop(2, 4, 64, 8), settings).PriceSource, want)
	}
}
