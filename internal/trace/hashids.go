package trace

import (
	"hash/fnv"
	"strconv"
	"strings"

	"moesim/internal/splitmix"
)

// The marks that shorten a list of ids: 7..9 is 7 8 9, and 7*3 is 7 7 7.
const (
	rangeMark  = ".."
	repeatMark = "*"
)

// Chain returns the hash of a prompt, given that of all but its last block and
// that block's id. Before the first block comes the number of tokens in a block,
// so that blocks of different sizes never match.
func Chain(before uint64, id string) uint64 { return scramble(before) + idNumber(id) }

// scramble is SplitMix64's step. As an id is only added to it, two hashes in a row give the id back.
func scramble(h uint64) uint64 { return splitmix.Next(&h) }

// idNumber returns an id that is a number, and the hash of any other.
func idNumber(id string) uint64 {
	if n, err := strconv.ParseUint(id, 10, 64); err == nil {
		return n
	}
	h := fnv.New64a()
	h.Write([]byte(id))
	return h.Sum64()
}

// FormatIDs returns the hash_ids from which a [Reader] makes the same hashes.
func FormatIDs(hashes []uint64, blockTokens int) string {
	id := func(block int) uint64 {
		if block == 0 {
			return hashes[0] - scramble(uint64(blockTokens))
		}
		return hashes[block] - scramble(hashes[block-1])
	}
	runFrom := func(block int, step uint64) int {
		n := 1
		for block+n < len(hashes) && id(block+n) == id(block)+step*uint64(n) && id(block+n) >= id(block) {
			n++
		}
		return n
	}
	var text []byte
	for block := 0; block < len(hashes); {
		text = strconv.AppendUint(append(text, ' '), id(block), 10)
		repeats, ascending := runFrom(block, 0), runFrom(block, 1)
		if repeats > 1 {
			text = strconv.AppendInt(append(text, repeatMark...), int64(repeats), 10)
		} else if ascending > 1 {
			text = strconv.AppendUint(append(text, rangeMark...), id(block+ascending-1), 10)
		}
		block += max(repeats, ascending)
	}
	return strings.TrimSpace(string(text))
}

// An idRun is count ids, each step above the last.
type idRun struct{ first, step, count uint64 }

// parseRun reads one item of a list of ids. What is not a range or a repeat is one id.
func parseRun(item string) idRun {
	if from, to, ok := strings.Cut(item, rangeMark); ok {
		first, firstErr := strconv.ParseUint(from, 10, 64)
		last, lastErr := strconv.ParseUint(to, 10, 64)
		if firstErr == nil && lastErr == nil && first <= last {
			return idRun{first, 1, min(last-first, MaxTokens) + 1}
		}
	}
	if id, times, ok := strings.Cut(item, repeatMark); ok {
		if count, err := strconv.ParseUint(times, 10, 32); err == nil {
			return idRun{idNumber(id), 0, count}
		}
	}
	return idRun{idNumber(strings.TrimSuffix(item, ".0")), 0, 1}
}

// chainIDs returns the hashes of a list's first ids, up to most, and how many
// ids it has. Bailian's ids name the content of one block, which can be reused
// only after the same earlier blocks; hence the chain.
func chainIDs(list string, blockTokens, most int) (hashes []uint64, ids int) {
	isSeparator := func(r rune) bool { return r <= ' ' || r == ',' || r == '|' || r == '"' || r == '[' || r == ']' }
	chain := uint64(blockTokens)
	for item := range strings.FieldsFuncSeq(list, isSeparator) {
		run := parseRun(item)
		for i := range min(run.count, uint64(most-len(hashes))) {
			chain = scramble(chain) + run.first + i*run.step
			hashes = append(hashes, chain)
		}
		ids += int(run.count)
	}
	return hashes, ids
}
