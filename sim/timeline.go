package sim

import (
	"slices"

	"moesim/sim/internal/cluster"
	"moesim/sim/internal/step"
	"moesim/units"
)

// A TimedStep is one step of the first aggregated or decode replica, GPU by GPU.
type TimedStep struct {
	Number int64
	Tokens int
	Spans  []step.Span // timed from the start of the run, and numbered as in [Result.Ranks]
}

// timedStep lays out the step just booked. Overlap and pooling make a step a
// little shorter or longer than its layers in a row, so a longer row is shrunk to fit.
func timedStep(r *cluster.Replica, work *step.Step, times []units.Micros) TimedStep {
	timed := TimedStep{Number: r.Steps}
	for i := range work.Batches {
		timed.Tokens += work.Batches[i].Tokens()
	}
	ranks, lengths := r.Role().Plan.Ranks(), slices.Clone(times)
	r.Forward.Timeline(work, func(span step.Span) {
		timed.Spans = append(timed.Spans, span)
		lengths[span.GPU/ranks] = max(lengths[span.GPU/ranks], span.Start+span.Length)
	})
	for i := range timed.Spans {
		span := &timed.Spans[i]
		stage := span.GPU / ranks
		scale := times[stage] / lengths[stage]
		span.Start, span.Length = units.ToMicros(r.StageEnd(stage))-times[stage]+span.Start*scale, span.Length*scale
	}
	return timed
}
