package report

import (
	"encoding/csv"
	"io"
	"math"

	"moesim/plots"
)

// WriteNumbers writes the values that a figure draws, with a row for each point.
func WriteNumbers(w io.Writer, f plots.Figure) error {
	number := func(values []float64, i int) string {
		if i >= len(values) || math.IsNaN(values[i]) {
			return ""
		}
		return numberCell(values[i])
	}
	rows := [][]string{{"panel", "series", "label", "x", "y", "y_low", "y_high", "x_axis", "y_axis"}}
	for _, s := range f.Numbers() {
		for i := range s.X {
			label := ""
			if i < len(s.Labels) {
				label = s.Labels[i]
			}
			rows = append(rows, []string{
				Cell(s.Panel), Cell(s.Name), Cell(label), number(s.X, i), number(s.Y, i), number(s.Low, i), number(s.High, i), Cell(s.XLabel), Cell(s.YLabel),
			})
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}
