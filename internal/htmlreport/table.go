package htmlreport

import (
	"regexp"
	"slices"
	"strings"

	"moesim/internal/report"
)

type table struct {
	Caption string
	Header  []cell
	Rows    [][]cell
	Note    string
}

type cell struct {
	Text    string
	Numeric bool
	Leads   bool // it is a comparison's winner, or a plan's pick
	Ties    bool
}

// figureText matches a number with its marks, interval and unit.
var figureText = regexp.MustCompile(`^[*=]?[-+$]?\d[-\d.,e%± ]*(ms)?$`)

// newTable takes a table of package report. A column is numeric if it has
// a figure; the first always names its row.
func newTable(caption string, header []string, rows [][]string) table {
	numeric := make([]bool, len(header))
	for column := 1; column < len(header); column++ {
		numeric[column] = slices.ContainsFunc(rows, func(row []string) bool { return column < len(row) && figureText.MatchString(row[column]) })
	}
	cells := func(row []string) []cell {
		all := make([]cell, len(header))
		for i, text := range row {
			all[i] = cell{Text: text, Numeric: numeric[i], Leads: strings.HasPrefix(text, "*") || text == "pick", Ties: strings.HasPrefix(text, "=")}
		}
		return all
	}
	t := table{Caption: caption, Header: cells(header)}
	for _, row := range rows {
		t.Rows = append(t.Rows, cells(row))
	}
	return t
}

func newTables(all []report.Table) (tables []table) {
	for _, t := range all {
		tables = append(tables, newTable(t.Title, t.Header, t.Rows))
	}
	return tables
}
