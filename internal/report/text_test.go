package report_test

import (
	"testing"

	"moesim/internal/report"
)

func TestFigures(t *testing.T) {
	for _, c := range [][2]string{
		{report.Number(0), "0"}, {report.Number(0.01234), "0.012"}, {report.Number(1.234), "1.23"}, {report.Number(9.996), "10.0"},
		{report.Number(99.96), "100"}, {report.Number(1234567.8), "1,234,568"}, {report.Optional(nil), "-"},
		{report.Percent(0.004), "0.4%"}, {report.Percent(0.126), "13%"}, {report.Percent(-1e-9), "0%"},
		{report.Change(new(0.95)), "-5.0%"}, {report.Change(new(1.5)), "+50.0%"}, {report.Params(46_702_792_704), "46.7B"},
		{report.Dollars(new(0.0999)), "$0.10"}, {report.Dollars(new(0.0421)), "$0.042"}, {report.Dollars(new(1216.4)), "$1,216.40"}, {report.Dollars(nil), "-"},
		{report.Number(0.02), "0.020"}, {report.Change(new(0.9999)), "+0.0%"}, {report.Params(8_650_752), "8.65M"},
		{report.Printable("模型\x1b[2J\n"), "模型\ufffd[2J\n"},
		{report.Cell("=1+1"), "'=1+1"}, {report.Cell("\t@x"), "'\t@x"}, {report.Cell("chat-1"), "chat-1"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestTablesAlignWideCharacters(t *testing.T) {
	var text report.Text
	text.Table("lr", []string{"name", "Gb/s"}, [][]string{{"模型甲", "1"}, {"a", "200"}})
	if want := "name    Gb/s\n模型甲     1\na        200\n"; text.String() != want {
		t.Errorf("got\n%swant\n%s", text.String(), want)
	}
}
