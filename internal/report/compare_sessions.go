package report

import (
	"fmt"

	"moesim/plots"
	"moesim/sim"
	"moesim/study/compare"
)

const sessionsFigure = "live-sessions"

// sessionMetrics returns the further figures of the points, if they have sessions.
func (c *Compare) sessionMetrics() []compare.Metric {
	if !c.Base.Config.Workload.HasSessions() {
		return nil
	}
	return compare.SessionMetrics()
}

// sessionTable returns a row for each point of a workload of sessions.
func (c *Compare) sessionTable() Table {
	t := Table{Title: "Sessions", Labels: len(c.Varying()) + 1}
	for _, axis := range c.Varying() {
		t.Header = append(t.Header, c.Axes[axis].Label())
	}
	t.Header = append(t.Header, "layout", "cache hits", "at best", "TTFT p90, ms", "interactivity", "all tokens/s/GPU")
	for _, cell := range c.Cells {
		for i, p := range cell.Points {
			e := p.Estimates
			if e[compare.HitRate] == nil || len(c.Points) > listedPoints {
				continue
			}
			t.Rows = append(t.Rows, append(c.settingCells(cell, i), p.Layout, Percent(e[compare.HitRate].Mean), Percent(e[compare.IdealHitRate].Mean),
				Spread(e[compare.P90TTFT]), Spread(e[compare.Interactivity]), Spread(e[compare.TotalThroughput])))
		}
	}
	return t
}

// CliffLines say how many live sessions each layout's caches hold.
func (c *Compare) CliffLines() (lines []string) {
	for _, cliff := range c.Cliffs {
		name := c.lineName(cliff.Layout, cliff.Setting, 0)
		switch {
		case cliff.Near != nil:
			lines = append(lines, fmt.Sprintf("%s holds about %.0f live sessions: its cache keeps up at %s and thrashes at %s.",
				name, *cliff.Near, Count(cliff.Holds), Count(cliff.Thrashes)))
		case cliff.Thrashes > 0:
			lines = append(lines, fmt.Sprintf("%s thrashes at %s already, the fewest tried.", name, Plural(cliff.Thrashes, "live session")))
		default:
			lines = append(lines, fmt.Sprintf("%s holds all %s live sessions, the most tried.", name, Count(cliff.Holds)))
		}
	}
	if lines == nil {
		return nil
	}
	return append(lines, fmt.Sprintf("A cache thrashes when its hit rate is over %.0f points below the ideal. Latency may miss your SLO sooner.", 100*sim.ThrashingShortfall))
}

// sessionFigures draw each layout against live sessions, once for each value of a second key.
func (c *Compare) sessionFigures() []plots.Figure {
	if !c.SweepsSessions() {
		return nil
	}
	var panels []plots.Panel
	for _, m := range []compare.Metric{compare.HitRate, compare.P99TTFT, compare.Throughput, compare.Interactivity} {
		panels = append(panels, c.panel(m, 0, c.Lines(0)))
	}
	for _, panel := range panels { // near the cliff, intervals are wide enough to hide the lines
		for i := range panel.Lines {
			panel.Lines[i].Low, panel.Lines[i].High = nil, nil
		}
	}
	f := plots.Sweep(sessionsFigure, "Live sessions", panels)
	f.Title = "Hit rate and tail latency against live sessions"
	f.Caption = "Past the cliff, turns find their history evicted and compute it again. Interactivity is the output " +
		"tokens a second that nine turns in ten reach, counting their TTFT. Points are means over the seeds."
	return []plots.Figure{f}
}
