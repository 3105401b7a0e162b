package compare

import (
	"context"
	"math"

	"moesim/internal/trials"
	"moesim/sim"
)

// The further figures of a workload of sessions, which are estimated over seeds but have no winners.
const (
	HitRate         Metric = "prefix_hit_rate"
	IdealHitRate    Metric = "ideal_hit_rate"
	P90TTFT         Metric = "ttft_p90_ms"
	Interactivity   Metric = "e2e_p90_tokens_per_s"
	TotalThroughput Metric = "total_tokens_per_s_per_gpu"
)

// SessionMetrics returns the figures that only a workload of sessions has.
func SessionMetrics() []Metric {
	return []Metric{HitRate, IdealHitRate, P90TTFT, Interactivity, TotalThroughput}
}

// A Cliff is the number of live sessions beyond which a layout's caches thrash: its
// hit rate is then more than [sim.ThrashingShortfall] below the ideal.
type Cliff struct {
	Layout string            `json:"layout"`
	Swept  map[string]string `json:"sweep,omitempty"`
	// Holds is the most sessions that were tried before it, and Thrashes the fewest beyond it. Either is 0 if there were none.
	// Further runs between the comparison's loads bring them within a quarter of each other.
	Holds    int `json:"holds"`
	Thrashes int `json:"thrashes"`
	// Near lies between the two, if there are both.
	Near *float64 `json:"near"`

	Setting Setting `json:"-"` // of the first load
}

// SweepsSessions reports whether the number of live sessions varies.
func (c *Comparison) SweepsSessions() bool {
	return len(c.Axes) > 0 && c.Axes[0].Key == trials.ConcurrencyKey && len(c.Axes[0].Values) > 1 && c.Base.Config.Workload.HasSessions()
}

// A bracket is a cliff that is being narrowed.
type bracket struct {
	Cliff
	beyond        *Point  // the first of the comparison's that thrashed
	before, after float64 // the hit rate's shortfall at Holds and at Thrashes
}

func (b *bracket) take(sessions int, p *Point) {
	shortfall := p.Estimates[IdealHitRate].Mean - p.Estimates[HitRate].Mean
	if shortfall <= sim.ThrashingShortfall {
		b.Holds, b.before = sessions, shortfall
	} else {
		b.Thrashes, b.after = sessions, shortfall
	}
}

// narrow runs loads between Holds and Thrashes. A cliff is too steep to find by interpolating over a doubling.
func (b *bracket) narrow(ctx context.Context, seeds int, pools *sim.Pools) error {
	const closeEnough = 1.25
	for b.Thrashes > b.Holds+1 && float64(b.Thrashes) > closeEnough*float64(b.Holds) {
		middle := *b.beyond.Resolved
		sessions := max(int(math.Sqrt(float64(b.Holds*b.Thrashes))), b.Holds+1)
		middle.Config.Workload.Concurrency = sessions
		p := &Point{Resolved: &middle, runs: make([]run, seeds)}
		err := trials.Each(ctx, seeds, func(ctx context.Context, repeat int) error { return p.simulate(ctx, repeat, pools, nil) })
		if err != nil {
			return err
		}
		_ = p.settle() // a load that cannot run has no estimates, and leaves the cliff as wide as it was
		if p.Estimates[HitRate] == nil {
			break
		}
		b.take(sessions, p)
	}
	part := (sim.ThrashingShortfall - b.before) / (b.after - b.before)
	b.Near = new(float64(b.Holds) * math.Pow(float64(b.Thrashes)/float64(b.Holds), part))
	return nil
}

func (c *Comparison) findCliffs(ctx context.Context, pools *sim.Pools) error {
	if !c.SweepsSessions() {
		return nil
	}
	for _, line := range c.Lines(0) {
		for i, layout := range c.Layouts {
			b := bracket{Cliff: Cliff{Layout: layout, Swept: line[0].Swept, Setting: line[0].Setting}}
			for _, cell := range line {
				if p := cell.Points[i]; p.Estimates[HitRate] != nil && b.Thrashes == 0 {
					b.beyond = p
					b.take(cell.Concurrency, p)
				}
			}
			if b.Holds > 0 && b.Thrashes > 0 {
				if err := b.narrow(ctx, c.Seeds, pools); err != nil {
					return err
				}
			}
			if b.Holds+b.Thrashes > 0 {
				c.Cliffs = append(c.Cliffs, b.Cliff)
			}
		}
	}
	return nil
}
