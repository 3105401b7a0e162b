package report

import (
	"moesim/sim"
	"moesim/study"
)

// SensitivityTable returns what more of each resource would change.
func SensitivityTable(gains []study.Sensitivity, phase sim.Phase) (header []string, rows [][]string) {
	// A plan's rate is fixed, so what it gains is room for a higher one.
	planned := gains[0].LoadRatio != nil
	header = []string{"With " + Percent(gains[0].Factor-1) + " more", "throughput", "TPOT p50", "TPOT p99", "TTFT p50", "TTFT p99"}
	if planned {
		header[1] = "load within SLO"
	}
	for _, g := range gains {
		load := g.Ratio.OutputTokensPerS
		if planned {
			load = g.LoadRatio
		}
		rows = append(rows, []string{g.Name, Change(load), Change(g.Ratio.TPOTP50), Change(g.Ratio.TPOTP99), Change(g.Ratio.TTFTP50), Change(g.Ratio.TTFTP99)})
	}
	return inPhase(phase, header, rows)
}
