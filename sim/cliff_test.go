package sim_test

import (
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"moesim/scenarios"
	"moesim/scenarios/launch"
	"moesim/sim"
)

// A hitCurve is a hit rate and its ideal against live sessions.
type hitCurve struct{ sessions, hits, ideal []float64 }

func (c *hitCurve) add(sessions, hits, ideal float64) {
	c.sessions, c.hits, c.ideal = append(c.sessions, sessions), append(c.hits, hits), append(c.ideal, ideal)
}

// falls returns the sessions at which the hit rate is first so far below its ideal.
func (c *hitCurve) falls(by float64) float64 {
	for i := 1; i < len(c.hits); i++ {
		if before, after := c.ideal[i-1]-c.hits[i-1], c.ideal[i]-c.hits[i]; after > by {
			return c.sessions[i-1] * math.Pow(c.sessions[i]/c.sessions[i-1], (by-before)/(after-before))
		}
	}
	return math.Inf(1)
}

// agentX returns the configuration of a launch command under that benchmark's rules. Its early versions cut each session's pauses to 10 s,
// and later ones only the whole system's. The measured throughput doubles from 1 session to 2 and again to 4, as under the early rule.
func agentX(t *testing.T, command, sessions string) sim.Config {
	t.Helper()
	command, _, _ = strings.Cut(command, " (router")
	parsed, err := launch.Parse(command)
	if err != nil {
		t.Fatal(err)
	}
	s, err := scenarios.Parse("agentx.toml", []byte(`cluster.gpu = "b300"
		engine.request_router = "session-hash"
		workload = { sessions = "agentx", max_pause = "10s", duration = "1h", concurrency = `+sessions+` }`))
	if err == nil {
		s, err = parsed.Apply(s)
	}
	if err != nil {
		t.Fatal(err)
	}
	r, err := s.Resolve()
	if err != nil {
		t.Fatal(err)
	}
	return r.Config
}

// InferenceX measured GLM-5.2 on 8 B300 at rising numbers of sessions. Nothing is fitted to those runs.
// The cliff is where the hit rate has fallen halfway, and its edge where thrashing starts.
func TestTheHitRateCliffIsWhereItWasMeasured(t *testing.T) {
	if os.Getenv("MOESIM_THOROUGH") == "" {
		t.Skip("MOESIM_THOROUGH is not set")
	}
	const seeds, halfway, factor = 10, 0.48, 1.5
	rows := agenticTable(t, "hit-rate-cliff.csv")
	for _, layout := range []string{"tp8", "dp8"} {
		var measured, simulated hitCurve
		for _, row := range slices.DeleteFunc(slices.Clone(rows), func(row []string) bool { return !strings.Contains(row[0], layout) }) {
			cell := func(name string) string { return row[slices.Index(rows[0], name)] }
			number := func(name string) float64 { x, _ := strconv.ParseFloat(cell(name), 64); return x }
			c := agentX(t, cell("launch_command"), cell("concurrency"))
			var hits, ideal, tokens, ttft, tpot float64
			for seed := range uint64(seeds) {
				c.Seed = seed + 1
				r := simulate(t, c)
				ttft, tpot = ttft+*r.TTFT.P50/seeds, tpot+*r.TPOT.P50/seeds
				hits, ideal, tokens = hits+*r.PrefixHitRate/seeds, ideal+r.Cache.IdealHitRate/seeds, tokens+*r.Sessions.TotalTokensPerSPerGPU/seeds
			}
			measured.add(number("concurrency"), number("gpu_hit_rate"), number("theoretical_hit_rate"))
			simulated.add(number("concurrency"), hits, ideal)
			t.Logf("%s at %s: hits %.2f against %s, %.0f tokens/s a GPU against %s; median TTFT %.0f ms against %s, and %.1f tokens/s a user against %s",
				layout, cell("concurrency"), hits, cell("gpu_hit_rate"), tokens, cell("total_tokens_per_s_per_gpu"),
				ttft, cell("ttft_median_ms"), 1000/tpot, cell("user_tokens_per_s_median"))
		}
		t.Logf("%s: halfway at %.1f sessions against %.1f; the edge at %.1f against %.1f", layout,
			simulated.falls(halfway), measured.falls(halfway), simulated.falls(sim.ThrashingShortfall), measured.falls(sim.ThrashingShortfall))
		for _, by := range []float64{halfway, sim.ThrashingShortfall} {
			between(t, layout+"'s cliff over the measured one", simulated.falls(by)/measured.falls(by), 1/factor, factor)
		}
	}
}
