package sim_test

import (
	"fmt"
	"testing"

	"moesim/sim"
	"moesim/sim/internal/step"
	"moesim/units"
)

// ends checks that each GPU's spans follow one another without a gap, and
// returns when they start and end.
func ends(t *testing.T, timed sim.TimedStep) (start, end map[int]units.Micros) {
	start, end = map[int]units.Micros{}, map[int]units.Micros{}
	for _, span := range timed.Spans {
		if _, begun := start[span.GPU]; !begun {
			start[span.GPU], end[span.GPU] = span.Start, span.Start
		}
		near(t, fmt.Sprintf("the start of %+v", span), float64(span.Start), float64(end[span.GPU]), 1e-3)
		end[span.GPU] = span.Start + span.Length
	}
	return start, end
}

func TestTimelineSpansTile(t *testing.T) {
	for _, layout := range []string{
		"layout=tp8", "layout=tp2xdp4+ep", "layout=dp4xpp2+ep engine.draft_tokens=2", "layout=dp8+ep fidelity=exact faults=[{rank=2,slowdown=2}]",
		"layout=dp8+ep layout.all2all=deepep-ll layout.overlap=true engine.overlap_tokens=1",
	} {
		c := configure(t, smallDeepSeek, layout, closedLoop(64, 64, 100, 40))
		c.TimelineSteps = []int64{1, 2, 3, 20, 21}
		r, free := simulate(t, c), map[int]units.Micros{}
		equal(t, "the number of steps laid out", len(r.Timeline), len(c.TimelineSteps))
		for _, timed := range r.Timeline {
			start, end := ends(t, timed)
			equal(t, "the number of tracks", len(start), r.GPUs)
			for gpu := range start {
				between(t, layout+": the start of a step", float64(start[gpu]), float64(free[gpu])-1e-3, 1e6*r.DurationS)
				near(t, layout+": the end of a rank's step", float64(end[gpu]), float64(end[gpu-gpu%c.Serve.Layout.Ranks()]), 1e-3)
			}
			free = end
		}
	}
}

// A run of one step has the same time in its timeline as in its accounts.
func TestTimelineSumsToTheStep(t *testing.T) {
	for _, layout := range []string{"layout=tp8", "layout=tp8+ep4", "layout=dp4", "layout=tp2xdp4+ep", "layout=dp8+ep layout.all2all=deepep-ht", "layout=dp8+ep layout.all2all=nvl-one-sided"} {
		c := configure(t, "model.name=mixtral-8x7b model.vocab=64 fidelity=exact", layout,
			"measure.phase=decode workload.concurrency=512 workload.requests=512 workload.output_tokens=1")
		c.TimelineSteps = []int64{1}
		r := simulate(t, c)
		equal(t, "the number of steps", r.Steps, 1)
		spent := make([]map[step.Phase]float64, r.GPUs)
		for _, span := range r.Timeline[0].Spans {
			if spent[span.GPU] == nil {
				spent[span.GPU] = map[step.Phase]float64{}
			}
			spent[span.GPU][span.Phase] += float64(span.Length) / 1e6 / r.DurationS
		}
		for gpu, rank := range r.Ranks { // the output head, which is not a layer, makes the difference
			s, want, what := spent[gpu], rank.Time, fmt.Sprint(layout, ", rank ", gpu, ": ")
			near(t, what+"attention", s[step.Attention], want.Attention, 0.005)
			near(t, what+"experts", s[step.GEMMs], want.Experts, 0.005)
			near(t, what+"communication", s[step.Collective]+s[step.Dispatch]+s[step.Combine], want.Communication, 0.005)
			near(t, what+"waiting", s[step.Wait], want.Wait, 0.005)
		}
	}
}
