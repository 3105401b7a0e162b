package sim

import (
	"context"

	"moesim/workload"
)

// An Audit is the state that a run leaves behind, which its result does not show.
type Audit struct {
	Leftovers map[string]int // each must be 0
	Tokens    []int64        // that each side passed through the model
	Overrun   float64        // the most seconds that a stage was busy beyond the run's length
}

// RunAudited is [Run] with an audit.
func RunAudited(ctx context.Context, c Config) (*Result, *Audit, error) {
	return RunWithRoom(ctx, c, workload.MaxInFlight)
}

// RunWithRoom is [RunAudited] with another limit on the requests in flight.
func RunWithRoom(ctx context.Context, c Config, room int) (*Result, *Audit, error) {
	d, err := deploy(&c)
	if err == nil {
		err = d.checkRoom()
	}
	if err != nil {
		return nil, nil, err
	}
	stream, err := workload.Open(c.Workload, c.Seed)
	if err != nil {
		return nil, nil, err
	}
	defer stream.Close()
	s := newSimulation(d, stream, 0)
	s.room = room
	if err := s.run(ctx); err != nil {
		return nil, nil, err
	}
	return s.result(), s.audit(), nil
}

func (s *simulation) audit() *Audit {
	a := &Audit{Leftovers: map[string]int{"transfers": len(s.transfers.pending)}}
	for i, side := range s.sides() {
		for _, r := range side.replicas {
			for _, memory := range r.memories {
				a.Leftovers["blocks"] += max(memory.Used(), -memory.Used())
			}
			for _, busy := range r.forward.Busy {
				a.Overrun = max(a.Overrun, (busy.Duration() - s.now).Seconds())
			}
		}
		for _, t := range side.router.targets {
			a.Leftovers["running requests"] += t.scheduler.Running()
			a.Leftovers["router load"] += int(t.requests*t.requests + t.tokens*t.tokens)
		}
		a.Tokens = append(a.Tokens, s.books.sides[i].tokens)
	}
	return a
}
