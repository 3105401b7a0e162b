package recording

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"moesim/internal/textfile"
)

func (t *tally) readTable(path string) error {
	table, err := textfile.OpenTable(path, func(cells []string) bool {
		has := func(names []string) bool {
			return slices.ContainsFunc(cells, func(cell string) bool { return slices.Contains(names, cell) })
		}
		return has(expertNames) && has(countColumns)
	})
	read := t.readLong
	if errors.Is(err, textfile.ErrNoHeader) {
		table, err = textfile.OpenTable(path, nil)
		read = t.readWide
	}
	if err != nil {
		return err
	}
	defer table.Close()
	if err := read(table); err != nil {
		return at(path, table.Line(), err)
	}
	if err := table.Err(); err != nil {
		return err
	}
	return t.checkWidth(t.entries > 0)
}

// readLong reads a row for each layer and expert. Rows that repeat a pair add up.
func (t *tally) readLong(table *textfile.Table) error {
	layerCol, expertCol, countCol := table.Column(layerNames...), table.Column(expertNames...), table.Column(countColumns...)
	if layerCol < 0 {
		// Summing the layers of a column with an unknown name would hide their skew.
		layerCol = slices.IndexFunc(table.Header(), func(name string) bool { return strings.Contains(name, "layer") })
	}
	defer func() { t.notes = table.Notes(layerCol, expertCol, countCol) }()
	for table.Next() {
		var layer int64
		var err error
		if layerCol >= 0 {
			layer, err = table.Int(layerCol)
			if err != nil {
				return err
			}
		}
		expert, err := table.Int(expertCol)
		if err != nil {
			return err
		}
		count, err := table.Float(countCol)
		if err != nil {
			return err
		}
		if count < 0 {
			return table.BadCell(countCol, "is negative, expected 0 or more")
		}
		r, err := t.row(int(layer), 0)
		if err != nil {
			return err
		}
		if err := t.addCount(r, int(expert), count); err != nil {
			return err
		}
	}
	return nil
}

// readWide reads a row for each layer and a column for each expert. Titles and a
// header may come first, and a header may show that the first column numbers the layers.
func (t *tally) readWide(table *textfile.Table) error {
	labelled := false
	defer func() { t.notes = table.Notes() }()
	for table.Next() {
		layer, from := int64(len(t.rows)), 0
		if layer == 0 && isHeading(table) {
			corner := textfile.Normalize(table.Text(0))
			labelled = table.Len() == t.model.Experts+1 && (corner == "" || slices.Contains(layerNames, corner))
			continue
		}
		var err error
		if labelled {
			layer, err = table.Int(0)
			if err != nil {
				return err
			}
			from = 1
		}
		counts := make([]float64, table.Len()-from)
		for e := range counts {
			counts[e], err = table.Float(from + e)
			if err != nil {
				return err
			}
		}
		if err := t.addCounts(int(layer), table.Line(), counts); err != nil {
			return fmt.Errorf("%w, in a table with a row for each layer", err)
		}
	}
	return nil
}

// isHeading reports whether a row has no numbers but the experts' ids, in order.
func isHeading(table *textfile.Table) bool {
	id := 0
	for col := range table.Len() {
		if _, err := table.Float(col); err != nil {
			continue
		}
		if table.Text(col) != strconv.Itoa(id) {
			return false
		}
		id++
	}
	return true
}
