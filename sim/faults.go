package sim

import (
	"fmt"
	"slices"

	"moesim/input"
	"moesim/sim/internal/scheduler"
	"moesim/units"
)

// maxSlowdown is the most that a fault can slow a rank or link; beyond it, it is down.
const maxSlowdown = 1000

// A Fault strikes one GPU. Since a replica's ranks step together, it slows or
// stops that whole replica, and no other.
type Fault struct {
	Rank         int            `toml:"rank" help:"The GPU, numbered across replicas, with the prefill side's last"`
	At           units.Duration `toml:"at" help:"When the fault starts"`
	Slowdown     float64        `toml:"slowdown" help:"How many times longer the GPU takes to compute"`
	LinkSlowdown float64        `toml:"link_slowdown" help:"How many times longer every transfer over its links takes"`
	For          units.Duration `toml:"for" help:"How long a slowdown lasts; 0 is to the end"`
	DownFor      units.Duration `toml:"down_for" help:"How long its replica is down; unfinished requests there fail"`
	Retry        bool           `toml:"retry" help:"Send failed requests again at once, from the start"`
}

func (f *Fault) validate(index, gpus int) error {
	problem := func(key, format string, args ...any) error {
		return input.Problemf(fmt.Sprintf("faults.%d.%s", index, key), format, args...)
	}
	outside := func(factor float64) bool { return factor != 0 && (factor < 1 || factor > maxSlowdown) }
	slow := f.Slowdown > 0 || f.LinkSlowdown > 0
	switch {
	case f.Rank >= gpus:
		return problem("rank", "there is no rank %d; they are numbered from 0 to %d", f.Rank, gpus-1)
	case outside(f.Slowdown):
		return problem("slowdown", "%g is outside 1 to %d; 1.5 means half as long again", f.Slowdown, maxSlowdown)
	case outside(f.LinkSlowdown):
		return problem("link_slowdown", "%g is outside 1 to %d; 2 means half the speed", f.LinkSlowdown, maxSlowdown)
	case slow == (f.DownFor > 0):
		return problem("rank", "a fault either slows a rank or takes it down; give slowdown or link_slowdown, or else down_for")
	case slow && f.Retry:
		return problem("retry", "a slowdown fails no request; it applies only with down_for")
	case !slow && f.For > 0:
		return problem("for", "it is the length of a slowdown; down_for is that of an outage")
	case max(f.At, f.For, f.DownFor).Std() > horizon:
		return problem("at", "it lies beyond ten simulated years")
	}
	return nil
}

// Is reports whether a fault is of a kind: [SlowRank], [Links] or [Outage].
func (f *Fault) Is(kind Resource) bool {
	return kind == SlowRank && f.Slowdown > 1 || kind == Links && f.LinkSlowdown > 1 || kind == Outage && f.DownFor > 0
}

// FaultyRanks returns the ranks that have a kind of fault.
func (c *Config) FaultyRanks(kind Resource) (ranks []int) {
	for _, f := range c.Faults {
		if f.Is(kind) && !slices.Contains(ranks, f.Rank) {
			ranks = append(ranks, f.Rank)
		}
	}
	return ranks
}

// lasting reports whether a fault stays to the end of the run.
func (f *Fault) lasting() bool { return f.For+f.DownFor == 0 }

func (s *simulation) scheduleFaults() {
	for i, f := range s.Faults {
		at := max(f.At.Std(), 1) // as with wake-ups, no replica acts at time 0
		s.events.Schedule(at, happening{kind: faultStarts, index: int32(i)})
		if length := f.For + f.DownFor; length > 0 {
			s.events.Schedule(at+length.Std(), happening{kind: faultEnds, index: int32(i)})
		}
	}
}

func (s *simulation) replicaOf(gpu int) *replica {
	side := s.serve
	if gpu >= side.Plan.GPUs() {
		side, gpu = s.prefill, gpu-side.Plan.GPUs()
	}
	return side.replicas[gpu/side.Plan.ReplicaGPUs()]
}

// switchFault starts or ends a fault, and works out its replica's health from all that are active.
func (s *simulation) switchFault(index int, on bool) {
	s.active[index] = on
	r := s.replicaOf(s.Faults[index].Rank)
	var slowdown []float64
	r.down, r.linkSlowdown = 0, 1
	for i, f := range s.Faults {
		if !s.active[i] || s.replicaOf(f.Rank) != r {
			continue
		}
		if f.DownFor > 0 {
			r.down++
		}
		if f.Slowdown > 1 {
			if slowdown == nil {
				slowdown = slices.Repeat([]float64{1}, r.side.Plan.ReplicaGPUs())
			}
			slowdown[f.Rank-r.firstGPU] = max(slowdown[f.Rank-r.firstGPU], f.Slowdown)
		}
		r.linkSlowdown = max(r.linkSlowdown, f.LinkSlowdown)
	}
	r.forward.Slow(slowdown)
	r.side.router.refresh()
	if f := &s.Faults[index]; on && f.DownFor > 0 {
		s.crash(r, f.Retry)
	}
	s.launch(r)
}

// crash fails every request on a replica, and those whose cache has yet to move from it.
func (s *simulation) crash(r *replica, retry bool) {
	stranded := s.strand(r)
	var lost []*scheduler.Request
	for i := range r.lanes {
		l := &r.lanes[i]
		l.busy, l.ended = false, -1
		l.number++
		clear(l.batches)
		for _, sched := range l.schedulers {
			lost = sched.Abandon(lost)
		}
	}
	for _, req := range lost {
		s.fail(r.side, req, retry)
	}
	for _, req := range stranded {
		s.fail(s.serve, req, retry)
	}
}

// fail ends the attempt of a request that no scheduler holds any more.
func (s *simulation) fail(at *side, req *scheduler.Request, retry bool) {
	s.releaseSource(req)
	s.meter.lost(req.Generated(), req.FirstToken, s.now)
	if !retry {
		s.leave(at, req, Failed)
		return
	}
	at.router.count(req, -1)
	retries := req.Retries + 1
	req.Reset(req.ID, req.Request)
	req.Retries = retries
	s.meter.requests.Retried++
	s.submit(req)
}
