package sim_test

import (
	"path/filepath"
	"testing"
	"time"

	"moesim/sim"
)

// smallSessions have 20 turns with pauses of 2 s, in a model that runs quickly.
const smallSessions = "model.name=qwen3-30b-a3b model.layers=4 layout=tp1 " +
	`workload.sessions={turns=20,first_input_tokens=4000,new_tokens=100,output_tokens=50,pause="2s",reuse_answers=true}`

func TestATurnFollowsTheAnswerBeforeItAndFindsItsHistoryCached(t *testing.T) {
	r, records := recorded(t, configure(t, smallSessions, "workload.concurrency=3 workload.requests=120 measure.steady=false"))
	last := map[int64]sim.Record{}
	for _, turn := range records {
		if before, ok := last[turn.Session]; ok {
			equal(t, "the pause", turn.Arrival-before.Arrival-before.E2E, 2*time.Second)
			equal(t, "the turn", turn.Turn, before.Turn+1)
			between(t, "tokens to compute", float64(turn.Input-turn.Cached), 100, 100+16)
		}
		last[turn.Session] = turn
	}
	s := r.Sessions
	equal(t, "sessions", [3]int64{int64(len(last)), s.Measured, s.Finished}, [3]int64{6, 6, 6})
	equal(t, "turns", s.Turns.P10, 20)
	equal(t, "first turns", s.FirstTurnTTFT.Count, 6)
	within(t, "a session's time", s.DurationS.Mean, 19*2+20**r.E2E.Mean/1000, 0.01)
	within(t, "interactivity", *s.Interactivity.EndToEndP90, 50*1000 / *r.E2E.P90, 0.02)
	near(t, "the ideal hit rate", r.Cache.IdealHitRate, 1-(4000+19*100)/(20*(4000+9.5*150)), 1e-9)
}

// The window is two turns of each session, so nothing but the warm start can give these figures.
func TestSessionsAreSteadyFromTheStartOfTheWindow(t *testing.T) {
	for _, load := range []string{"workload.concurrency=200", "workload.rate=0.5"} {
		r := run(t, smallSessions, load, "workload.sessions.pause=20s workload.duration=40s")
		s := r.Sessions
		equal(t, "steady", r.Window.Steady, true)
		near(t, "the window", r.DurationS, 40, 1e-9)
		within(t, "live sessions", s.MeanLive, 200, 0.1)
		near(t, "the hit rate", *r.PrefixHitRate, 1-(4000+19*100)/(20*(4000+9.5*150)), 0.02)
		within(t, "the mean prompt", float64(r.InputTokens)/float64(r.E2E.Count), 4000+9.5*150, 0.03)
		within(t, "turns in flight, by Little's law", s.MeanInFlight, *r.RequestsPerS**r.E2E.Mean/1000, 0.1)
	}
}

func TestSessionsBeyondTheCacheThrash(t *testing.T) {
	const room = "engine.kv_tokens=60000 workload.duration=60s" // for eleven mean contexts
	few, many := run(t, smallSessions, room, "workload.concurrency=6"), run(t, smallSessions, room, "workload.concurrency=40")
	equal(t, "thrashing", [2]bool{few.Thrashes(), many.Thrashes()}, [2]bool{false, true})
	equal(t, "the limit", many.Limit.Resource, sim.KVSpace)
}

func TestARouterThatMovesSessionsIsNotTakenForALackOfSpace(t *testing.T) {
	const load = "layout=8xtp1 workload.concurrency=15 workload.sessions.turns=6 workload.duration=60s"
	moved := run(t, smallSessions, load, "engine.request_router=round-robin")
	equal(t, "scattering", moved.Scatters() && moved.Limit.Resource != sim.KVSpace, true)
	equal(t, "tokens computed again after a move", moved.Sessions.MovedTokens, moved.Cache.RecomputedTokens)
	cramped := run(t, smallSessions, load, "engine.kv_tokens=5000")
	equal(t, "thrashing in place", [2]any{cramped.Sessions.MovedTokens, cramped.Limit.Resource}, [2]any{int64(0), sim.KVSpace})
}

// The queue that builds up is no work done.
func TestMoreSessionsOnAFullServerGetNoMoreDone(t *testing.T) {
	const full = "engine.prefix_caching=false engine.max_running_requests=1 workload.duration=20s"
	some, many := run(t, smallSessions, full, "workload.concurrency=100"), run(t, smallSessions, full, "workload.concurrency=1000")
	within(t, "tokens a second", *many.Sessions.TotalTokensPerSPerGPU, *some.Sessions.TotalTokensPerSPerGPU, 0.05)
	within(t, "turns a second", *many.RequestsPerS, *many.OutputTokensPerS/50, 0.02)
}

func TestHashingKeepsSessionsOnTheirRanksAndIgnoresLoad(t *testing.T) {
	_, records := recorded(t, configure(t, smallSessions, "layout=4xtp1 engine.request_router=session-hash",
		"workload.sessions.turns=2 workload.concurrency=800 workload.requests=1600 measure.steady=false"))
	home, sessions := map[int64]int{}, [4]float64{}
	for _, turn := range records {
		if replica, known := home[turn.Session]; known {
			equal(t, "a later turn's replica", turn.Replica, replica)
			continue
		}
		home[turn.Session] = turn.Replica
		sessions[turn.Replica]++
	}
	var chiSquared float64
	for _, n := range sessions {
		mean := float64(len(home)) / 4
		chiSquared += (n - mean) * (n - mean) / mean
	}
	between(t, "chi-squared, with 3 degrees of freedom", chiSquared, 0.11, 11.3) // its 1st and 99th percentiles
}

func TestADurationEndsAClosedLoop(t *testing.T) {
	const loop = "model.name=qwen3-30b-a3b model.layers=4 workload.concurrency=16 workload.duration=20s"
	r, records := recorded(t, configure(t, loop))
	var latest time.Duration
	for _, record := range records {
		latest = max(latest, record.Arrival)
	}
	between(t, "the last arrival", latest.Seconds(), 19.5, 20)
	equal(t, "steady", r.Window.Steady, true)
	// Rejections take no time, so the duration alone would never end these.
	equal(t, "completed", run(t, loop, "workload.input_tokens=900k").Requests.Completed, 0)
}

func TestRecordedSessionsKeepTheirCountsAndIdealHits(t *testing.T) {
	// From weka-stats.csv. This session has sub-agents.
	path := dataFile(t, filepath.Join("..", "agentic", "weka", "trace_0274.json.gz"))
	r := run(t, "model.name=qwen3-30b-a3b model.layers=4 model.max_context=262144 workload.trace="+path)
	equal(t, "counts", [3]int64{r.Requests.Completed, r.InputTokens, r.OutputTokens}, [3]int64{105, 5990912, 48868})
	near(t, "reusable tokens", r.Cache.IdealHitRate*float64(r.InputTokens), 5704256, 0.01)
}
