package validate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"moesim/input"
	"moesim/internal/chart"
	"moesim/internal/textfile"
	"moesim/scenarios"
)

// MaxRuns limits the rows of a table.
const MaxRuns = 100_000

// A Run is one measured benchmark.
type Run struct {
	ID       string
	Measured Figures
	// Samples, if the benchmark kept them, are its whole distributions.
	Samples *chart.Latencies
	// Guessed means that its protocol was not published, so it is neither fitted to nor counted in the main figures.
	Guessed bool

	// Err is set, in place of what follows, if the run could not be understood.
	Err      error
	Scenario scenarios.Scenario
	// Family names the model apart from its checkpoint and precision.
	Family  string
	chunked bool // the server streamed several tokens at a time

	table string   // the name of its file, unless that is one benchmark's result
	notes []string // about its file; see [Notes]
}

// required are the columns without which no row can be simulated.
var required = []string{"model", "gpu", "input_tokens", "output_tokens"}

// ReadTable reads measured runs, one a row. A row that makes no sense has its Err set.
func ReadTable(path string) ([]Run, error) {
	table, err := textfile.OpenTable(path, func(names []string) bool { return slices.Contains(names, "model") && slices.Contains(names, "gpu") })
	const hint = "docs/calibrate.md lists the columns; a benchmark's result is JSON or its printed summary"
	if errors.Is(err, textfile.ErrNoHeader) {
		return nil, input.Problemf("", "it has no header with the columns %s", strings.Join(required, ", ")).Try(hint).At(path, 0)
	} else if err != nil {
		return nil, err
	}
	defer table.Close()
	for _, name := range required {
		if table.Column(name) < 0 {
			return nil, input.Problemf("", "it has no column %q", name).Try(hint).At(path, table.Line())
		}
	}
	if table.Column("concurrency", "request_rate") < 0 {
		return nil, input.Problemf("", `it has no column "concurrency" or "request_rate"`).Try(hint).At(path, table.Line())
	}
	if !slices.ContainsFunc(columns(), func(name string) bool { return table.Column(spellings(name)...) >= 0 }) {
		return nil, input.Problemf("", "it has no measured column, such as %s or %s", TPOT, TTFT).Try(hint).At(path, table.Line())
	}
	var runs []Run
	r := newRow(table)
	for r.next() {
		if len(runs) == MaxRuns {
			return nil, input.Problemf("", "it has more than %d rows", MaxRuns).Try("split it").At(path, table.Line())
		}
		runs = append(runs, r.run(fmt.Sprintf("%s:%d", filepath.Base(path), table.Line()), fmt.Sprintf("%s:%d", path, table.Line())))
	}
	if len(runs) == 0 && table.Err() == nil {
		return nil, input.Problemf("", "it has no rows").At(path, 0)
	}
	notes := r.ignored(path)
	for i := range runs {
		runs[i].table, runs[i].notes = filepath.Base(path), notes
	}
	return runs, table.Err()
}

// A row reads the cells of a table's current row by name, and keeps the first fault.
type row struct {
	table  *textfile.Table
	index  map[string]int // of the columns that have been asked for
	filled []bool         // by column: some row has a value there
	err    error
}

func newRow(table *textfile.Table) *row {
	return &row{table: table, index: map[string]int{}, filled: make([]bool, len(table.Titles()))}
}

func (r *row) next() bool {
	if !r.table.Next() {
		return false
	}
	for col := range r.filled {
		r.filled[col] = r.filled[col] || r.table.Text(col) != ""
	}
	return true
}

// ignored names the columns that have values and that no row had a use for.
func (r *row) ignored(path string) []string {
	read := slices.Collect(maps.Values(r.index))
	var titles []string
	for col, title := range r.table.Titles() {
		if r.filled[col] && !slices.Contains(read, col) {
			titles = append(titles, cmp.Or(title, fmt.Sprint("number ", col+1)))
		}
	}
	return ignoredNote(path, "column", titles)
}

// degreeNames are the engines' names for a layout's degrees.
var degreeNames = map[string]string{
	"tp": "tensor_parallel", "dp": "data_parallel", "ep": "expert_parallel", "pp": "pipeline_parallel",
}

// spellings returns a column's name, and the others that people give it.
func spellings(name string) []string {
	if long, ok := degreeNames[name]; ok {
		return []string{name, name + "_size", long, long + "_size"}
	}
	return []string{name, strings.Replace(name, "_median_", "_p50_", 1)}
}

func (r *row) column(name string) int {
	i, known := r.index[name]
	if !known {
		i = r.table.Column(spellings(name)...)
		r.index[name] = i
	}
	return i
}

// text returns a cell, or "" if it is empty or says that there is no value.
func (r *row) text(name string) string {
	text := r.table.Text(r.column(name))
	if slices.Contains([]string{"nan", "null", "n/a", "na", "-", "#n/a"}, strings.ToLower(text)) {
		return ""
	}
	return text
}

func (r *row) word(name string) string { return strings.ToLower(r.text(name)) }

// number returns 0 for an empty cell.
func (r *row) number(name string) float64 { return cell(r, name, r.table.Float) }

// whole returns 0 for an empty cell.
func (r *row) whole(name string) int { return int(cell(r, name, r.table.Int)) }

func cell[T int64 | float64](r *row, name string, parse func(int) (T, error)) T {
	if r.text(name) == "" {
		return 0
	}
	const most = 1e12
	value, err := parse(r.column(name))
	if err == nil && (value < 0 || value > most) {
		err = r.table.BadCell(r.column(name), "is negative or too large")
	}
	if err != nil {
		r.err = cmp.Or(r.err, err)
		return 0
	}
	return value
}

func (r *row) run(id, origin string) Run {
	r.err = nil
	run := Run{
		ID: cmp.Or(r.text("id"), id), Measured: Figures{}, Family: r.text("model"),
		Guessed: r.flagged("protocol_unpublished"), chunked: r.whole("stream_interval") > 1,
	}
	for _, name := range required {
		if r.text(name) == "" {
			r.err = cmp.Or[error](r.err, r.table.BadCell(r.column(name), "is empty"))
		}
	}
	setup := r.setup()
	for _, name := range columns() {
		if value := r.number(name); value > 0 {
			run.Measured[name] = value
		}
	}
	run.Err = r.err
	if run.Err == nil {
		run.Scenario, run.Err = setup.scenario(origin)
	}
	return run
}

// ReadBaseline reads another predictor's figures, by the id of the run. The notes name the columns that it ignores.
func ReadBaseline(path string) (baseline map[string]Figures, notes []string, err error) {
	table, err := textfile.OpenTable(path, func(names []string) bool { return slices.Contains(names, "id") })
	if errors.Is(err, textfile.ErrNoHeader) {
		return nil, nil, input.Problemf("", "it has no id column").Try("give id, and predictions under the measured columns' names").At(path, 0)
	} else if err != nil {
		return nil, nil, err
	}
	defer table.Close()
	baseline, r := map[string]Figures{}, newRow(table)
	for r.err == nil && r.next() {
		figures := Figures{}
		for _, name := range Headline() {
			if value := r.number(name); value > 0 {
				figures[name] = value
			}
		}
		baseline[r.text("id")] = figures
	}
	return baseline, r.ignored(path), cmp.Or(r.err, table.Err())
}
