package trace

import (
	"cmp"
	"math"
	"strings"
	"unicode"
)

// A Label is what a trace says of a request's importance.
type Label struct {
	Class       string // empty if it has none
	Priority    int32
	HasPriority bool
}

// labelColumns are those of a [Label], or -1.
type labelColumns struct {
	class, priority int
	unranked        string // the first priority that is no whole number
}

func findLabelColumns(header []string) labelColumns {
	return labelColumns{class: find(header, "class", "requestclass", "sloclass", "priorityclass"), priority: find(header, "priority")}
}

// readLabel reads the present row's label. A priority that is no whole number, such as "high", names a class.
func (d *decoder) readLabel() (l Label, err error) {
	col := d.label.priority
	l.Class = className(d.rows.Text(d.label.class))
	text := d.rows.Text(col)
	if text == "" {
		return l, nil
	}
	priority, err := d.rows.Int(col)
	switch {
	case err != nil:
		l.Class, d.label.unranked = cmp.Or(l.Class, className(text)), cmp.Or(d.label.unranked, className(text))
	case priority < -math.MaxInt32 || priority > math.MaxInt32:
		return l, d.rows.BadCell(col, "does not fit in 32 bits")
	default:
		l.Priority, l.HasPriority = int32(priority), true
	}
	return l, nil
}

// className copies a cell without its control characters, as it will be printed.
func className(cell string) string {
	return strings.Clone(strings.Join(strings.FieldsFunc(cell, unicode.IsControl), " "))
}

// Labelled reports whether the trace has a column of classes or of priorities. In
// JSON Lines, one of the requests that have been read must have such a key.
func (r *Reader) Labelled() bool {
	given := func(col int) bool { return col >= 0 && r.decoder.rows.Given(col) }
	return r.labelled || given(r.decoder.label.class) || given(r.decoder.label.priority)
}
