package sim

import (
	"context"
	"math"

	"moesim/internal/metrics"
	"moesim/units"
	"moesim/workload"
)

// sessionCapacity finds how many live sessions one replica holds, to within a factor of 1.4. They fit while
// the caches keep their histories and turns seldom queue. The search starts from the contexts that fill the GPUs.
func (d *deployment) sessionCapacity(ctx context.Context, c Config, s *side) (float64, error) {
	const mostDoublings, queuedShare = 8, 0.2
	var failure error
	fits := func(sessions float64) bool {
		var queued, whole float64
		c := withSessions(c, sessions)
		c.OnRequest = func(r Record) {
			if r.Output > 1 || s.role == Prefill { // not those that fill the caches
				queued, whole = queued+metrics.Milliseconds(r.Queue), whole+metrics.Milliseconds(r.E2E)
			}
		}
		r, err := Run(ctx, c)
		if err != nil {
			failure = err
			return false
		}
		thrashes := s.Profile.PrefixCaching && r.Thrashes()
		return !thrashes && queued <= queuedShare*whole
	}
	sessions := max(float64(s.KVTokens(d.lengths.Longest)*s.Plan.DP)/d.lengths.MeanInput, 1)
	if fits(sessions) {
		for i := 0; i < mostDoublings && fits(2*sessions); i++ {
			sessions *= 2
		}
	} else {
		for sessions /= 2; sessions > 1 && failure == nil && !fits(sessions); {
			sessions /= 2
		}
	}
	if fits(math.Sqrt2 * sessions) {
		sessions *= math.Sqrt2
	}
	return max(sessions, 1), failure
}

// withSessions keeps some sessions live for the usual window.
func withSessions(c Config, sessions float64) Config {
	c.Workload.Concurrency, c.Workload.Duration = max(int(math.Round(sessions)), 1), units.Duration(usualSessionWindow)
	return c
}

// openingSessions returns how many sessions are live at the start.
func (d *deployment) openingSessions() (float64, error) {
	clients, err := workload.StartSessions(d.Workload, d.Seed, d.Measure.Steady)
	if err != nil {
		return 0, err
	}
	return float64(clients.Live()), nil
}
