package htmlreport

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"moesim/internal/report"
)

type table struct {
	Caption string
	Header  []cell
	Rows    [][]cell
	Note    string
	Broad   bool // it is too wide for a phone, where its rows become cards
}

type cell struct {
	Text   string
	Column string // its heading, for a card to show
	Class  string
}

// figureText matches a number with its marks, interval and unit.
var figureText = regexp.MustCompile(`^[*=]?[-+$]?\d[-\d.,e%± ]*(ms)?$`)

// newTable takes a table of package report. A column is numeric if it has
// a figure; the first always names its row.
func newTable(caption string, header []string, rows [][]string) table {
	t := table{Caption: caption, Broad: isBroad(append([][]string{header}, rows...))}
	naming := true // so far, the columns name the row
	for column, heading := range header {
		class := "text"
		if column > 0 && slices.ContainsFunc(rows, func(row []string) bool { return column < len(row) && figureText.MatchString(row[column]) }) {
			class, naming = "number", false
		} else if naming {
			class = "name"
		}
		t.Header = append(t.Header, cell{Text: heading, Class: class})
	}
	for r, row := range rows {
		cells := make([]cell, len(header))
		for i, text := range row {
			cells[i] = cell{text, header[i], t.Header[i].Class}
			switch {
			case text == "" && r > 0 && !slices.ContainsFunc(row[:i], func(before string) bool { return before != "" }):
				cells[i].Text, cells[i].Class = t.Rows[r-1][i].Text, cells[i].Class+" ditto"
			case strings.HasPrefix(text, "*") || text == "pick":
				cells[i].Class += " leads"
			case strings.HasPrefix(text, "="):
				cells[i].Class += " ties"
			}
		}
		t.Rows = append(t.Rows, cells)
	}
	return t
}

func isBroad(rows [][]string) bool {
	const gap, phone = 2, 38 // characters
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, text := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(text))
		}
	}
	total := 0
	for _, width := range widths {
		total += width + gap
	}
	return total > phone
}

func newTables(all []report.Table) (tables []table) {
	for _, t := range all {
		tables = append(tables, newTable(t.Title, t.Header, t.Rows))
	}
	return tables
}
