package report

import (
	"strconv"
	"strings"
)

// Cell returns text that a spreadsheet will not take for a formula.
func Cell(text string) string {
	if start := strings.TrimLeft(text, " \t\r\n"); start != "" && strings.ContainsRune("=+-@", rune(start[0])) {
		return "'" + text
	}
	return text
}

// numberCell writes a figure for a CSV, with more digits than any is good for.
func numberCell(v float64) string { return strconv.FormatFloat(v, 'g', 7, 64) }
