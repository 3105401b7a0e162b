package htmlreport

import (
	"slices"
	"strings"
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
	Best    bool // it has a comparison's mark for a lead or a tie
}

// newTable takes a table of package report. A column is numeric if its cells
// are, apart from their marks; the first always names its row.
func newTable(caption string, header []string, rows [][]string) table {
	numeric := make([]bool, len(header))
	for column := 1; column < len(header); column++ {
		numeric[column] = !slices.ContainsFunc(rows, func(row []string) bool {
			return column < len(row) && strings.Trim(row[column], "0123456789.,e+-±%$*= ") != ""
		})
	}
	cells := func(row []string) []cell {
		all := make([]cell, len(header))
		for i, text := range row {
			all[i] = cell{Text: text, Numeric: numeric[i], Best: numeric[i] && strings.IndexAny(text, "*=") == 0}
		}
		return all
	}
	t := table{Caption: caption, Header: cells(header)}
	for _, row := range rows {
		t.Rows = append(t.Rows, cells(row))
	}
	return t
}
