package report

import (
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strconv"

	"moesim/internal/validate"
)

// listedFailures is how many runs without a prediction a summary explains.
const listedFailures = 5

// Validation is the document of predictions set against measurements.
type Validation struct {
	Header
	Rows   []ValidationRow  `json:"rows"`
	Scores validate.Summary `json:"summary"`
}

// ValidationRow is one measured run.
type ValidationRow struct {
	ID        string           `json:"id"`
	Predicted validate.Figures `json:"predicted,omitempty"`
	Measured  validate.Figures `json:"measured"`
	Error     string           `json:"error,omitempty"`
}

// NewValidation scores outcomes. baseline may be nil.
func NewValidation(outcomes []validate.Outcome, baseline map[string]validate.Figures, warnings []string) *Validation {
	v := &Validation{Header: NewHeader(nil, warnings), Scores: validate.Summarize(outcomes, baseline)}
	for _, o := range outcomes {
		row := ValidationRow{ID: o.ID, Predicted: o.Predicted.Figures, Measured: o.Measured}
		if o.Predicted.Err != nil {
			row.Error = o.Predicted.Err.Error()
		}
		v.Rows = append(v.Rows, row)
	}
	return v
}

var figureNames = map[string]string{
	validate.TPOT: "TPOT", validate.TTFT: "TTFT", validate.Throughput: "throughput", validate.TPOTP99: "p99 TPOT", validate.TTFTP99: "p99 TTFT",
}

// errorTable adds each line's mean absolute error and bias, for the figures that any line has.
func errorTable(t *Text, title string, lines []validate.Line) {
	figures := slices.DeleteFunc(validate.Headline(), func(figure string) bool {
		return !slices.ContainsFunc(lines, func(l validate.Line) bool { return l.Errors[figure].Runs > 0 })
	})
	header := []string{title, "runs"}
	for _, figure := range figures {
		header = append(header, figureNames[figure])
	}
	var rows [][]string
	for _, line := range lines {
		row := []string{line.Name, Count(line.Runs)}
		for _, figure := range figures {
			row = append(row, errorCell(line.Errors[figure]))
		}
		rows = append(rows, row)
	}
	if rows != nil {
		t.Gap()
		t.Table("lr", header, rows)
	}
}

func errorCell(e validate.Errors) string {
	if e.Runs == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f %5s", e.MAPE, fmt.Sprintf("(%+.0f)", e.Bias))
}

// latencyErrors adds the errors in each statistic of each latency, unless the other tables have them all.
func latencyErrors(t *Text, figures map[string]validate.Errors) {
	statistics := []string{"mean", "median", "p90", "p99"}
	var rows [][]string
	further := false
	for _, latency := range [][2]string{{"ttft", "TTFT"}, {"tpot", "TPOT"}, {"itl", "ITL"}, {"e2e", "End to end"}} {
		row, measured := []string{latency[1]}, false
		for _, statistic := range statistics {
			figure := validate.Column(latency[0], statistic)
			e, has := figures[figure]
			row, measured = append(row, errorCell(e)), measured || has
			further = further || has && !slices.Contains(validate.Headline(), figure)
		}
		if measured {
			rows = append(rows, row)
		}
	}
	if further {
		t.Gap()
		t.Table("lr", append([]string{"By statistic"}, statistics...), rows)
	}
}

const errorLegend = "Errors are mean absolute percentages, with the median signed error in brackets."

func overall(t *Text, title string, s *validate.Summary) {
	errorTable(t, title, s.Overall)
	errorTable(t, "On the baseline's runs", s.Baseline)
	if o := s.Ordering; o.Pairs > 0 {
		t.Gap()
		t.Line("Of %s pairs of layouts that ran the same work and differ by over 10%% in TPOT, %.1f%% are ordered rightly.",
			Count(o.Pairs), 100*float64(o.Right)/float64(o.Pairs))
	}
	for _, figure := range validate.Headline() {
		c := s.TPAgainstDP[figure]
		if c.Pairs > 0 {
			t.Line("In %s pairs of TP and DP on the same GPUs and load, DP's %s over TP's is off by %.1f%% on average, with a bias of %+.1f%%. The winner is right in %d of the %d that differ by over 5%%.",
				Count(c.Pairs), figureNames[figure], c.MAPE, c.Bias, c.Right, c.Decided)
		}
	}
}

func breakdowns(t *Text, s *validate.Summary) {
	for _, b := range s.Breakdowns {
		if len(b.Lines) > 1 {
			errorTable(t, "By "+b.By, b.Lines)
		}
	}
	var rows [][]string
	for _, m := range s.Worst {
		rows = append(rows, []string{m.ID, m.Setup, figureNames[m.Figure], Number(m.Predicted), Number(m.Measured)})
	}
	if rows != nil {
		t.Gap()
		t.Table("lllr", []string{"Worst runs", "", "ms", "predicted", "measured"}, rows)
	}
}

// Summary returns the errors, overall and by each property of the runs.
func (v *Validation) Summary() string {
	var t Text
	t.Line("%s of %s runs have a prediction. %s", Count(v.Scores.Predicted), Count(v.Scores.Runs), errorLegend)
	overall(&t, "Runs", &v.Scores)
	latencyErrors(&t, v.Scores.Figures)
	breakdowns(&t, &v.Scores)
	failed := slices.DeleteFunc(slices.Clone(v.Rows), func(r ValidationRow) bool { return r.Error == "" })
	if len(failed) > 0 {
		t.Gap()
		t.Line("%s cannot be simulated; --json has every reason:", Count(len(failed)))
	}
	for _, row := range failed[:min(len(failed), listedFailures)] {
		t.Line("%s: %s", row.ID, row.Error)
	}
	return t.String()
}

// WriteCSV writes each run's predicted and measured figures.
func (v *Validation) WriteCSV(w io.Writer) error {
	header := []string{"id"}
	for _, figure := range validate.Headline() {
		header = append(header, "predicted_"+figure, "measured_"+figure)
	}
	records := [][]string{append(header, "error")}
	for _, row := range v.Rows {
		record := []string{Cell(row.ID)}
		for _, figure := range validate.Headline() {
			for _, figures := range []validate.Figures{row.Predicted, row.Measured} {
				cell := ""
				if value, ok := figures[figure]; ok {
					cell = strconv.FormatFloat(value, 'f', 4, 64)
				}
				record = append(record, cell)
			}
		}
		records = append(records, append(record, Cell(row.Error)))
	}
	return csv.NewWriter(w).WriteAll(records)
}
