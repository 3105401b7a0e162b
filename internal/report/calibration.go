package report

import (
	"fmt"
	"strings"

	"moesim/internal/calibrate"
	"moesim/internal/calibration"
	"moesim/internal/kernelfit"
	"moesim/internal/validate"
)

// Calibration is the document of a fit. Each summary is nil if it was not made.
type Calibration struct {
	Header
	// TOML is the calibration file, and File where it was written.
	TOML string `json:"calibration_toml"`
	File string `json:"file,omitempty"`

	Kernels []kernelfit.Accuracy `json:"kernels,omitempty"`

	Before        *validate.Summary `json:"before"`
	Fitted        *validate.Summary `json:"fitted"`
	HeldOut       *validate.Summary `json:"held_out"`
	LeftOut       string            `json:"left_out,omitempty"`
	ModelsHeldOut *validate.Summary `json:"models_held_out,omitempty"`
	// GPUsHeldOut has each run's model and GPU generation both left out.
	GPUsHeldOut *validate.Summary    `json:"gpus_held_out,omitempty"`
	Coverage    []calibrate.Coverage `json:"coverage,omitempty"`
}

// Summary returns the errors before and after the fit.
func (c *Calibration) Summary() string {
	var t Text
	if c.Kernels != nil {
		var rows [][]string
		pair := func(e *kernelfit.Errors) string {
			if e == nil {
				return "-"
			}
			return fmt.Sprintf("%.1f / %.0f", e.MedianPct, e.P90Pct)
		}
		for _, k := range c.Kernels {
			rows = append(rows, []string{k.Name, Count(k.Rows), pair(&k.Fitted), pair(k.HeldOut)})
		}
		t.Table("lr", []string{"Kernel error in %, median / p90", "rows", "fitted", "shapes left out"}, rows)
		t.Gap()
	}
	if c.Fitted != nil {
		c.endToEnd(&t)
		t.Gap()
	}
	if c.File == "" {
		t.Line("Add --out FOLDER to keep the calibration.")
	} else {
		t.Verbatim("To use it, add to a scenario: calibration = " + fmt.Sprintf("%q", strings.ReplaceAll(c.File, `\`, "/")))
	}
	return t.String()
}

func (c *Calibration) endToEnd(t *Text) {
	t.Line("%s of %s runs have a prediction. %s", Count(c.Fitted.Predicted), Count(c.Fitted.Runs), errorLegend)
	names := []string{
		"Before", "After, on the runs fitted to", "After, each " + c.LeftOut + " left out",
		"After, each model left out", "After, model and GPU generation left out",
	}
	var lines []validate.Line
	for i, s := range []*validate.Summary{c.Before, c.Fitted, c.HeldOut, c.ModelsHeldOut, c.GPUsHeldOut} {
		if s != nil && len(s.Overall) > 0 {
			line := s.Overall[0]
			line.Name = names[i]
			lines = append(lines, line)
		}
	}
	errorTable(t, "All runs", lines)
	if c.ModelsHeldOut == nil {
		return
	}
	overall(t, "Each "+strings.TrimPrefix(c.LeftOut, "(model, GPU, engine) ")+" left out", c.HeldOut)
	breakdowns(t, c.HeldOut)
	overall(t, "Each model left out", c.ModelsHeldOut)
	c.coverageTable(t)
}

// coverageTable adds the share of held-out runs that the ranges held.
func (c *Calibration) coverageTable(t *Text) {
	header := []string{"Held, of runs or pairs left out", "trials"}
	for _, figure := range validate.Headline() {
		header = append(header, figureNames[figure])
	}
	var rows [][]string
	for _, coverage := range c.Coverage {
		row := []string{coverage.Name, Count(coverage.Trials[calibration.MeanTPOT])}
		for _, name := range validate.Headline() {
			cell, figure := "-", calibration.Figure(name)
			if trials := coverage.Trials[figure]; trials > 0 {
				cell = Percent(float64(coverage.Held[figure]) / float64(trials))
			}
			row = append(row, cell)
		}
		rows = append(rows, row)
	}
	t.Gap()
	t.Table("lr", header, rows)
}
