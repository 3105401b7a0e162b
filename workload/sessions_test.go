package workload

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"gonum.org/v1/gonum/stat"

	"moesim/internal/trace"
	"moesim/units"
)

func preset(t testing.TB, name string) (s Sessions) {
	t.Helper()
	if err := s.UnmarshalText([]byte(name)); err != nil {
		t.Fatal(err)
	}
	return s
}

// The figures are those of 710 recorded sessions, of their main agents. The 10th percentile of new tokens is -3, which is left out.
func TestCodingAgentsMatchTheRecordings(t *testing.T) {
	g, samples := newSessionGenerator(preset(t, agenticCoding), 1), map[string][]float64{}
	add := func(name string, value int) { samples[name] = append(samples[name], float64(value)) }
	var reused, compactions, later float64
	for number := range 4000 {
		turns := slices.DeleteFunc(g.session(number), func(turn trace.Turn) bool { return turn.Agent > 0 })
		add("turns", len(turns))
		add("first input", turns[0].Input)
		for i, turn := range turns {
			add("context", turn.Input)
			add("output", turn.Output)
			if i == 0 {
				continue
			}
			last := turns[i-1]
			later, reused = later+1, reused+float64(trace.Shared(last.Prefix, turn.Prefix))
			if turn.Input < last.Input {
				compactions++
				continue
			}
			add("growth", turn.Input-last.Input)
			add("new", turn.Input-last.Input-last.Output)
		}
	}
	for range 100_000 {
		add("tool pause", int(g.pause.pause().Milliseconds()))
		add("other pause", int(g.longPause.pause().Milliseconds()))
	}
	for name, want := range map[string][4]float64{
		"turns": {7, 45, 155, 329}, "first input": {15e3, 24e3, 259e3, 708e3}, "context": {43e3, 105e3, 236e3, 500e3},
		"growth": {193, 656, 3493, 15326}, "new": {0, 279, 2795, 14636}, "output": {105, 216, 899, 3663},
		"tool pause": {4e3, 9e3, 71e3, 611e3}, "other pause": {16e3, 132e3, 1931e3, 15050e3},
	} {
		slices.Sort(samples[name])
		for i, p := range []float64{0.1, 0.5, 0.9, 0.99} {
			got := stat.Quantile(p, stat.Empirical, samples[name], nil)
			t.Logf("%s %s: %.0f, %+.1f%%", name, percentileNames[i], got, 100*(got/want[i]-1))
			if want[i] > 0 && !near(got, want[i], 0.15) {
				t.Errorf("%s %s is %.0f, want %.0f", name, percentileNames[i], got, want[i])
			}
		}
	}
	hits := reused / stat.Mean(samples["context"], nil) / float64(len(samples["context"]))
	t.Logf("ideal hit rate %.4f, compactions %.4f", hits, compactions/later)
	if math.Abs(hits-0.963) > 0.015 || !near(compactions/later, 0.004, 0.5) {
		t.Errorf("the ideal hit rate is %v, and %v of turns compact", hits, compactions/later)
	}
}

func TestAgentXMatchesItsPublishedQuantiles(t *testing.T) {
	g := newSessionGenerator(preset(t, "agentx"), 1)
	var inputs, uncached []float64
	for number := range 1500 {
		last := map[int][]Span{}
		for _, turn := range g.session(number) {
			inputs, uncached = append(inputs, float64(turn.Input)), append(uncached, float64(turn.Input-trace.Shared(last[turn.Agent], turn.Prefix)))
			last[turn.Agent] = turn.Prefix
		}
	}
	slices.Sort(inputs)
	slices.Sort(uncached)
	n := len(inputs)
	got := []float64{inputs[n/2], inputs[n*9/10], uncached[n/2], uncached[n*9/10], float64(n) / 1500}
	t.Log(got)
	if !slices.EqualFunc(got, []float64{142e3, 550e3, 1700, 6800, 98827.0 / 393}, func(got, want float64) bool { return near(got, want, 0.15) }) {
		t.Errorf("the p50 and p90 of the inputs and of the uncached inputs, and a session's requests, are %v", got)
	}
}

