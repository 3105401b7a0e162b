package event

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestQueueAgreesWithStableSort(t *testing.T) {
	type item struct {
		at int64
		id int
	}
	rng := rand.New(rand.NewPCG(1, 2))
	var q Queue[int64, item]
	var pending []item
	for id := range 5000 {
		it := item{q.Now() + rng.Int64N(20), id}
		q.Schedule(it.at, it)
		pending = append(pending, it)
		slices.SortStableFunc(pending, func(a, b item) int { return cmp.Compare(a.at, b.at) })
		for q.Len() > 0 && rng.IntN(100) < 48 {
			want := pending[0]
			pending = pending[1:]
			if q.Due(want.at-1) || !q.Due(want.at) {
				t.Fatalf("the next event is not due at %d", want.at)
			}
			if got := q.Next(); got != want || q.Now() != want.at {
				t.Fatalf("got %v at %d, want %v", got, q.Now(), want)
			}
		}
	}
}

func TestSchedulingInThePastPanics(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("no panic")
		}
	}()
	var q Queue[int64, int]
	q.Schedule(5, 0)
	q.Next()
	q.Schedule(4, 0)
}

func BenchmarkQueue(b *testing.B) {
	rng := rand.New(rand.NewPCG(1, 2))
	var q Queue[int64, int]
	for range 1024 {
		q.Schedule(rng.Int64N(1000), 0)
	}
	for b.Loop() {
		e := q.Next()
		q.Schedule(q.Now()+rng.Int64N(1000), e)
	}
}
