package report

import (
	"math"
	"strings"
	"testing"

	"moesim/plots"
	"moesim/study/compare"
)

func TestNumbersStayNumbersAndNamesStayText(t *testing.T) {
	var b strings.Builder
	line := plots.Line{Label: "=1+1", X: []float64{-1, 2}, Y: []float64{30000, math.NaN()}}
	err := WriteNumbers(&b, plots.Sweep("", "x", []plots.Panel{{YLabel: "y (ms)", Lines: []plots.Line{line}}}))
	const want = "panel,series,label,x,y,y_low,y_high,x_axis,y_axis\n,'=1+1,,-1,30000,,,x,y (ms)\n,'=1+1,,2,,,,x,y (ms)\n"
	if err != nil || b.String() != want {
		t.Errorf("got %q, %v", b.String(), err)
	}
}

func TestEveryMetricHasALabel(t *testing.T) {
	for _, m := range compare.KnownMetrics() {
		if _, named := metricLabels[m]; named == strings.HasSuffix(string(m), "_ms") {
			t.Errorf("%s is labelled %q", m, metricLabel(m))
		}
	}
}
