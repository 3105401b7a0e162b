package report_test

import (
	"strings"
	"testing"

	"moesim/internal/report"
	"moesim/study/compare"
)

func TestATieSaysWhoIsAheadIfTheTableShowsAGap(t *testing.T) {
	r := builtinWith(t, "skew-example", "compare.layouts=tp8,dp8+ep workload.requests=100 workload.concurrency=16")
	c, err := compare.Run(t.Context(), compare.Request{Scenario: r.Scenario, Seeds: 1})
	if err != nil {
		t.Fatal(err)
	}
	v := c.Cells[0].Verdicts[compare.Throughput]
	for lead, want := range map[float64]string{0.02: "tp8 and dp8+ep tie.", 0.37: "tie: " + v.First.Layout + " is ahead by 37%, which"} {
		v.Tie, v.Best, v.Lead = true, c.Layouts, lead
		if got := report.NewCompare(c).Verdict(compare.Throughput)[0]; !strings.Contains(got, want) {
			t.Errorf("a lead of %g gives %q", lead, got)
		}
	}
}
