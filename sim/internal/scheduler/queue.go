package scheduler

import (
	"container/heap"
	"time"
)

// A queue holds the requests that wait for a DP rank, and have no blocks.
type queue struct {
	coming    list // still in the front end, by when they are ready
	preempted list // these start first, unless the engine schedules by priority
	// The rest are in the policy's order. Most orders seldom put a new request
	// before the last one, so only those that it does go through a heap.
	inOrder list
	jumped  jumpers
}

// jumpers are a [heap.Interface] of the requests that did not join the end of the queue.
type jumpers struct {
	requests []*Request
	before   func(a, b *Request) bool
}

// precedes breaks the policy's ties by who was ready first.
func (j *jumpers) precedes(a, b *Request) bool {
	return j.before(a, b) || !j.before(b, a) && (a.Ready < b.Ready || a.Ready == b.Ready && a.ID < b.ID)
}

func (j *jumpers) Len() int           { return len(j.requests) }
func (j *jumpers) Less(a, b int) bool { return j.precedes(j.requests[a], j.requests[b]) }
func (j *jumpers) Swap(a, b int)      { j.requests[a], j.requests[b] = j.requests[b], j.requests[a] }
func (j *jumpers) Push(r any)         { j.requests = append(j.requests, r.(*Request)) }

func (j *jumpers) Pop() any {
	last := j.requests[len(j.requests)-1]
	j.requests = j.requests[:len(j.requests)-1]
	return last
}

func (q *queue) empty() bool {
	return q.coming.len+q.preempted.len+q.inOrder.len+len(q.jumped.requests) == 0
}

// add takes in a request behind those that are ready no later.
func (q *queue) add(r *Request) {
	older := q.coming.newest
	for older != nil && older.Ready > r.Ready {
		older = older.older
	}
	q.coming.insert(r, older, *q.coming.after(older))
}

// see lets in the requests that were ready by a time.
func (q *queue) see(cutoff time.Duration) {
	for r := q.coming.oldest; r != nil && r.Ready <= cutoff; r = q.coming.oldest {
		q.coming.remove(r)
		if last := q.inOrder.newest; last != nil && q.jumped.before(r, last) {
			heap.Push(&q.jumped, r)
		} else {
			q.inOrder.pushBack(r)
		}
	}
}

// rejoin puts a request that has been seen back in the policy's order.
func (q *queue) rejoin(r *Request) { heap.Push(&q.jumped, r) }

// first returns the request that is to start next, or nil if none has been seen.
func (q *queue) first() *Request {
	first := q.inOrder.oldest
	switch {
	case q.preempted.oldest != nil:
		return q.preempted.oldest
	case len(q.jumped.requests) > 0 && (first == nil || q.jumped.precedes(q.jumped.requests[0], first)):
		return q.jumped.requests[0]
	}
	return first
}

// take removes the request that first returned.
func (q *queue) take(first *Request) {
	switch first {
	case q.preempted.oldest:
		q.preempted.remove(first)
	case q.inOrder.oldest:
		q.inOrder.remove(first)
	default:
		heap.Pop(&q.jumped)
	}
}
