package step

import (
	"testing"

	"moesim/engine"
	"moesim/internal/block"
	"moesim/units"
)

func TestEachOrderHidesWhatItsScheduleDoes(t *testing.T) {
	// Each half has 50 of attention, 5 of shared experts, 10 of routed ones, a dispatch of 20 and a combine of 30.
	beside := block.Cost{Attention: 100, Shared: 10}
	for order, want := range map[engine.OverlapOrder]units.Micros{engine.Staged: 2 * (20 + 30), engine.Alternating: 20 + 10 + (5 + 10) + 30} {
		if got := hiddenByHalves(order, true, 40, 60, 20, &beside); got != want {
			t.Errorf("%s hides %v, want %v", order, got, want)
		}
	}
}
