package kernelfit

import (
	"moesim/internal/kernel"
	"moesim/units"
)

// A mixing is one call of a layer's hyper-connections.
type mixing struct {
	on                      target
	hidden, streams, tokens int
}

// readHyperConnection adds a sample once it has seen the kernels before and after a sublayer.
func readHyperConnection(r *row) {
	const sublayers = 2 // a row covers both of a layer's
	m := mixing{r.on, r.size("hidden"), r.size("streams"), r.size("tokens")}
	preUS, postUS, ok := r.meet(m, r.text("op") == "pre")
	if !ok {
		return
	}
	r.latencyUS = (preUS + postUS) / sublayers
	r.add(kernel.HyperConnectionFormula, "", sample{
		shape:    [4]int{m.hidden, m.streams},
		deployed: m.tokens <= 32768,
		predict: func(t trial) units.Micros {
			return m.on.device(t.kernels).HyperConnection(m.hidden, m.streams, asFitted).Time(m.tokens)
		},
	})
}
