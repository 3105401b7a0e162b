package report

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"
)

// lineWidth is where sentences wrap.
const lineWidth = 100

// Text builds a summary for a terminal.
type Text struct{ b strings.Builder }

func (t *Text) String() string { return t.b.String() }

// Printable replaces the characters that could steer a terminal.
func Printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' {
			return unicode.ReplacementChar
		}
		return r
	}, s)
}

// Line adds a sentence or two, wrapped.
func (t *Text) Line(format string, args ...any) {
	for line := range strings.SplitSeq(Printable(fmt.Sprintf(format, args...)), "\n") {
		t.Verbatim(text.WrapSoft(line, lineWidth))
	}
}

// Indented adds a sentence or two, wrapped, with a margin on every line.
func (t *Text) Indented(margin, sentences string) {
	t.Verbatim(margin + strings.ReplaceAll(text.WrapSoft(sentences, lineWidth-len(margin)), "\n", "\n"+margin))
}

// Verbatim adds text as it is, such as a command to copy.
func (t *Text) Verbatim(lines string) {
	for line := range strings.SplitSeq(Printable(lines), "\n") {
		t.b.WriteString(strings.TrimRight(line, " ") + "\n")
	}
}

// Gap adds an empty line.
func (t *Text) Gap() { t.b.WriteByte('\n') }

// Table adds rows under a header, which may be nil. align has a letter for
// each column, l or r; its last letter serves for the rest.
func (t *Text) Table(align string, header []string, rows [][]string) {
	w := table.NewWriter()
	w.Style().Options = table.OptionsNoBordersAndSeparators
	w.Style().Format.Header = text.FormatDefault
	w.Style().Box.PaddingLeft, w.Style().Box.PaddingRight = "", "  "
	cells := func(row []string) (all table.Row) {
		for _, cell := range row {
			all = append(all, Printable(cell))
		}
		return all
	}
	if header != nil {
		w.AppendHeader(cells(header))
	}
	width := len(header)
	for _, row := range rows {
		w.AppendRow(cells(row))
		width = max(width, len(row))
	}
	var columns []table.ColumnConfig
	for i := range width {
		if align[min(i, len(align)-1)] == 'r' {
			columns = append(columns, table.ColumnConfig{Number: i + 1, Align: text.AlignRight, AlignHeader: text.AlignRight})
		}
	}
	w.SetColumnConfigs(columns)
	t.Verbatim(w.Render())
}
