package launch

import (
	"math"
	"strconv"

	"moesim/workload"
)

// A benchmark of turns lasts about turnSeconds, and sends at least leastTurns.
const turnSeconds, leastTurns = 600, 200

// asRequests returns independent requests that cost what the turns of some sessions do, as long as their
// histories stay cached. All share one history, so that any router finds it and it takes the space of one.
func asRequests(sessions *workload.Config) (workload.Config, error) {
	turns, err := sessions.MeanTurn()
	if err != nil {
		return *sessions, err
	}
	input := max(int(math.Round(turns.Input)), 1)
	w := workload.Config{
		Input: workload.Fixed(input), Output: workload.Fixed(max(int(math.Round(turns.Output)), 1)),
		PrefixTokens: min(int(math.Round(turns.History)), input-1), Concurrency: sessions.Concurrency,
	}
	rate := sessions.Rate * turns.PerSession
	if sessions.Concurrency > 0 && turns.PauseS > 0 { // if answers took no time
		rate = float64(sessions.Concurrency) / turns.PauseS
	}
	w.Rate, _ = strconv.ParseFloat(strconv.FormatFloat(rate, 'g', 3, 64), 64)
	w.Requests = max(leastTurns, int(min(w.Rate*turnSeconds, float64(max(usualPrompts, promptsPerClient*w.Concurrency)))))
	return w, nil
}
