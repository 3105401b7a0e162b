package workload

import (
	"maps"
	"slices"
	"strings"
	"time"

	"moesim/input"
	"moesim/internal/spelling"
	"moesim/units"
)

// Sessions describe generated conversations of many turns. A turn's prompt is the prompt and
// answer before it, and some new tokens. The zero value stands for independent requests.
type Sessions struct {
	Preset string `toml:"preset" preset:"true" choices:"agentic-coding,agentx,chat" help:"Measured statistics to start from, which the other keys change"`

	Turns        Length `toml:"turns" help:"Turns in a session, without those of sub-agents"`
	FirstInput   Length `toml:"first_input_tokens" help:"The first prompt, with the system prompt"`
	New          Length `toml:"new_tokens" help:"What a later turn adds to the prompt and answer before it"`
	Output       Length `toml:"output_tokens" help:"Each answer"`
	SystemTokens int    `toml:"system_tokens" help:"System prompt and tools, which open every prompt"`
	ShareSystem  bool   `toml:"share_system" help:"All sessions have the same system prompt"`
	ReuseAnswers bool   `toml:"reuse_answers" help:"A prompt repeats the last answer's very tokens, so that a cache can serve them"`

	Pause          Pause   `toml:"pause" help:"From the end of an answer to the next turn, as while a tool runs"`
	LongPause      Pause   `toml:"long_pause" help:"The same where a person has to reply"`
	LongPauseShare float64 `toml:"long_pause_share" help:"Share of the pauses that are long"`

	CompactAt        int     `toml:"compact_at" help:"A context that grows past this many tokens is replaced by a summary"`
	Compacted        Length  `toml:"compacted_tokens" help:"The prompt after a compaction, with the system prompt"`
	LongContextShare float64 `toml:"long_context_share" help:"Share of sessions that grow past compact_at, as do all that start beyond it"`
	PrefixLoss       float64 `toml:"prefix_loss" help:"Share of turns whose prompt is rewritten from the system prompt on"`
	MaxContext       int     `toml:"max_context" help:"Context within which compaction keeps every session; the model's if that is less"`

	ForkShare  float64 `toml:"fork_share" help:"Share of turns that start sub-agents, for which the next turn waits"`
	ForkAgents Length  `toml:"fork_agents" help:"Sub-agents that start together"`
	ForkTurns  Length  `toml:"fork_turns" help:"Turns of a sub-agent"`
}

const agenticCoding, agentXPreset, chat = "agentic-coding", "agentx", "chat"

func lengthThrough(p10, p50, p90, p99, most int) Length {
	return Length{Dist: quantiles, P10: p10, P50: p50, P90: p90, P99: p99, Max: most}
}

func pauseThrough(p10, p50, p90, p99 time.Duration) Pause {
	return Pause{units.Duration(p10 * time.Second), units.Duration(p50 * time.Second), units.Duration(p90 * time.Second), units.Duration(p99 * time.Second)}
}

// codingAgents has the percentiles of 710 recorded sessions of a coding agent, from callanjfox/kv-cache-tester.
// A tenth of those turns add nothing to the answer, which P10 of New stands for.
var codingAgents = Sessions{
	Turns:      lengthThrough(7, 45, 155, 329, 0),
	FirstInput: lengthThrough(15_000, 24_000, 259_000, 708_000, 800_000),
	New:        lengthThrough(10, 279, 2795, 14_636, 100_000),
	Output:     lengthThrough(105, 216, 899, 3663, 32_000),

	SystemTokens: 15_000, ReuseAnswers: true,
	Pause: pauseThrough(4, 9, 71, 611), LongPause: pauseThrough(16, 132, 1931, 15_050), LongPauseShare: 0.14,
	CompactAt: 165_000, Compacted: Length{Dist: lognormal, Median: 33_000, Sigma: 0.5}, PrefixLoss: 0.015,
	LongContextShare: 0.5, MaxContext: 1_000_000, // the share is set to match the recorded contexts
	ForkShare: 0.00065, ForkAgents: Uniform(1, 3), ForkTurns: Uniform(4, 18), // 63 sub-agents in 48,658 turns
}

// agentX has what InferenceX publishes of its AgentX corpus, and the rest as for [codingAgents]. The benchmark discards
// each live answer, so its uncached input of 1,700 and 6,800 tokens at P50 and P90 includes the recorded one.
// Its 393 sessions have 98,827 requests, or 251 each, of which the main agent's turns explain 140. The rest are taken
// to be sub-agents'. Those have short contexts, so the published inputs need main agents that all grow long.
func agentX() Sessions {
	s := codingAgents
	s.Turns, s.Output = lengthThrough(0, 65, 330, 0, 3000), lengthThrough(0, 444, 2700, 0, 32_000)
	s.New, s.ReuseAnswers = lengthThrough(0, 750, 3200, 0, 100_000), false
	s.Pause = Pause{P50: units.Duration(1900 * time.Millisecond), P90: units.Duration(23_700 * time.Millisecond), P99: units.Duration(1027 * time.Second)}
	s.LongPause, s.LongPauseShare, s.LongContextShare = Pause{}, 0, 1
	s.ForkShare, s.ForkTurns = 0.019, Length{Dist: lognormal, Median: 11, Sigma: 1.16, Max: 1000} // the recorded median, and the main agents' spread
	return s
}