func TestAgentXCutsPausesAsTheBenchmarkDoes(t *testing.T) {
	sent, _ := serve(t, start(t, Config{Sessions: preset(t, agentXPreset), Concurrency: 1, Requests: 3000}, false), 2*time.Second, 1000*time.Hour)
	var longest time.Duration
	for i := 1; i < len(sent); i++ {
		longest = max(longest, sent[i].Arrival-sent[i-1].Arrival)
	}
	if longest != 302*time.Second {
		t.Errorf("the longest gap is %v, want an answer and five minutes", longest)
	}
}

func TestSessionsStayWithinTheirContext(t *testing.T) {
	for _, context := range []int{16, 4096, 32768, 200_000} {
		s := preset(t, agenticCoding)
		s.MaxContext, s.ForkShare = context, 0.05
		g := newSessionGenerator(s, 2)
		for number := range 50 {
			for _, turn := range g.session(number) {
				last := turn.Prefix[len(turn.Prefix)-1]
				if turn.Input < 1 || turn.Output < 1 || last.End != turn.Input+turn.Output || last.End > context || len(turn.Prefix) > 2 {
					t.Fatalf("within %d tokens: %+v", context, turn)
				}
			}
		}
	}
}

// serve answers every request after a fixed time, until the clients are done or a time has passed since the warm-up.
func serve(t testing.TB, c *SessionClients, service, until time.Duration) (sent []Request, now time.Duration) {
	t.Helper()
	var out []Request
	for !c.Done() || len(out) > 0 {
		at, due := c.Due()
		switch {
		case len(out) > 0 && (!due || out[0].Arrival+service <= at):
			now = out[0].Arrival + service
			c.Ended(now, &out[0])
			out = out[1:]
		case !due || at < now:
			t.Fatalf("at %v the next request is due at %v, or never: %v", now, at, c.Err())
		case !c.Warming() && at > c.origin+until:
			return sent, c.origin + until
		default:
			warming := c.Warming()
			now, out = at, append(out, c.Send(at))
			if !warming {
				sent = append(sent, out[len(out)-1])
			}
		}
	}
	return sent, now
}

func start(t testing.TB, c Config, steady bool) *SessionClients {
	t.Helper()
	clients, err := StartSessions(c, 1, steady)
	if err != nil {
		t.Fatal(err)
	}
	return clients
}

func plainSessions() Sessions {
	return Sessions{Turns: Fixed(3), FirstInput: Fixed(100), New: Fixed(5), Output: Fixed(10), Pause: Pause{P50: seconds(2)}}
}

