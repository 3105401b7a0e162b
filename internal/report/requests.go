package report

import (
	"encoding/csv"
	"io"
	"strconv"
	"time"

	"moesim/internal/metrics"
	"moesim/internal/trace"
	"moesim/sim"
	"moesim/workload"
)

// maxHeldRequests bounds the requests that wait in memory for an earlier one to end.
const maxHeldRequests = 1 << 19

// Requests writes a CSV row for each request, in order of arrival. The file can be replayed as a trace.
type Requests struct {
	csv     *csv.Writer
	classes []workload.Class
	row     []string

	next int64                // the id whose row is due
	held map[int64]sim.Record // later requests that have ended
}

// NewRequests writes the header.
func NewRequests(w io.Writer, classes []workload.Class) *Requests {
	r := &Requests{csv: csv.NewWriter(w), classes: classes, held: map[int64]sim.Record{}}
	r.write("id", "arrival_s", "input_tokens", "output_tokens", "status", "class", "replica", "dp_rank",
		"cached_tokens", "preemptions", "retries", "queue_ms", "ttft_ms", "tpot_ms", "e2e_ms", "block_size", "hash_ids", "session", "turn")
	return r
}

func (r *Requests) write(cells ...string) {
	r.row = append(r.row[:0], cells...)
	_ = r.csv.Write(r.row) // Close reports it
}

// Add takes a request that has ended. One that too many later requests have
// overtaken loses its place, and is written when it ends.
func (r *Requests) Add(record sim.Record) {
	if record.ID < r.next {
		r.writeRecord(record)
		return
	}
	r.held[record.ID] = record
	r.release(maxHeldRequests)
}

// release writes the rows that are due, and more until at most keep are held.
func (r *Requests) release(keep int) {
	for ; ; r.next++ {
		record, ended := r.held[r.next]
		if ended {
			r.writeRecord(record)
			delete(r.held, r.next)
		} else if len(r.held) <= keep {
			return
		}
	}
}

// writeRecord leaves empty the cells that do not apply.
func (r *Requests) writeRecord(record sim.Record) {
	ms := func(t time.Duration, applies bool) string {
		if !applies || record.Fate != sim.Completed {
			return ""
		}
		return strconv.FormatFloat(metrics.Milliseconds(t), 'f', 3, 64)
	}
	var class, replica, dpRank, blockSize, hashIDs, session, turn string
	if prefix := record.Prefix; len(prefix) > 0 {
		blockSize, hashIDs = "1", trace.FormatIDs(prefix)
	}
	if record.Session != 0 {
		session, turn = strconv.FormatInt(record.Session, 10), strconv.Itoa(record.Turn)
	}
	if r.classes != nil {
		class = Cell(r.classes[record.Class].Name)
	}
	if record.Fate != sim.Rejected {
		replica, dpRank = strconv.Itoa(record.Replica), strconv.Itoa(record.DPRank)
	}
	r.write(strconv.FormatInt(record.ID, 10), strconv.FormatFloat(record.Arrival.Seconds(), 'f', 6, 64),
		strconv.Itoa(record.Input), strconv.Itoa(record.Output), string(record.Fate), class, replica, dpRank,
		strconv.Itoa(record.Cached), strconv.Itoa(record.Preemptions), strconv.Itoa(record.Retries),
		ms(record.Queue, true), ms(record.TTFT, true), ms(record.TPOT, record.Output > 1), ms(record.E2E, true),
		blockSize, hashIDs, session, turn)
}

// Close flushes the rows, and returns the first error in writing any of them.
func (r *Requests) Close() error {
	r.release(0)
	r.csv.Flush()
	return r.csv.Error()
}
