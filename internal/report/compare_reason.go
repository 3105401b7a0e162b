package report

import (
	"cmp"
	"fmt"
	"slices"

	"moesim/internal/metrics"
	"moesim/sim"
	"moesim/study/compare"
)

// reason says why one point beats another: a queue that only the loser has,
// or else the account in which it loses most time.
func reason(m compare.Metric, winner, loser *compare.Point) string {
	w, l := winner.Result, loser.Result
	held := func(r *sim.Result) bool {
		return slices.Contains([]sim.Resource{sim.KVSpace, sim.BatchLimit, sim.TokenBudget}, r.Limit.Resource)
	}
	tpot, ttft := m == compare.MeanTPOT || m == compare.P99TPOT, m == compare.MeanTTFT || m == compare.P99TTFT
	switch {
	case l.Sessions != nil && loser.Estimates[compare.HitRate].Mean < winner.Estimates[compare.HitRate].Mean-sim.ThrashingShortfall:
		return fmt.Sprintf("its caches serve %s of prompt tokens against %s",
			Percent(winner.Estimates[compare.HitRate].Mean), Percent(loser.Estimates[compare.HitRate].Mean))
	case tpot && held(w) && !held(l):
		return fmt.Sprintf("%s keeps its batch small, while other requests queue", resourceName(w.Limit.Resource))
	case !tpot && l.Limit.Resource == sim.KVSpace && kvTokens(loser) < kvTokens(winner):
		return fmt.Sprintf("%s queues requests for KV cache space, of which it has %s tokens against %s", loser.Layout, Count(kvTokens(loser)), Count(kvTokens(winner)))
	case !tpot && held(l) && !held(w):
		return fmt.Sprintf("%s queues requests for %s", loser.Layout, resourceName(l.Limit.Resource))
	case !tpot && l.Overloaded && !w.Overloaded:
		return loser.Layout + " cannot keep up with the arrivals"
	case m == compare.Throughput && l.GPUs > w.GPUs && *l.OutputTokensPerS >= *w.OutputTokensPerS:
		return fmt.Sprintf("%s spreads the same load over %d GPUs against %d", loser.Layout, l.GPUs, w.GPUs)
	case tpot && winner.Resolved.Config.Prefill != nil && loser.Resolved.Config.Prefill == nil:
		return "no prompt interrupts its decoding"
	case ttft && promptGPUs(winner) > promptGPUs(loser):
		return fmt.Sprintf("each prompt's attention runs on %d GPUs against %d", promptGPUs(winner), promptGPUs(loser))
	case ttft && promptQueues(winner) > promptQueues(loser):
		return fmt.Sprintf("it starts prompts on %d DP ranks at once against %d", promptQueues(winner), promptQueues(loser))
	}
	return costliestAccount(m, winner, loser)
}

func kvTokens(p *compare.Point) int {
	l := p.Resolved.Config.Serve.Layout
	return p.Result.Sides[0].KVTokensPerDPRank * l.DP * l.Replicas
}

func promptSide(p *compare.Point) *sim.Side {
	return cmp.Or(p.Resolved.Config.Prefill, &p.Resolved.Config.Serve)
}

func promptGPUs(p *compare.Point) int { return promptSide(p).Layout.TP }

func promptQueues(p *compare.Point) int {
	return promptSide(p).Layout.DP * promptSide(p).Layout.Replicas
}

// costliestAccount divides each point's figure among its ranks' accounts, and
// names the one in which the loser is furthest behind.
func costliestAccount(m compare.Metric, winner, loser *compare.Point) string {
	spent := func(p *compare.Point) []float64 {
		shares := make([]float64, len(metrics.Accounts{}))
		for _, rank := range p.Result.Ranks {
			for account, share := range rank.Time.List() {
				shares[account] += share / float64(len(p.Result.Ranks))
			}
		}
		scale := 1 / p.Estimates[m].Mean // GPU time for a token
		if m != compare.Throughput {     // a latency passes only during steps
			scale = p.Estimates[m].Mean / max(1-shares[metrics.NoWork]-shares[metrics.Down], 1e-9)
			shares[metrics.NoWork], shares[metrics.Down] = 0, 0
		}
		for account := range shares {
			shares[account] *= scale
		}
		return shares
	}
	gaps, total := spent(loser), 0.0
	for account, time := range spent(winner) {
		gaps[account] -= time
		total += max(gaps[account], 0)
	}
	worst := metrics.Account(slices.Index(gaps, slices.Max(gaps)))
	what := map[metrics.Account]string{
		metrics.Attention:     "in attention",
		metrics.Experts:       "in experts",
		metrics.Communication: "in communication",
		metrics.Wait:          "waiting for the slowest rank",
		metrics.Padding:       "on padding and dummy steps",
		metrics.Host:          "waiting for the host",
		metrics.NoWork:        "with no work",
		metrics.Down:          "in outages",
	}[worst]
	return fmt.Sprintf("%s spends longer %s (%s of the gap)", loser.Layout, what, Percent(gaps[worst]/max(total, 1e-12)))
}
