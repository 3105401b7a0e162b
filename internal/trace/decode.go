package trace

import (
	"fmt"
	"slices"
	"strconv"

	"moesim/input"
	"moesim/internal/textfile"
)

// A decoder turns rows into requests.
type decoder struct {
	rows *textfile.Table
	// Columns, or -1.
	input, output, time, id, failure int
	prefix                           prefixColumns
	label                            labelColumns

	clock   *clock // nil if the trace has no times
	started bool
	failed  int // rows left out
}

func newDecoder(path string, rows *textfile.Table) (*decoder, error) {
	header := rows.Header()
	d := &decoder{
		rows:    rows,
		input:   find(header, inputNames...),
		output:  find(header, outputNames...),
		id:      find(header, "id"),
		failure: find(header, "failed"),
		prefix:  findPrefixColumns(header),
		label:   findLabelColumns(header),
	}
	d.time, _ = findTime(header)
	for _, col := range []int{d.input, d.output, d.time} {
		if col >= 0 && slices.Contains(header[col+1:], header[col]) {
			return nil, input.Problemf("", "two columns are named %q", header[col]).Try("remove one").At(path, rows.Line())
		}
	}
	return d, nil
}

// bailianName tells Bailian's trace from Mooncake's, whose names it uses with other units.
const bailianName = "chatid"

func isBailian(header []string) bool { return slices.Contains(header, bailianName) }

// next fills e with the next request that did not fail.
func (d *decoder) next(e *entry) (ok bool, err error) {
	for d.rows.Next() {
		if d.failure >= 0 && isTrue(d.rows.Text(d.failure)) {
			d.failed++
			continue
		}
		e.input, err = d.tokens(d.input)
		if err != nil {
			return false, err
		}
		e.output, err = d.tokens(d.output)
		if err != nil {
			return false, err
		}
		if e.input == 0 || e.output == 0 { // as BurstGPT marks a failure
			d.failed++
			continue
		}
		e.line = d.rows.Line()
		e.label, err = d.readLabel()
		if err != nil {
			return false, err
		}
		err = d.arrival(e)
		if err == nil && (d.prefix.hashIDs >= 0 || d.prefix.group >= 0) {
			err = d.readPrefix(e)
		}
		return err == nil, err
	}
	return false, d.rows.Err()
}

func isTrue(cell string) bool {
	truth, _ := strconv.ParseBool(cell)
	return truth
}

func (d *decoder) tokens(col int) (int32, error) {
	n, err := d.rows.Int(col)
	switch {
	case err != nil:
		return 0, err
	case n < 0:
		return 0, d.rows.BadCell(col, "is negative")
	case n > MaxTokens:
		return 0, d.rows.BadCell(col, fmt.Sprintf("is over the limit of %d tokens", MaxTokens))
	}
	return int32(n), nil
}

// arrival fills in e's time. The first request shows whether there are times, and how they are written.
func (d *decoder) arrival(e *entry) (err error) {
	if !d.started && d.rows.Text(d.time) != "" {
		d.clock, err = newClock(d.rows)
		if err != nil {
			return err
		}
	}
	d.started = true
	if d.clock == nil {
		if d.rows.Text(d.time) != "" {
			return d.rows.BadCell(d.time, "is a time, but the first request has none").Try("give every request a time, or none")
		}
		return nil
	}
	if d.id >= 0 {
		e.id, err = d.rows.Int(d.id)
		if err != nil {
			d.id = -1 // ids that are not numbers say nothing of order
		}
	}
	e.micros, err = d.clock.read()
	return err
}

// notes name the totals left out, and the columns that have had no effect so far.
func (d *decoder) notes() []string {
	p := &d.prefix
	used := []int{d.input, d.output, d.time, d.failure, p.hashIDs, p.blockSize, p.group, p.length, d.label.class, d.label.priority}
	used = append(used, d.rows.Column(bailianName)) // it settles the units
	if d.clock != nil {
		used = append(used, d.id)
	}
	return d.rows.Notes(used...)
}
