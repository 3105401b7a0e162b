package plan

import "sync/atomic"

// A stage is a part of the search, with the shares of the whole at which it starts and ends.
type stage struct{ from, to float64 }

var (
	exploring  = stage{0, 0.35}
	screening  = stage{0.35, 0.55}
	confirming = stage{0.55, 0.8}
	tightening = stage{0.8, 1}
)

// counter returns a function to call as each of about n pieces of a stage ends.
func (p *planner) counter(s stage, n int) (done func()) {
	var count atomic.Int64
	return func() {
		if p.OnProgress != nil {
			p.OnProgress(s.from + (s.to-s.from)*min(float64(count.Add(1))/float64(n), 1))
		}
	}
}
