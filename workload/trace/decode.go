package trace

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"

	"moesim/input"
)

// The tokens for which one of hash_ids stands.
const (
	mooncakeBlockTokens = 512
	bailianBlockTokens  = 16
)

// rows is what a delimited table and JSON Lines have in common. See [input.Table].
type rows interface {
	Header() []string
	Next() bool
	Line() int
	Bytes(col int) []byte
	Float(col int) (float64, error)
	Int(col int) (int64, error)
	BadCell(col int, fault string) *input.Problem
	Err() error
}

// A decoder turns rows into requests.
type decoder struct {
	rows rows
	// Columns, or -1.
	input, output, time, hashIDs, id, failure int

	blockTokens int
	clock       *clock // nil if the trace has no times
	started     bool
	failed      int // rows left out
}

func newDecoder(path string, rows rows) (*decoder, error) {
	header := rows.Header()
	d := &decoder{
		rows:        rows,
		input:       find(header, inputNames...),
		output:      find(header, outputNames...),
		hashIDs:     find(header, "hashids"),
		id:          find(header, "id"),
		failure:     find(header, "failed"),
		blockTokens: mooncakeBlockTokens,
	}
	d.time, _ = findTime(header)
	if isBailian(header) {
		d.blockTokens = bailianBlockTokens
	}
	for _, col := range []int{d.input, d.output, d.time} {
		if col >= 0 && slices.Contains(header[col+1:], header[col]) {
			return nil, input.Problemf("", "two columns are named %q", header[col]).Try("remove one").At(path, rows.Line())
		}
	}
	return d, nil
}

// isBailian tells Bailian's trace from Mooncake's, whose names it uses with other units.
func isBailian(header []string) bool { return slices.Contains(header, "chatid") }

// next fills e with the next request that did not fail.
func (d *decoder) next(e *entry) (ok bool, err error) {
	for d.rows.Next() {
		if d.failure >= 0 && isTrue(d.rows.Bytes(d.failure)) {
			d.failed++
			continue
		}
		if e.input, err = d.tokens(d.input); err != nil {
			return false, err
		}
		if e.output, err = d.tokens(d.output); err != nil {
			return false, err
		}
		if e.input == 0 || e.output == 0 { // as BurstGPT marks a failure
			d.failed++
			continue
		}
		e.line = d.rows.Line()
		if err = d.arrival(e); err == nil && d.hashIDs >= 0 {
			e.hashes, err = d.hashes(int(e.input))
		}
		return err == nil, err
	}
	return false, d.rows.Err()
}

func isTrue(cell []byte) bool {
	truth, _ := strconv.ParseBool(string(cell))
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
	if !d.started && len(d.rows.Bytes(d.time)) > 0 {
		if d.clock, err = newClock(d.rows); err != nil {
			return err
		}
	}
	d.started = true
	if d.clock == nil {
		if len(d.rows.Bytes(d.time)) > 0 {
			return d.rows.BadCell(d.time, "is a time, but the first request has none").Try("give every request a time, or none")
		}
		return nil
	}
	if d.id >= 0 {
		if e.id, err = d.rows.Int(d.id); err != nil {
			d.id = -1 // ids that are not numbers say nothing of order
		}
	}
	e.micros, err = d.clock.read()
	return err
}

// hashes chains the ids of a prompt's blocks. Bailian's ids name the content of
// one block, which can be reused only after the same earlier blocks.
func (d *decoder) hashes(tokens int) ([]uint64, error) {
	list := bytes.Trim(d.rows.Bytes(d.hashIDs), "[] ")
	if len(list) == 0 {
		return nil, nil
	}
	blocks := bytes.Count(list, []byte{','}) + 1
	if blocks < tokens/d.blockTokens || (blocks-1)*d.blockTokens >= tokens {
		return nil, d.rows.BadCell(d.hashIDs, fmt.Sprintf("has %d ids for %d input tokens", blocks, tokens)).
			Try("give one id for each %d tokens, or %d in a trace with chat_id", mooncakeBlockTokens, bailianBlockTokens)
	}
	hashes := make([]uint64, 0, blocks)
	var chain uint64
	for id := range bytes.SplitSeq(list, []byte{','}) {
		chain = Chain(chain, bytes.TrimSuffix(bytes.Trim(id, "\" \t"), []byte(".0")))
		hashes = append(hashes, chain)
	}
	return hashes, nil
}

// Chain returns the hash of a prompt, given that of all but its last block (0
// if there is no other) and that block's id. It is FNV-1a, with a shift after
// each block so that the low bits, too, depend on every byte.
func Chain(before uint64, id []byte) uint64 {
	const offset, prime = 14695981039346656037, 1099511628211
	h := before ^ offset
	for _, c := range id {
		h = (h ^ uint64(c)) * prime
	}
	return h ^ h>>32
}
