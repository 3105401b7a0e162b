package workload

import (
	"errors"
	"iter"

	"moesim/internal/trace"
)

// A MeanTurn is the average turn of some sessions. Lengths are in tokens.
type MeanTurn struct {
	Input, Output float64
	History       float64 // the part of Input that the same agent's last prompt had, unless the context has shrunk since
	PauseS        float64
	PerSession    float64 // how many turns a session has
}

// MeanTurn averages all recorded turns, or a sample of generated ones.
func (c Config) MeanTurn() (m MeanTurn, err error) {
	if !c.HasSessions() {
		return m, errors.New("the workload has no sessions")
	}
	if err := join(c.checkContent(), c.checkSessions()); err != nil {
		return m, err
	}
	r, err := newRoster(c, 0)
	if err != nil {
		return m, err
	}
	var sessions, turns float64
	for session := range r.sample() {
		last := map[int]int{}
		for _, turn := range session {
			if last[turn.Agent] <= turn.Input {
				m.History += float64(last[turn.Agent])
			}
			last[turn.Agent] = turn.Input
			m.Input, m.Output = m.Input+float64(turn.Input), m.Output+float64(max(turn.Output, 1))
			m.PauseS += r.due(&trace.Turn{Pause: turn.Pause}, 0, 0).Seconds()
		}
		sessions, turns = sessions+1, turns+float64(len(session))
	}
	return MeanTurn{m.Input / turns, m.Output / turns, m.History / turns, m.PauseS / turns, turns / sessions}, nil
}

// sample yields the turns of all recorded sessions, or of enough generated ones.
func (r *roster) sample() iter.Seq[[]trace.Turn] {
	const sampleSessions, sampleTurns = 200, 20_000
	return func(yield func([]trace.Turn) bool) {
		for number, n := 0, 0; number < len(r.recorded) || r.generator != nil && number < sampleSessions && n < sampleTurns; number++ {
			turns := r.turns(number)
			if n += len(turns); !yield(turns) {
				return
			}
		}
	}
}
