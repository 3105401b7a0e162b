package chart

import (
	"moesim/internal/metrics"
	"moesim/sim"
)

// replicasOverTime sets each role's replicas beside the load, and beside the latency that their lag causes.
func (k *clock) replicasOverTime(r *sim.Result) Figure {
	if len(r.Scaling) == 0 {
		return Figure{}
	}
	keys := []key{{"Arrivals", solid(green)}, {"Replicas serving", solid(blue)}, {"Paid for", solid(orange)}}
	arrivals := column(r.Series, func(p metrics.Point) float64 { return p.ArrivalsPerS })
	charts := []chart{{heading: "Load", y: zeroAxis("Requests/s", arrivals)}}
	charts[0].plot(keys[0], k.seconds, arrivals)
	for _, role := range r.Scaling {
		times, paid := fleetLine(role.Changes, k.x.max, sim.FleetChange.Paid)
		_, serving := fleetLine(role.Changes, k.x.max, func(c sim.FleetChange) int { return c.Serving })
		fleet := chart{heading: "Replicas", y: zeroAxis("Replicas", paid)}
		if len(r.Scaling) > 1 {
			fleet.heading += ", " + string(role.Role)
		}
		fleet.plot(keys[2], times, paid)
		fleet.plot(keys[1], times, serving)
		charts = append(charts, fleet)
	}
	charts = append(charts, k.ttftOverTime(r)...)
	if len(r.Scaling) == 1 {
		queued := column(r.Series, func(p metrics.Point) float64 { return p.Queued })
		queue := chart{heading: "Queue", y: zeroAxis("Queued requests", queued)}
		queue.plot(key{pen: guide(ink, nil)}, k.seconds, queued)
		charts = append(charts, queue)
	}
	return k.figure(Figure{
		Name: Replicas, Title: "Replicas against load",
		Caption: "A replica is paid for while it starts and while it drains, as well as while it serves.",
	}, charts, keys...)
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