var sessionPresets = map[string]Sessions{
	agenticCoding: codingAgents,
	agentXPreset:  agentX(),
	// The percentiles of the 492 conversations with several turns in the first 3,000 requests of Mooncake's conversation
	// trace. A request continues one whose hash ids it repeats. Those span 16 minutes, so longer conversations are cut short.
	chat: {
		Turns:      lengthThrough(2, 2, 4, 7, 0),
		FirstInput: lengthThrough(1428, 7105, 28_039, 98_518, 123_000),
		New:        lengthThrough(5, 27, 4737, 20_494, 100_000),
		Output:     lengthThrough(40, 375, 634, 1755, 2000),

		ReuseAnswers: true, Pause: pauseThrough(39, 111, 372, 624),
	},
}

// UnmarshalText reads the name of a preset: "agentic-coding", "agentx" or "chat".
func (s *Sessions) UnmarshalText(text []byte) error {
	name := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(string(text))), "_", "-")
	preset, ok := sessionPresets[name]
	if !ok {
		names := slices.Sorted(maps.Keys(sessionPresets))
		return input.Problemf("", "%.40q is not a kind of session", text).
			Try("%s", spelling.Hint(name, names, "use "+strings.Join(names, ", ")+", or give recorded sessions as workload.trace"))
	}
	*s, s.Preset = preset, name
	return nil
}

// coding reports whether the sessions have the habits of coding agents.
func (s *Sessions) coding() bool { return s.Preset != "" && s.Preset != chat }

// longestPause is what pauses are cut to by default. AgentX lets no session idle for over five minutes.
func (s *Sessions) longestPause() time.Duration {
	if s.Preset == agentXPreset {
		return 5 * time.Minute
	}
	return maxSpan
}

// Limits that keep a generated session small enough to hold.
const (
	maxTurns       = 100_000 // with those of its sub-agents
	maxForkAgents  = 1000
	leastOfContext = 16
)

func (s *Sessions) check() (p problems) {
	const table = "sessions."
	var missing []string
	for _, l := range []struct {
		key    string
		length Length
		needed bool
		most   int
	}{
		{"turns", s.Turns, true, maxTurns}, {"first_input_tokens", s.FirstInput, true, MaxTokens},
		{"new_tokens", s.New, true, MaxTokens}, {"output_tokens", s.Output, true, MaxTokens},
		{"compacted_tokens", s.Compacted, false, MaxTokens},
		{"fork_agents", s.ForkAgents, s.ForkShare > 0, maxForkAgents}, {"fork_turns", s.ForkTurns, s.ForkShare > 0, maxTurns},
	} {
		before := len(p)
		l.length.check(&p, table+l.key)
		if unset := l.length == (Length{}); unset && l.needed {
			missing = append(missing, l.key)
		} else if !unset && len(p) == before && l.length.Greatest() > l.most {
			p.add(fault(table+l.key, "it reaches %d, over the limit of %d", l.length.Greatest(), l.most).Try("give it a lower max"))
		}
	}
	if s.LongPauseShare > 0 && s.LongPause == (Pause{}) {
		missing = append(missing, "long_pause")
	}
	if missing != nil {
		p.add(fault("sessions", "it lacks %s", strings.Join(missing, ", ")).Try(`give them, or start from preset = "agentic-coding" or "chat"`))
	}
	s.Pause.percentiles().check(&p, table+"pause")
	s.LongPause.percentiles().check(&p, table+"long_pause")
	p.within(table+"long_pause_share", s.LongPauseShare, 0, 1)
	p.within(table+"long_context_share", s.LongContextShare, 0, 1)
	p.within(table+"prefix_loss", s.PrefixLoss, 0, 1)
	p.within(table+"fork_share", s.ForkShare, 0, 1)
	p.within(table+"system_tokens", float64(s.SystemTokens), 1, MaxTokens)
	p.within(table+"compact_at", float64(s.CompactAt), leastOfContext, MaxTokens)
	p.within(table+"max_context", float64(s.MaxContext), leastOfContext, MaxTokens)
	return p
}

// HasSessions reports whether turns wait for the answers before them. Concurrency then counts live sessions, and a rate new ones.
func (c Config) HasSessions() bool { return c.generatesSessions() || c.Recorded != nil }

// NamesSessions reports whether requests carry a session for a router to go by, even if they do not wait for each other.
func (c Config) NamesSessions() bool {
	return c.HasSessions() || c.Reading != nil && c.Reading.NamesSessions()
}

func (c Config) generatesSessions() bool { return c.Sessions != Sessions{} }

func (c Config) checkSessions() (p problems) {
	p.within("max_pause", c.MaxPause.Std().Seconds(), 0, maxSpan.Seconds())
	if !c.HasSessions() && (c.Trace == "" || c.Reading != nil) { // a trace shows what it holds once it is read
		p.refuse("applies only to sessions", setting{"max_pause", c.MaxPause != 0})
	}
	if !c.generatesSessions() {
		return p
	}
	for _, s := range append(c.content(), setting{"classes", c.Classes != nil}) {
		if s.set {
			p.add(fault(s.key, "cannot be combined with sessions, which give each turn's content").
				Try("remove it, and change keys such as workload.sessions.output_tokens"))
		}
	}
	return append(p, c.Sessions.check()...)
}
