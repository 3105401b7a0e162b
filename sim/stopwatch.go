package sim

import (
	"moesim/internal/block"
	"moesim/sim/internal/step"
	"moesim/units"
)

// A Stopwatch times single steps of one replica, with no scheduler and no
// queue. A search uses it to bound what a layout could do before simulating it.
type Stopwatch struct {
	forward *step.Forward
	step    step.Step
}

// NewStopwatch prepares the aggregated or decode side of a configuration, with pooled routing of a sample of its layers.
func NewStopwatch(c Config) (*Stopwatch, error) {
	d, err := deploy(&c)
	if err != nil {
		return nil, err
	}
	forward := step.NewForward(d.serving().timer, d.newExperts(d.serving(), step.Routing{Rough: true}), 0)
	return &Stopwatch{forward, step.Step{LinkSlowdown: 1, Composed: d.serving().Profile.AsyncScheduling}}, nil
}

// Time returns how long each pipeline stage takes over a batch for each DP
// rank, of which one at least has tokens. The slice is valid until the next call.
func (w *Stopwatch) Time(batches []block.Batch) []units.Micros {
	w.step.Batches = batches
	return w.forward.Run(&w.step)
}
