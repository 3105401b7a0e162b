package report

import (
	"encoding/json"
	"fmt"
	"io"
	"math"

	"moesim/sim"
)

// traceEvent is an event of the Chrome trace format, whose times are microseconds.
type traceEvent struct {
	Name     string         `json:"name"`
	Phase    string         `json:"ph"`
	Process  int            `json:"pid"`
	Thread   int            `json:"tid"`
	Start    float64        `json:"ts"`
	Duration float64        `json:"dur,omitempty"`
	Args     map[string]any `json:"args"`
}

// WriteTimeline writes steps in the Chrome trace format, with a track for each rank.
func WriteTimeline(w io.Writer, steps []sim.TimedStep) error {
	// Both ends round to nanoseconds, so that a span ends exactly where the next starts.
	round := func(us float64) float64 { return math.Round(1e3 * us) }
	events := []traceEvent{{Name: "process_name", Phase: "M", Args: map[string]any{"name": "replica 0"}}}
	named := map[int]bool{}
	for _, step := range steps {
		for _, span := range step.Spans {
			if !named[span.GPU] {
				named[span.GPU] = true
				events = append(events,
					traceEvent{Name: "thread_name", Phase: "M", Thread: span.GPU, Args: map[string]any{"name": fmt.Sprintf("rank %d", span.GPU)}},
					traceEvent{Name: "thread_sort_index", Phase: "M", Thread: span.GPU, Args: map[string]any{"sort_index": span.GPU}})
			}
			start, end := round(float64(span.Start)), round(float64(span.Start+span.Length))
			if end > start {
				events = append(events, traceEvent{
					Name: string(span.Phase), Phase: "X", Thread: span.GPU, Start: start / 1e3, Duration: (end - start) / 1e3,
					Args: map[string]any{"step": step.Number, "layer": span.Layer, "tokens": step.Tokens},
				})
			}
		}
	}
	return json.NewEncoder(w).Encode(map[string]any{"traceEvents": events, "displayTimeUnit": "ms"})
}