func TestATurnWaitsForItsAnswerItsSubAgentsAndItsPause(t *testing.T) {
	s := plainSessions()
	s.Turns, s.ForkShare, s.ForkAgents, s.ForkTurns = Fixed(2), 1, Fixed(2), Fixed(2)
	sent, _ := serve(t, start(t, Config{Sessions: s, Concurrency: 1, Requests: 7}, false), time.Second, time.Hour)
	var got [][4]int
	for _, r := range sent {
		got = append(got, [4]int{int(r.Arrival / time.Second), int(r.Session), r.Turn, r.Input})
	}
	want := [][4]int{{0, 1, 0, 100}, {1, 2, 0, 5}, {1, 3, 0, 5}, {4, 2, 1, 20}, {4, 3, 1, 20}, {7, 1, 1, 115}, {8, 4, 0, 100}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// By Little's law, and from the first minutes of sessions that last hours.
func TestSessionsStartInTheirSteadyState(t *testing.T) {
	s := plainSessions()
	s.Turns, s.Output, s.Pause = Length{Dist: exponential, Mean: 100}, Fixed(1), Pause{P10: seconds(20), P50: seconds(60), P90: seconds(180)}
	const meanGap = 1 + 60*1.444 // an answer, and the mean of that log-normal
	for _, c := range []Config{{Sessions: s, Concurrency: 1000}, {Sessions: s, Rate: 1000 / (100 * meanGap)}} {
		clients := start(t, c, true)
		sent, now := serve(t, clients, time.Second, 5*time.Minute)
		live, turn := clients.SessionSeconds(now)/300, 0.0
		for _, r := range sent {
			turn += float64(r.Turn) / float64(len(sent))
		}
		// A turn of an exponential number has as many before it as a session has on average.
		if !near(live, 1000, 0.06) || !near(float64(len(sent))/300, live/meanGap, 0.05) || !near(turn, 100, 0.1) {
			t.Errorf("at rate %v: %.0f sessions are live, and sent %d turns whose mean number is %.0f", c.Rate, live, len(sent), turn)
		}
	}
}

func TestATraceIsReplayedOnceOrInLapsThatShareNothing(t *testing.T) {
	turns := []trace.Turn{{Input: 9, Output: 1, Prefix: []Span{{ID: 7, End: 9}}}, {Input: 19, After: []int{0}, Pause: time.Hour}}
	recorded := &trace.Sessions{Path: "t", All: []trace.Session{{Turns: turns}, {Start: 10 * time.Second, Turns: turns}}}
	c := Config{Trace: "t", Recorded: recorded, Speedup: 2, MaxPause: seconds(1)}
	for duration, want := range map[units.Duration][]int{0: {0, 2, 5, 7}, seconds(16): {0, 2, 5, 7, 10, 12, 15}} {
		c.Duration = duration
		sent, _ := serve(t, start(t, c, false), time.Second, 16*time.Second)
		var got []int
		for _, r := range sent {
			got = append(got, int(r.Arrival/time.Second))
		}
		if !slices.Equal(got, want) || sent[1].Output != 1 || trace.Shared(sent[0].Prefix, sent[2].Prefix) != 9 {
			t.Fatalf("for %v: got %v, want %v", duration, sent, want)
		}
		if duration > 0 && trace.Shared(sent[0].Prefix, sent[4].Prefix) != 0 {
			t.Error("the second lap finds the first in the cache")
		}
	}
}

func TestADurationEndsOrRepeatsIndependentRequests(t *testing.T) {
	c := poisson(0, 100)
	c.Duration = seconds(50)
	if requests, _, err := drain(t, c, 1); err != nil || !near(float64(len(requests)), 5000, 0.05) {
		t.Errorf("got %d requests, %v", len(requests), err)
	}
	path := traceFile(t, "arrival_s,input,output,block_size,hash_ids\n0,8,1,8,1\n1,8,1,8,1\n4,8,1,8,1\n")
	c = Config{Trace: path, Reading: trace.File(path), Duration: seconds(13)}
	requests, _, err := drain(t, c, 1)
	var got []int
	for _, r := range requests {
		got = append(got, int(r.Arrival/time.Second), trace.Shared(r.Prefix, requests[0].Prefix))
	}
	if want := []int{0, 8, 1, 8, 4, 8, 6, 0, 7, 0, 10, 0, 12, 0}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
}

func TestFaultsInSessions(t *testing.T) {
	for want, change := range map[string]func(*Config){
		"it lacks turns, fork_agents, fork_turns": func(c *Config) { c.Sessions.Turns, c.Sessions.ForkShare = Length{}, 0.1 },
		"sessions.pause: p90 is below p50":        func(c *Config) { c.Sessions.Pause.P90 = seconds(1) },
		"sessions.turns: it reaches 200000":       func(c *Config) { c.Sessions.Turns = Fixed(200_000) },
		"sessions.prefix_loss: 1.5 is out of":     func(c *Config) { c.Sessions.PrefixLoss = 1.5 },
		"input_tokens: cannot be combined":        func(c *Config) { c.Input = Fixed(1) },
		"duration: it stands in place":            func(c *Config) { c.Requests, c.Duration = 1, 1 },
	} {
		c := Config{Sessions: plainSessions(), Concurrency: 1}
		change(&c)
		if err := c.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func BenchmarkAgentTurns(b *testing.B) {
	clients := start(b, Config{Sessions: preset(b, agenticCoding), Concurrency: 512}, false)
	for b.Loop() {
		at, _ := clients.Due()
		r := clients.Send(at)
		clients.Ended(at, &r)
	}
}
