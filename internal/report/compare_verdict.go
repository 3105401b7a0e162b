package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"moesim/study/compare"
)

const unmeasured = "No run measured it."

// Verdict returns sentences on who wins a metric, where and why. With one
// layout, they say how the metric moves. The first opens with the metric's name and a colon.
func (c *Compare) Verdict(m compare.Metric) []string {
	lines := c.findings(m)
	lines[0] = metricName(m) + ": " + lines[0]
	return lines
}

func (c *Compare) findings(m compare.Metric) (lines []string) {
	switch varying := c.Varying(); {
	case len(c.Layouts) == 1:
		lines = []string{c.extremes(m)}
	case len(varying) == 2:
		lines = c.tally(m)
	default:
		lines = c.spans(m)
	}
	if len(lines) == 0 {
		return []string{unmeasured}
	}
	return lines
}

// extremes gives a lone layout's least and greatest figure.
func (c *Compare) extremes(m compare.Metric) string {
	points := slices.DeleteFunc(slices.Clone(c.Points), func(p *compare.Point) bool { return p.Estimates[m] == nil })
	if len(points) == 0 {
		return unmeasured
	}
	slices.SortStableFunc(points, func(a, b *compare.Point) int { return cmp.Compare(a.Estimates[m].Mean, b.Estimates[m].Mean) })
	figure := func(p *compare.Point) string {
		unit := map[bool]string{true: " tokens/s a GPU", false: " ms"}[m == compare.Throughput]
		return strings.TrimSuffix(Number(p.Estimates[c.shown(m)].Mean)+unit+" at "+c.Where(p.Setting, -1), " at ")
	}
	if len(points) == 1 {
		return figure(points[0]) + "."
	}
	return fmt.Sprintf("From %s to %s.", figure(points[0]), figure(points[len(points)-1]))
}

// outcome names a cell's best layouts, in a fixed order.
func (c *Compare) outcome(cell *compare.Cell, m compare.Metric) string {
	v := cell.Verdicts[m]
	if v == nil {
		return ""
	}
	return sentenceList(slices.DeleteFunc(slices.Clone(c.Layouts), func(name string) bool { return !slices.Contains(v.Best, name) }))
}

// spans has a sentence for each run of settings with one outcome, along the only axis.
func (c *Compare) spans(m compare.Metric) (lines []string) {
	for rest := c.Cells; len(rest) > 0; {
		n := 1
		for n < len(rest) && c.outcome(rest[n], m) == c.outcome(rest[0], m) {
			n++
		}
		where := ""
		for _, axis := range c.Varying() {
			where = " at " + c.Axes[axis].Label() + " " + rest[0].Values[axis]
			if n > 1 {
				where += " to " + rest[n-1].Values[axis]
			}
		}
		if rest[0].Verdicts[m] != nil {
			lines = append(lines, c.claim(m, rest[:n], where))
		}
		rest = rest[n:]
	}
	for _, x := range c.Crossovers {
		if x.Metric == m && x.Near != nil {
			lines = append(lines, fmt.Sprintf("%s overtakes %s between %s %s and %s; the simulated lines cross near %s.",
				x.To, x.From, c.Axes[x.Axis].Label(), x.Before.Values[x.Axis], x.After.Values[x.Axis], Number(*x.Near)))
		}
	}
	return lines
}

// tally has a sentence for each layout that wins somewhere on a map.
func (c *Compare) tally(m compare.Metric) (lines []string) {
	ties := 0
	for _, cell := range c.Cells {
		if v := cell.Verdicts[m]; v != nil && v.Tie {
			ties++
		}
	}
	for _, name := range c.Layouts {
		won := slices.DeleteFunc(slices.Clone(c.Cells), func(cell *compare.Cell) bool { return cell.Verdicts[m].Winner() != name })
		if len(won) > 0 {
			lines = append(lines, c.claim(m, won, fmt.Sprintf(" at %d of %d settings", len(won), len(c.Cells))))
		}
	}
	if ties == len(c.Cells) {
		lines = append(lines, "The best layouts tie at every setting.")
	}
	return lines
}

// claim states the outcome that some cells share, and explains the widest lead.
func (c *Compare) claim(m compare.Metric, cells []*compare.Cell, where string) string {
	widest := slices.MaxFunc(cells, func(a, b *compare.Cell) int { return cmp.Compare(a.Verdicts[m].Lead, b.Verdicts[m].Lead) })
	v, best := widest.Verdicts[m], c.outcome(widest, m)
	switch {
	case v.Tie && v.Lead >= visibleLead:
		return fmt.Sprintf("%s tie%s: %s is ahead by %s, which chance or the model's error could explain.",
			best, where, v.First.Layout, lead(m, v, len(cells)))
	case v.Tie:
		return best + " tie" + where + "."
	case disqualified(widest) != nil && v.Second == nil:
		loser := disqualified(widest)
		return fmt.Sprintf("%s wins%s, because %s loses %s of the requests.", best, where, loser.Layout, lostShare(loser.Requests.Lost()))
	case v.Second == nil:
		return "Only " + best + " runs" + where + "."
	}
	return fmt.Sprintf("%s wins%s, by %s: %s.", best, where, lead(m, v, len(cells)), reason(m, v.First, v.Second))
}

// visibleLead is the gap from which a reader of the table would take a tie for a win.
const visibleLead = 0.15

// lead says how far the first is ahead, in the widest of some cells.
func lead(m compare.Metric, v *compare.Verdict, cells int) string {
	by := Percent(v.Lead)
	switch {
	case v.Lead >= 9:
		by = fmt.Sprintf("%.0fx", 1+v.Lead)
	case v.Lead >= 1:
		by = fmt.Sprintf("%.1fx", 1+v.Lead)
	case m != compare.Throughput: // a latency is lower by a part of the loser's
		by = Percent(v.Lead / (1 + v.Lead))
	}
	if cells > 1 {
		return "up to " + by
	}
	return by
}

// disqualified returns a point that cannot win for the requests that it lost, or nil.
func disqualified(cell *compare.Cell) *compare.Point {
	if i := slices.IndexFunc(cell.Points, func(p *compare.Point) bool { return p.Forfeits }); i >= 0 {
		return cell.Points[i]
	}
	return nil
}
