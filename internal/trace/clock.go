package trace

import (
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"moesim/input"
	"moesim/internal/textfile"
)

const dateHint = "write times as 2024-05-12 18:15:46.68, or as numbers under arrival_s; a spreadsheet may have dropped part of them"

// A clock reads a column of times, as numbers or as dates.
type clock struct {
	rows     *textfile.Table
	col      int
	unit     time.Duration // of numbers
	assumed  string        // the unit's name, if nothing in the file gives it
	calendar *calendar     // nil for numbers
}

// newClock learns how times are written from the header and the current row.
func newClock(rows *textfile.Table) (*clock, error) {
	c := &clock{rows: rows}
	header := rows.Header()
	c.col, c.unit = findTime(header, timeNames...)
	first, err := rows.Float(c.col)
	if err != nil {
		if !strings.Contains(rows.Text(c.col), ":") {
			if problem, ok := errors.AsType[*input.Problem](err); ok && problem.Hint == "" {
				return nil, problem.Try(dateHint)
			}
			return nil, err
		}
		c.calendar = newCalendar()
		return c, nil
	}
	if c.unit == 0 {
		c.unit = epochUnit(first)
	}
	// The days that spreadsheets count to the years 2000 and 2100.
	const firstSerial, lastSerial = 36526, 73051
	switch {
	case c.unit != 0:
	case header[c.col] == "arrivedat", isBailian(header), slices.Contains(header, "requesttokens"): // Vidur, Bailian, BurstGPT
		c.unit = time.Second
	case header[c.col] == "timestamp" && slices.Contains(header, "inputlength"): // Mooncake
		c.unit = time.Millisecond
		if rows.Text(find(header, "hashids")) == "" {
			c.assumed = "milliseconds, as in Mooncake's trace"
		}
	case first > firstSerial && first < lastSerial:
		return nil, rows.BadCell(c.col, "could be seconds, or a spreadsheet's count of days").Try(dateHint)
	case first >= 1e10:
		return nil, rows.BadCell(c.col, "is a time in no clear unit").Try("name the column arrival_s, arrival_ms, arrival_us or arrival_ns")
	default:
		c.unit, c.assumed = time.Second, "seconds"
	}
	return c, nil
}

// epochUnit returns the unit in which x is a Unix time between 2001 and 2096, or 0.
func epochUnit(x float64) time.Duration {
	for unit := time.Second; unit > 0; unit /= 1000 {
		if seconds := x * unit.Seconds(); seconds >= 1e9 && seconds < 4e9 {
			return unit
		}
	}
	return 0
}

// read returns the current row's time in microseconds from an arbitrary origin.
func (c *clock) read() (int64, error) {
	if c.calendar != nil {
		micros, fault := c.calendar.read(c.rows.Text(c.col))
		if fault != "" {
			return 0, c.rows.BadCell(c.col, fault).Try(dateHint)
		}
		return micros, nil
	}
	x, err := c.rows.Float(c.col)
	if err != nil {
		return 0, err
	}
	micros := math.Round(x * (float64(c.unit) / float64(time.Microsecond)))
	if math.Abs(micros) > 1<<61 {
		return 0, c.rows.BadCell(c.col, "is too large for a time")
	}
	return int64(micros), nil
}
