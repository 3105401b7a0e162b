package validate

import (
	"fmt"

	"moesim/internal/chart"
	"moesim/plots"
)

// maxOverlays bounds the figures of whole distributions.
const maxOverlays = 20

var parities = []struct{ name, figure, quantity string }{
	{"parity-tpot", TPOT, "mean TPOT (ms)"},
	{"parity-ttft", TTFT, "mean TTFT (ms)"},
	{"parity-throughput", Throughput, "output tokens/s a GPU"},
	{"parity-tpot-p99", TPOTP99, "p99 TPOT (ms)"},
	{"parity-ttft-p99", TTFTP99, "p99 TTFT (ms)"},
}

func overlayName(i int) string { return fmt.Sprint("distributions-", i+1) }

// FigureNames returns the name of every figure that [Draw] can give.
func FigureNames() []string {
	var names []string
	for _, p := range parities {
		names = append(names, p.name)
	}
	for i := range maxOverlays {
		names = append(names, overlayName(i))
	}
	return names
}

// Draw plots predicted against measured figures, and overlays the distributions of runs that kept theirs.
func Draw(outcomes []Outcome) []plots.Figure {
	var figures []plots.Figure
	outcomes = Counted(outcomes)
	for _, p := range parities {
		var dots []chart.Dot
		for _, o := range outcomes {
			if _, ok := o.Ratio(p.figure); ok {
				dots = append(dots, chart.Dot{X: o.Measured[p.figure], Y: o.Predicted.Figures[p.figure], Group: kindOf(o)})
			}
		}
		if dots != nil {
			figures = append(figures, chart.Parity(p.name, p.quantity, dots))
		}
	}
	sampled := filter(outcomes, func(o Outcome) bool { return o.Samples != nil })
	for i, o := range sampled[:min(len(sampled), maxOverlays)] {
		figures = append(figures, chart.Distributions(overlayName(i), []string{"measured: " + o.ID, "predicted"}, []chart.Latencies{*o.Samples, *o.Predicted.Samples}))
	}
	return figures
}
