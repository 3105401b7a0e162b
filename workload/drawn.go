package workload

import (
	"fmt"
	"sync"

	"moesim/internal/trace"
)

// maxDrawnTurns bounds a [Drawn] to about 100 MB.
const maxDrawnTurns = 600_000

// Drawn keeps generated sessions for runs that would draw the same ones. It makes them
// faster and leaves their results as they are. The zero value is ready, and is safe for concurrent use.
type Drawn struct {
	mu       sync.Mutex
	sessions map[drawnKey][]trace.Turn
	turns    int
}

type drawnKey struct {
	generator string
	number    int
}

// from returns the generator's sessions by number, drawing only those that are not kept. Drawn may be nil.
func (d *Drawn) from(g *sessionGenerator) func(number int) []trace.Turn {
	if d == nil {
		return g.session
	}
	generator := fmt.Sprintf("%#v %d", g.Sessions, g.seed)
	return func(number int) []trace.Turn {
		key := drawnKey{generator, number}
		d.mu.Lock()
		turns := d.sessions[key]
		d.mu.Unlock()
		if turns == nil {
			turns = g.session(number)
			d.keep(key, turns)
		}
		return turns
	}
}

// keep starts afresh when it is full, as later runs tend to have other seeds.
func (d *Drawn) keep(key drawnKey, turns []trace.Turn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.sessions == nil || d.turns > maxDrawnTurns {
		d.sessions, d.turns = map[drawnKey][]trace.Turn{}, 0
	}
	d.sessions[key] = turns
	d.turns += len(turns)
}
