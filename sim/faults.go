package sim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"moesim/input"
	"moesim/sim/internal/cluster"
	"moesim/units"
)

// maxSlowdown is the most that a fault can slow a rank or link; beyond it, it is down.
const maxSlowdown = 1000

// A Fault strikes one GPU. Since a replica's ranks step together, it slows or
// stops that whole replica, and no other, except that DWDP ranks fetch over each other's links.
type Fault struct {
	Rank         int            `toml:"rank" help:"The GPU, numbered across replicas, with the prefill side's last"`
	At           units.Duration `toml:"at" help:"When the fault starts"`
	Slowdown     float64        `toml:"slowdown" help:"How many times longer the GPU takes to compute"`
	LinkSlowdown float64        `toml:"link_slowdown" help:"How many times longer every transfer over its links takes"`
	For          units.Duration `toml:"for" help:"How long a slowdown lasts; 0 is to the end"`
	DownFor      units.Duration `toml:"down_for" help:"How long its replica is down, or with balance.elastic only its DP rank; unfinished requests there fail"`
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

// A FaultSpan is what a fault did during a run. An outage has all the ranks that it took down.
type FaultSpan struct {
	Kind   Resource `json:"kind"` // [Outage], [SlowRank] or [Links]
	Ranks  []int    `json:"ranks"`
	FromS  float64  `json:"from_s"`
	UntilS float64  `json:"until_s"`
}

// String names the ranks and their state, such as "Ranks 2 and 3 down".
func (f FaultSpan) String() string {
	state := map[Resource]string{Outage: "down", SlowRank: "slow", Links: "on slow links"}[f.Kind]
	switch n := len(f.Ranks); {
	case n == 1:
		return fmt.Sprintf("Rank %d %s", f.Ranks[0], state)
	case n == 2:
		return fmt.Sprintf("Ranks %d and %d %s", f.Ranks[0], f.Ranks[1], state)
	case n > 2 && f.Ranks[n-1]-f.Ranks[0] == n-1:
		return fmt.Sprintf("Ranks %d to %d %s", f.Ranks[0], f.Ranks[n-1], state)
	}
	return fmt.Sprintf("%d ranks %s", len(f.Ranks), state)
}

// faultSpans lists the faults that have struck, from the earliest.
func (s *simulation) faultSpans() (spans []FaultSpan) {
	add := func(kind Resource, ranks []int, from, until time.Duration) {
		until = min(until, s.now())
		if from < until {
			spans = append(spans, FaultSpan{kind, ranks, from.Round(time.Microsecond).Seconds(), until.Round(time.Microsecond).Seconds()})
		}
	}
	for _, f := range s.Faults {
		for _, kind := range []Resource{SlowRank, Links} {
			if f.Is(kind) {
				add(kind, []int{f.Rank}, f.At.Std(), f.At.Std()+cmp.Or(f.For.Std(), horizon))
			}
		}
	}
	for _, role := range s.cluster.Roles {
		for _, r := range role.Replicas {
			for _, o := range r.Outages {
				ranks := slices.Clone(o.GPUs)
				for i := range ranks {
					ranks[i] += r.FirstGPU
				}
				add(Outage, ranks, o.From, o.Until)
			}
		}
	}
	slices.SortStableFunc(spans, func(a, b FaultSpan) int { return cmp.Compare(a.FromS, b.FromS) })
	return spans
}

// scheduleFaults has each fault change its replica's health as it starts and ends.
func scheduleFaults(c *cluster.Cluster, faults []Fault) {
	active := make([]bool, len(faults))
	for i, f := range faults {
		turn := func(on bool) {
			active[i] = on
			group := sharingExperts(c.ReplicaOf(f.Rank))
			healths := make([]cluster.Health, len(group))
			for j, r := range group {
				healths[j] = health(r, faults, active)
			}
			for j, h := range healths {
				h.Crashes, h.Retries, h.FetchSlowdown = on && f.DownFor > 0, f.Retry, fetchSlowdown(healths, j)
				group[j].SetHealth(h)
			}
		}
		at := max(f.At.Std(), 1) // as with wake-ups, no replica acts at time 0
		c.At(at, func() { turn(true) })
		if !f.lasting() {
			c.At(at+(f.For+f.DownFor).Std(), func() { turn(false) })
		}
	}
}

// health combines the active faults of a replica.
func health(r *cluster.Replica, faults []Fault, active []bool) cluster.Health {
	h, gpus := cluster.Health{LinkSlowdown: 1}, r.Role().Plan.ReplicaGPUs()
	for i, f := range faults {
		gpu := f.Rank - r.FirstGPU
		if !active[i] || gpu < 0 || gpu >= gpus {
			continue
		}
		h.LinkSlowdown = max(h.LinkSlowdown, f.LinkSlowdown)
		if f.Is(Outage) {
			h.Down = append(h.Down, r.Role().Plan.Seat(gpu).DP)
		}
		if !f.Is(SlowRank) {
			continue
		}
		if h.Slowdown == nil {
			h.Slowdown = slices.Repeat([]float64{1}, gpus)
		}
		h.Slowdown[gpu] = max(h.Slowdown[gpu], f.Slowdown)
	}
	return h
}
