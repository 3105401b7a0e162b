package chart

import (
	"moesim/internal/metrics"
	"moesim/sim"
)

// replicasOverTime sets each role's replicas beside the load, and beside the latency that their lag causes.
func replicasOverTime(r *sim.Result) Figure {
	if len(r.Scaling) == 0 || len(r.Series) == 0 {
		return Figure{}
	}
	x, seconds := timeAxis(r.Series)
	arrivals := column(r.Series, func(p metrics.Point) float64 { return p.ArrivalsPerS })
	load := chart{heading: "Load", x: x, y: zeroAxis("Requests/s", arrivals), marks: []mark{curve(solid(green), seconds, arrivals)}}
	keys := []key{{"Arrivals", solid(green)}, {"Replicas serving", solid(blue)}, {"Paid for", solid(orange)}}
	var fleets []chart
	for _, role := range r.Scaling {
		times, paid := fleetLine(role.Changes, x.max, sim.FleetChange.Paid)
		_, serving := fleetLine(role.Changes, x.max, func(c sim.FleetChange) int { return c.Serving })
		fleets = append(fleets, chart{
			heading: "Replicas, " + string(role.Role), x: x, y: zeroAxis("Replicas", paid),
			marks: []mark{curve(solid(orange), times, paid), curve(solid(blue), times, serving)},
		})
	}
	charts := append([]chart{load}, fleets...)
	if ms := column(r.Series, func(p metrics.Point) float64 { return orGap(p.TTFT) }); anyShowable(ms) {
		charts = append(charts, chart{
			heading: "Time to first token", x: x, y: wideOr(zeroAxis, "Mean TTFT (ms)", ms), marks: []mark{bridged(guide(ink, nil), seconds, ms)},
		})
	}
	if len(fleets) == 1 {
		queued := column(r.Series, func(p metrics.Point) float64 { return p.Queued })
		charts = append(charts, chart{heading: "Queue", x: x, y: zeroAxis("Queued requests", queued), marks: []mark{curve(guide(ink, nil), seconds, queued)}})
	}
	return Figure{
		Name: Replicas, Title: "Replicas against load", sheet: grid(charts, keys...),
		Caption: "A replica is paid for while it starts and while it drains, as well as while it serves.",
	}
}

// fleetLine returns the corners of a line that holds each change's level until the next.
func fleetLine(changes []sim.FleetChange, end float64, level func(sim.FleetChange) int) (times, levels []float64) {
	for i, c := range changes {
		until := end
		if i+1 < len(changes) {
			until = min(changes[i+1].Seconds, end)
		}
		times, levels = append(times, min(c.Seconds, end), until), append(levels, float64(level(c)), float64(level(c)))
	}
	return times, levels
}
