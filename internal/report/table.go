package report

import (
	"slices"
	"strings"

	"moesim/sim"
)

// A Table is one that only some scenarios have. Its first Labels columns are text.
type Table struct {
	Title  string
	Labels int
	Header []string
	Rows   [][]string
}

// Tables writes each table after a gap.
func (t *Text) Tables(tables []Table) {
	for _, table := range tables {
		t.Gap()
		t.Table(strings.Repeat("l", table.Labels)+"r", table.Header, table.Rows)
	}
}

// withRows returns the tables that have rows, with the columns that apply to a phase.
func withRows(phase sim.Phase, tables ...Table) []Table {
	for i, t := range tables {
		tables[i].Header, tables[i].Rows = inPhase(phase, t.Header, t.Rows)
	}
	return slices.DeleteFunc(tables, func(t Table) bool { return t.Rows == nil })
}
