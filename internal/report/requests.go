package report

import (
	"encoding/csv"
	"io"
	"strconv"
	"strings"
	"time"

	"moesim/sim"
	"moesim/sim/metrics"
	"moesim/workload"
)

// Cell returns text that a spreadsheet will not take for a formula.
func Cell(text string) string {
	if start := strings.TrimLeft(text, " \t\r\n"); start != "" && strings.ContainsRune("=+-@", rune(start[0])) {
		return "'" + text
	}
	return text
}

// Requests writes a CSV row for each request as it ends. The file can be replayed as a trace.
type Requests struct {
	csv     *csv.Writer
	classes []workload.Class
	row     []string
}

// NewRequests writes the header.
func NewRequests(w io.Writer, classes []workload.Class) *Requests {
	r := &Requests{csv: csv.NewWriter(w), classes: classes}
	r.write("id", "arrival_s", "input_tokens", "output_tokens", "status", "class", "replica", "dp_rank",
		"cached_tokens", "preemptions", "retries", "queue_ms", "ttft_ms", "tpot_ms", "e2e_ms")
	return r
}

func (r *Requests) write(cells ...string) {
	r.row = append(r.row[:0], cells...)
	_ = r.csv.Write(r.row) // Close reports it
}

// Add writes one request. Cells that do not apply are empty.
func (r *Requests) Add(record sim.Record) {
	ms := func(t time.Duration, applies bool) string {
		if !applies || record.Fate != sim.Completed {
			return ""
		}
		return strconv.FormatFloat(metrics.Milliseconds(t), 'f', 3, 64)
	}
	var class, replica, dpRank string
	if r.classes != nil {
		class = Cell(r.classes[record.Class].Name)
	}
	if record.Fate != sim.Rejected {
		replica, dpRank = strconv.Itoa(record.Replica), strconv.Itoa(record.DPRank)
	}
	r.write(strconv.FormatInt(record.ID, 10), strconv.FormatFloat(record.Arrival.Seconds(), 'f', 6, 64),
		strconv.Itoa(record.Input), strconv.Itoa(record.Output), string(record.Fate), class, replica, dpRank,
		strconv.Itoa(record.Cached), strconv.Itoa(record.Preemptions), strconv.Itoa(record.Retries),
		ms(record.Queue, true), ms(record.TTFT, true), ms(record.TPOT, record.Output > 1), ms(record.E2E, true))
}

// Close flushes the rows, and returns the first error in writing any of them.
func (r *Requests) Close() error {
	r.csv.Flush()
	return r.csv.Error()
}
