package report

import (
	"slices"
	"strings"

	"moesim/sim"
)

// onePhase has the words for a configuration that simulates one phase alone, and otherwise nothing.
func onePhase(c *sim.Config) []string {
	if phase := c.Measure.Phase; phase == sim.DecodeOnly || phase == sim.PrefillOnly {
		return []string{string(phase) + " only"}
	}
	return nil
}

// applies reports whether a figure means anything in a phase, from the latency that its name has.
func applies(name string, phase sim.Phase) bool {
	leftOut := map[sim.Phase][]string{
		sim.PrefillOnly: {"TPOT", "ITL", "End to end"},
		sim.DecodeOnly:  {"TTFT", "End to end"},
	}[phase]
	return !slices.ContainsFunc(leftOut, func(latency string) bool { return strings.Contains(name, latency) })
}

// inPhase returns a table without the columns that do not apply to a phase.
func inPhase(phase sim.Phase, header []string, rows [][]string) ([]string, [][]string) {
	kept := func(row []string) (cells []string) {
		for i, cell := range row {
			if applies(header[i], phase) {
				cells = append(cells, cell)
			}
		}
		return cells
	}
	var keptRows [][]string
	for _, row := range rows {
		keptRows = append(keptRows, kept(row))
	}
	return kept(header), keptRows
}
