package report

import (
	"bufio"
	"fmt"
	"io"
	"math"

	"moesim/sim"
)

// Events of the Chrome trace format, whose times are microseconds. They hold
// only numbers and our own words, so they are printed one by one: a timeline
// can have millions, which encoding/json would hold in memory together.
const (
	traceStart = `{"displayTimeUnit":"ms","traceEvents":[
{"name":"process_name","ph":"M","pid":0,"tid":0,"ts":0,"args":{"name":"replica 0"}}`
	traceRank = `,
{"name":"thread_name","ph":"M","pid":0,"tid":%[1]d,"ts":0,"args":{"name":"rank %[1]d"}},
{"name":"thread_sort_index","ph":"M","pid":0,"tid":%[1]d,"ts":0,"args":{"sort_index":%[1]d}}`
	traceSpan = `,
{"name":"%s","ph":"X","pid":0,"tid":%d,"ts":%.3f,"dur":%.3f,"args":{"layer":%d,"step":%d,"tokens":%d}}`
	traceEnd = "\n]}\n"
)

// WriteTimeline writes steps in the Chrome trace format, with a track for each rank.
func WriteTimeline(w io.Writer, steps []sim.TimedStep) error {
	// Both ends round to nanoseconds, so that a span ends exactly where the next starts.
	round := func(us float64) float64 { return math.Round(1e3 * us) }
	out, named := bufio.NewWriter(w), map[int]bool{}
	fmt.Fprint(out, traceStart)
	for _, step := range steps {
		for _, span := range step.Spans {
			if !named[span.GPU] {
				named[span.GPU] = true
				fmt.Fprintf(out, traceRank, span.GPU)
			}
			if start, end := round(float64(span.Start)), round(float64(span.Start+span.Length)); end > start {
				fmt.Fprintf(out, traceSpan, span.Phase, span.GPU, start/1e3, (end-start)/1e3, span.Layer, step.Number, step.Tokens)
			}
		}
	}
	fmt.Fprint(out, traceEnd)
	return out.Flush()
}
