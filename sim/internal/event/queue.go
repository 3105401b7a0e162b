// Package event orders what happens in a simulation.
//
// Time is an integer, and ties are broken by the order of scheduling, so a
// run never depends on rounding or on the layout of a heap.
package event

// A Queue hands back events in order of time, then of scheduling. Time is
// nanoseconds in the event loop and decoded tokens in a scheduler. The zero
// value is an empty queue at time 0.
type Queue[Time ~int64, Event any] struct {
	now      Time
	sequence uint64
	heap     []entry[Time, Event]
}

type entry[Time ~int64, Event any] struct {
	at       Time
	sequence uint64
	event    Event
}

func (a *entry[Time, Event]) before(b *entry[Time, Event]) bool {
	return a.at < b.at || a.at == b.at && a.sequence < b.sequence
}

// Now returns the time of the last event taken.
func (q *Queue[Time, Event]) Now() Time { return q.now }

// NextTime returns the time of the earliest event. The queue must not be empty.
func (q *Queue[Time, Event]) NextTime() Time { return q.heap[0].at }

// Len returns the number of pending events.
func (q *Queue[Time, Event]) Len() int { return len(q.heap) }

// Due reports whether an event is pending at or before the given time.
func (q *Queue[Time, Event]) Due(by Time) bool { return len(q.heap) > 0 && q.heap[0].at <= by }

// Schedule adds an event. It panics if the time has already passed.
func (q *Queue[Time, Event]) Schedule(at Time, e Event) {
	if at < q.now {
		panic("event: scheduled in the past")
	}
	q.sequence++
	added := entry[Time, Event]{at, q.sequence, e}
	q.heap = append(q.heap, added)
	i := len(q.heap) - 1
	for parent := (i - 1) / 2; i > 0 && added.before(&q.heap[parent]); parent = (i - 1) / 2 {
		q.heap[i] = q.heap[parent]
		i = parent
	}
	q.heap[i] = added
}

// Next takes the earliest event and moves the clock to it. The queue must not be empty.
func (q *Queue[Time, Event]) Next() Event {
	first, n := q.heap[0], len(q.heap)-1
	last := q.heap[n]
	i := 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && q.heap[child+1].before(&q.heap[child]) {
			child++
		}
		if !q.heap[child].before(&last) {
			break
		}
		q.heap[i] = q.heap[child]
		i = child
	}
	q.heap[i] = last
	q.heap = q.heap[:n]
	q.now = first.at
	return first.event
}
