package trace

import "container/heap"

// ReorderRows is the size of the window that sorts a trace: a request must
// follow fewer than this many later ones in the file.
const ReorderRows = 1 << 17

// maxHeldSpans shortens the window for traces of very long prompts, to bound its memory.
const maxHeldSpans = 1 << 23

// An entry is a request as the file gives it.
type entry struct {
	micros        int64 // from an arbitrary origin
	id            int64 // breaks ties in time, before line does
	line          int
	input, output int32
	session       int64
	spans         []Span
	label         Label
}

func (e *entry) before(other *entry) bool {
	if e.micros != other.micros {
		return e.micros < other.micros
	}
	if e.id != other.id {
		return e.id < other.id
	}
	return e.line < other.line
}

// A window sorts a stream that is nearly in order. Entries that are in order
// pass through a ring at constant cost; only the others pay for a heap.
type window struct {
	ring       []entry // its length is a power of two
	head, tail int     // counts of entries that have left and entered the ring
	late       entryHeap
	spans      int
}

func (w *window) len() int { return w.tail - w.head + len(w.late) }

func (w *window) full() bool { return w.len() >= ReorderRows || w.spans > maxHeldSpans }

func (w *window) slot(i int) *entry { return &w.ring[i&(len(w.ring)-1)] }

func (w *window) push(e *entry) {
	w.spans += len(e.spans)
	if w.tail > w.head && e.before(w.slot(w.tail-1)) {
		heap.Push(&w.late, *e)
		return
	}
	if w.tail-w.head == len(w.ring) {
		grown := make([]entry, max(1024, 2*len(w.ring)))
		for i := w.head; i < w.tail; i++ {
			grown[i&(len(grown)-1)] = *w.slot(i)
		}
		w.ring = grown
	}
	*w.slot(w.tail) = *e
	w.tail++
}

// pop removes the earliest entry, of which there must be one.
func (w *window) pop() (e entry) {
	if w.head == w.tail || len(w.late) > 0 && w.late[0].before(w.slot(w.head)) {
		e = heap.Pop(&w.late).(entry)
	} else {
		e = *w.slot(w.head)
		w.head++
	}
	w.spans -= len(e.spans)
	return e
}

type entryHeap []entry

func (h entryHeap) Len() int           { return len(h) }
func (h entryHeap) Less(i, j int) bool { return h[i].before(&h[j]) }
func (h entryHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *entryHeap) Push(e any)        { *h = append(*h, e.(entry)) }

func (h *entryHeap) Pop() any {
	e := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return e
}
