package trace

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"moesim/input"
	"moesim/internal/textfile"
)

// A decoder turns rows into requests.
type decoder struct {
	path  string
	lines *textfile.Lines
	rows  *textfile.Table
	// Columns, or -1.
	input, output, time, id, failure, session int
	prefix                                    prefixColumns
	label                                     labelColumns

	clock        *clock // nil if the trace has no times
	earliest     int64  // of the times read
	read, failed int    // rows, and those of them that were left out
}

// openDecoder opens a table of requests, whose first JSON object may lack the optional keys.
func openDecoder(path string, optional ...string) (*decoder, error) {
	if err := textfile.CheckRereadable(path); err != nil {
		return nil, err
	}
	lines, err := textfile.OpenLines(path)
	if err != nil {
		return nil, err
	}
	d, err := newDecoder(path, lines, optional)
	if err != nil {
		lines.Close()
	}
	return d, err
}

func newDecoder(path string, lines *textfile.Lines, optional []string) (*decoder, error) {
	rows, err := textfile.NewRecords(lines, namesLengths, append(optional, "hash_ids", "block_size", "failed", "class", "priority")...)
	if errors.Is(err, textfile.ErrNoHeader) {
		problem, _ := errors.AsType[*input.Problem](err)
		return nil, problem.Try(columnsHint)
	}
	if err != nil {
		return nil, err
	}
	header := rows.Header()
	d := &decoder{
		path: path, lines: lines, rows: rows, earliest: math.MaxInt64,
		session: find(header, "sessionid", "conversationid", "session"),
		input:   find(header, inputNames...),
		output:  find(header, outputNames...),
		id:      find(header, "id"),
		failure: find(header, "failed"),
		prefix:  findPrefixColumns(header),
		label:   findLabelColumns(header),
	}
	d.time, _ = findTime(header, timeNames...)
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
		failed, err := d.content(e)
		if err != nil {
			return false, err
		}
		if !failed {
			err = d.arrival(e)
			return err == nil, err
		}
	}
	return false, d.rows.Err()
}

// content fills e with all of the current row but its time, unless the request failed.
func (d *decoder) content(e *entry) (failed bool, err error) {
	d.read++
	e.line = d.rows.Line()
	failed = d.failure >= 0 && isTrue(d.rows.Text(d.failure))
	if !failed {
		e.input, err = d.tokens(d.input)
	}
	if !failed && err == nil {
		e.output, err = d.tokens(d.output)
	}
	if err != nil {
		return false, err
	}
	if failed || e.input == 0 || e.output == 0 { // as BurstGPT marks a failure
		d.failed++
		return true, nil
	}
	if name := d.rows.Text(d.session); name != "" {
		e.session = sessionNumber(name)
	}
	e.label, err = d.readLabel()
	if err == nil && (d.prefix.hashIDs >= 0 || d.prefix.group >= 0) {
		err = d.readPrefix(e)
	}
	return false, err
}

// sessionNumber returns a number above 0 for a session's name, which is the name itself if that is one.
func sessionNumber(name string) int64 {
	return cmp.Or(int64(idNumber(name)&math.MaxInt64), math.MaxInt64)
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
	if d.clock == nil && d.rows.Text(d.time) == "" {
		return nil
	}
	if d.clock == nil && d.read-d.failed > 1 {
		return d.rows.BadCell(d.time, "is a time, but the first request has none").Try("give every request a time, or none")
	}
	if d.id >= 0 {
		e.id, err = d.rows.Int(d.id)
		if err != nil {
			d.id = -1 // ids that are not numbers say nothing of order
		}
	}
	return d.readTime(e)
}

func (d *decoder) readTime(e *entry) (err error) {
	if d.clock == nil {
		d.clock, err = newClock(d.rows)
		if err != nil {
			return err
		}
	}
	e.micros, err = d.clock.read()
	d.earliest = min(d.earliest, e.micros)
	return err
}

// notes say what has been assumed or left out so far, with the columns that neither the decoder nor its caller used.
func (d *decoder) notes(used ...int) []string {
	p := &d.prefix
	used = append(used, d.input, d.output, d.time, d.failure, d.session, p.hashIDs, p.blockSize, p.group, p.length)
	used = append(used, d.label.class, d.label.priority)
	used = append(used, d.rows.Column(bailianName)) // it settles the units
	if d.clock != nil {
		used = append(used, d.id)
	}
	notes := d.rows.Notes(used...)
	note := func(format string, args ...any) { notes = append(notes, d.path+": "+fmt.Sprintf(format, args...)) }
	if d.clock != nil && d.clock.assumed != "" {
		note("the times have no unit and were read as %s; name the column arrival_s or arrival_ms to say which", d.clock.assumed)
	}
	if p.foundBlockTokens > 0 && p.foundBlockTokens != p.usualBlockTokens {
		note("going by their number, each hash id stands for %d tokens; block_size can say otherwise", p.foundBlockTokens)
	}
	if d.label.unranked != "" {
		note("a priority such as %.40q is no whole number, so a request has that of its class in workload.classes, or else 0", d.label.unranked)
	}
	if d.failed > 0 {
		note("left out %d of %d rows read, which failed or have no input or no output tokens", d.failed, d.read)
	}
	return notes
}
