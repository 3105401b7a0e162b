package trace

import (
	"cmp"
	"slices"
)

// ReorderRows is the size of the window that sorts a trace: a request must
// follow fewer than this many later ones in the file.
const ReorderRows = 1 << 17

// maxHeldHashes shortens the window for traces of very long prompts, to bound its memory.
const maxHeldHashes = 1 << 24

// An entry is a request as the file gives it.
type entry struct {
	micros        int64 // from an arbitrary origin
	id            int64 // breaks ties in time, before line does
	line          int
	input, output int32
	blockTokens   int32 // for which each hash stands
	hashes        []uint64
}

func compareEntries(a, b entry) int {
	return cmp.Or(cmp.Compare(a.micros, b.micros), cmp.Compare(a.id, b.id), cmp.Compare(a.line, b.line))
}

// A window sorts a stream that is nearly in order. It fills up, sorts what it holds, and
// lets the earliest third go before it fills again, so that [ReorderRows] always stay behind.
type window struct {
	entries  []entry
	gone     int // how many of the entries have left
	hashes   int
	unsorted bool
}

func (w *window) len() int { return len(w.entries) - w.gone }

// wantsMore reports whether an entry must be pushed, if there is one, before the next is popped.
func (w *window) wantsMore() bool {
	if w.gone > 0 {
		return 3*w.gone >= len(w.entries)
	}
	return 2*len(w.entries) < 3*ReorderRows && 2*w.hashes <= 3*maxHeldHashes
}

func (w *window) push(e entry) {
	w.entries, w.gone = slices.Delete(w.entries, 0, w.gone), 0
	w.unsorted = w.unsorted || w.len() > 0 && e.micros <= w.entries[w.len()-1].micros
	w.entries, w.hashes = append(w.entries, e), w.hashes+len(e.hashes)
}

// pop removes the earliest entry, of which there must be one.
func (w *window) pop() entry {
	if w.unsorted {
		slices.SortFunc(w.entries, compareEntries)
		w.unsorted = false
	}
	e := w.entries[w.gone]
	w.gone, w.hashes = w.gone+1, w.hashes-len(e.hashes)
	return e
}
