package workload

import (
	"fmt"
	"strings"
)

// unreachedSteps names the steps of the rate schedule that come after the last arrival so far.
func (p *pacer) unreachedSteps() []string {
	if p == nil || len(p.rates.later) == 0 {
		return nil
	}
	const most = 8
	later := p.rates.later
	var times []string
	for _, step := range later[:min(len(later), most)] {
		times = append(times, step.At.String())
	}
	if len(later) > most {
		times = append(times, fmt.Sprintf("and %d more", len(later)-most))
	}
	const note = "workload.schedule: ignored the steps after the last arrival, at %s; send more requests to reach them"
	return []string{fmt.Sprintf(note, strings.Join(times, ", "))}
}
