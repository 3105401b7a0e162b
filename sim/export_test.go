package sim

import (
	"context"

	"moesim/sim/internal/kv"
	"moesim/workload"
)

// An Audit is the state that a run leaves behind, which its result does not show.
type Audit struct {
	Leftovers map[string]int // each must be 0
	Tokens    []int64        // that each side passed through the model
	Overrun   float64        // the most seconds that a stage was busy beyond the run's length

	LoadedTokens float64 // the bytes that came from lower tiers, over those of a token
	Hybrid       bool    // the model has states or windows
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
	if err == nil {
		err = d.findGoals(ctx)
	}
	if err != nil {
		return nil, nil, err
	}
	s, err := newSimulation(d, 0)
	if err != nil {
		return nil, nil, err
	}
	s.room = room
	if err := s.run(ctx); err != nil {
		return nil, nil, err
	}
	return s.result(), s.audit(), nil
}

func (s *simulation) audit() *Audit {
	a := &Audit{Leftovers: map[string]int{"transfers": s.cluster.PendingMoves(), "running requests": s.cluster.Running}}
	for i, role := range s.cluster.Roles {
		for _, r := range role.Replicas {
			for _, memory := range r.Memories {
				a.Leftovers["blocks"] += max(memory.Used(), -memory.Used())
				stores := []*kv.Store{memory.Store}
				for _, l := range memory.Lower {
					stores = append(stores, l.Store)
					a.Leftovers["blocks held below the GPU"] += l.Used()
				}
				for _, s := range stores {
					if kept := int(s.Added - s.Evicted); kept < 0 || kept > s.Filled() || s.Filled() > s.Blocks {
						a.Leftovers["tiers whose blocks do not add up"]++
					}
				}
			}
			for _, busy := range r.Forward.Busy {
				a.Overrun = max(a.Overrun, (busy.Duration() - s.now()).Seconds())
			}
		}
		a.LoadedTokens += float64(role.Loaded) / float64(max(role.Budget.FullBytes, 1))
		a.Hybrid = role.Budget.RequestBytes(1)-role.Budget.DraftBytes > role.Budget.FullBytes
		a.Leftovers["router load"] += int(max(role.Unfinished(), -role.Unfinished()))
		a.Tokens = append(a.Tokens, s.books.sides[i].Tokens)
	}
	return a
}

// StepByStep returns a configuration in which no quiet steps are run together.
func StepByStep(c Config) Config {
	c.stepByStep = true
	return c
}
