package sim

import (
	"slices"
	"time"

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

// repeatedSteps lays out those of a stretch's latest steps that are wanted.
func repeatedSteps(r *cluster.Replica, repeat cluster.Repeat, wanted []int64) (steps []TimedStep) {
	for number := r.Steps - int64(repeat.Steps) + 1; number <= r.Steps; number++ {
		if !slices.Contains(wanted, number) {
			continue
		}
		work, later := *repeat.Work, time.Duration(r.Steps-number)
		work.Start += (time.Duration(repeat.Steps-1) - later) * repeat.Length
		timed := timedStep(r, &work, repeat.Times)
		timed.Number = number
		for i := range timed.Spans {
			timed.Spans[i].Start -= units.ToMicros(later * repeat.Length)
		}
		steps = append(steps, timed)
	}
	return steps
}
