package report

import (
	"fmt"
	"math"
	"strings"
	"unicode"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"moesim/sim"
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

// Count writes a whole number with its thousands grouped.
func Count[T ~int | ~int64](n T) string {
	return message.NewPrinter(language.English).Sprintf("%d", int64(n))
}

// Number writes a figure to three significant digits, or whole if it is larger.
func Number(v float64) string {
	switch size := math.Abs(v); {
	case size >= 99.95 || v == 0:
		return Count(int64(math.Round(v)))
	case size >= 9.995:
		return fmt.Sprintf("%.1f", v)
	case size >= 0.1:
		return fmt.Sprintf("%.2f", v)
	default:
		return fmt.Sprintf("%.2g", v)
	}
}

// Optional writes a statistic, or a dash if it had no samples.
func Optional(v *float64) string {
	if v == nil {
		return "-"
	}
	return Number(*v)
}

// Percent writes a fraction as a whole percentage, with a decimal if it is small.
func Percent(fraction float64) string {
	if size := math.Abs(fraction); size >= 0.0005 && size < 0.0095 {
		return fmt.Sprintf("%.1f%%", 100*fraction)
	}
	return fmt.Sprintf("%.0f%%", math.Round(100*fraction)+0)
}

// Change writes a ratio as a signed percentage, or a dash.
func Change(ratio *float64) string {
	if ratio == nil {
		return "-"
	}
	return fmt.Sprintf("%+.1f%%", 100*(*ratio-1))
}

// Deployment describes what a configuration runs, and on what.
func Deployment(c *sim.Config) string {
	side := func(s *sim.Side) string {
		return fmt.Sprintf("%s x %s as %s", Count(s.Layout.GPUs()), s.GPU.Name, s.Layout)
	}
	where := side(&c.Serve)
	if c.Prefill != nil {
		where = fmt.Sprintf("%s (prefill) and %s (decode)", side(c.Prefill), where)
	}
	return fmt.Sprintf("%s on %s, %s", c.Model.Name, where, c.Serve.Engine.Name)
}

// Load describes a configuration's arrivals.
func Load(c *sim.Config) string {
	switch w := &c.Workload; {
	case w.Closed():
		return "concurrency " + Count(w.Concurrency)
	case w.Schedule != nil:
		return "a varying rate"
	case w.Rate > 0:
		return Number(w.Rate) + " requests/s"
	default:
		return "trace " + w.Trace
	}
}
