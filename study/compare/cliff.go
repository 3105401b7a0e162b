package compare

import (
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

func (c *Comparison) findCliffs() {
	if !c.SweepsSessions() {
		return
	}
	for _, line := range c.Lines(0) {
		for i, layout := range c.Layouts {
			cliff, before := Cliff{Layout: layout, Swept: line[0].Swept, Setting: line[0].Setting}, 0.0
			for _, cell := range line {
				estimates := cell.Points[i].Estimates
				if estimates[HitRate] == nil || cliff.Thrashes > 0 {
					continue
				}
				shortfall := estimates[IdealHitRate].Mean - estimates[HitRate].Mean
				if shortfall <= sim.ThrashingShortfall {
					cliff.Holds, before = cell.Concurrency, shortfall
					continue
				}
				cliff.Thrashes = cell.Concurrency
				if cliff.Holds > 0 { // loads are spaced by their ratios
					part := (sim.ThrashingShortfall - before) / (shortfall - before)
					cliff.Near = new(float64(cliff.Holds) * math.Pow(float64(cliff.Thrashes)/float64(cliff.Holds), part))
				}
			}
			if cliff.Holds+cliff.Thrashes > 0 {
				c.Cliffs = append(c.Cliffs, cliff)
			}
		}
	}
}
