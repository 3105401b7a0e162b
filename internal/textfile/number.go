package textfile

import (
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Float returns a cell as a finite number. It reads decimal commas and grouped
// thousands. A number such as 1,234 that could be either follows the other
// numbers in its column, and is refused if they do not settle it.
func (t *Table) Float(col int) (float64, error) {
	if n, ok := digits(t.Text(col)); ok {
		return float64(n), nil
	}
	return t.number(col, false)
}

// Int returns a cell as a whole number, which may be written 1024, 1,024, 1024.0 or 1.024e3.
func (t *Table) Int(col int) (int64, error) {
	if n, ok := digits(t.Text(col)); ok {
		return n, nil
	}
	x, err := t.number(col, true)
	switch {
	case err != nil:
		return 0, err
	case x != math.Trunc(x):
		return 0, t.BadCell(col, "is not a whole number")
	case math.Abs(x) > 1<<53:
		return 0, t.BadCell(col, "is too large")
	}
	return int64(x), nil
}

// digits reads the usual cell: a run of digits too short to overflow.
func digits(cell string) (n int64, ok bool) {
	for _, c := range []byte(cell) {
		if c-'0' > 9 {
			return 0, false
		}
		n = 10*n + int64(c-'0')
	}
	return n, len(cell) > 0 && len(cell) <= 18
}

func (t *Table) number(col int, whole bool) (float64, error) {
	cell := t.Text(col)
	if t.style(col).decimal == '.' || !whole && t.decimal(col) == '.' {
		if x, ok := plainNumber(cell); ok {
			return x, nil
		}
	}
	cell = strings.Replace(cell, "−", "-", 1)
	withPoint, pointOK := readNumber(cell, '.')
	withComma, commaOK := readNumber(cell, ',')
	switch {
	case !pointOK && !commaOK:
		return 0, t.BadCell(col, "is not a number")
	case !commaOK || pointOK && withPoint == withComma:
		return withPoint, nil
	case !pointOK:
		return withComma, nil
	}
	fraction, thousands := withPoint, withComma
	if math.Abs(fraction) > math.Abs(thousands) {
		fraction, thousands = thousands, fraction
	}
	// The cell's one mark either starts a fraction or groups thousands. Counts
	// have no fractions, but a spreadsheet may pad a whole column with .000.
	style := t.style(col)
	switch isDecimal := strings.IndexByte(cell, t.decimal(col)) >= 0; {
	case isDecimal && (style.decimal != 0 || !whole || !style.bare):
		return fraction, nil
	case !isDecimal && (style.decimal != 0 || whole && (style.bare || fraction != math.Trunc(fraction))):
		return thousands, nil
	}
	return 0, t.BadCell(col, "is ambiguous").Try("write %v or %.4f, whichever is meant", thousands, fraction)
}

// plainNumber reads a number as programs write it, but not NaN, Inf or hexadecimal.
func plainNumber(cell string) (float64, bool) {
	for _, c := range []byte(cell) {
		if c > '9' && c != 'e' && c != 'E' {
			return 0, false
		}
	}
	x, err := strconv.ParseFloat(cell, 64)
	return x, err == nil
}

// grouped matches an integer in groups of three digits, and captures the last mark between them.
var grouped = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}(?:([,.'’_ \x{a0}\x{2009}\x{202f}])\d{3})+$`)

// readNumber reads a cell in which the given mark starts the fraction.
func readNumber(cell string, mark byte) (float64, bool) {
	integer, fraction, hasFraction := strings.Cut(cell, string(mark))
	if strings.Trim(integer, "+-0123456789eE") != "" {
		match := grouped.FindStringSubmatch(integer)
		if match == nil {
			return 0, false
		}
		integer = strings.ReplaceAll(integer, match[1], "")
	}
	if strings.Contains(integer, ".") {
		return 0, false
	}
	if hasFraction {
		integer += "." + fraction
	}
	return plainNumber(integer)
}

// A numberStyle is how a column's first rows write their numbers.
type numberStyle struct {
	decimal byte // the mark of a number that reads only one way, or 0
	bare    bool // some number is only digits
}

func (s *numberStyle) learn(cell string) {
	if _, ok := digits(cell); ok {
		s.bare = true
		return
	}
	if s.decimal != 0 || !strings.ContainsAny(cell, ".,") {
		return
	}
	_, pointOK := readNumber(cell, '.')
	_, commaOK := readNumber(cell, ',')
	switch {
	case pointOK && !commaOK:
		s.decimal = '.'
	case commaOK && !pointOK:
		s.decimal = ','
	}
}

func (t *Table) learnStyles(lines [][]byte) {
	for _, line := range lines {
		for col, cell := range split(line, t.separator) {
			if col == len(t.styles) {
				t.styles = append(t.styles, numberStyle{})
			}
			t.styles[col].learn(cell)
		}
	}
}

func (t *Table) style(col int) numberStyle {
	if col < 0 || col >= len(t.styles) {
		return numberStyle{}
	}
	return t.styles[col]
}

// decimal returns a column's decimal mark. Spreadsheets part cells with
// semicolons where the comma is taken for fractions.
func (t *Table) decimal(col int) byte {
	switch shown := t.style(col).decimal; {
	case shown != 0:
		return shown
	case t.separator == ';':
		return ','
	}
	return '.'
}
