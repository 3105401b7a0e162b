package workload

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat/distuv"

	"moesim/internal/trace"
)

const (
	// compactShare is the part of its context at which a coding agent compacts: 165,000 tokens of 200,000.
	compactShare = 0.825
	// summaryShare is the part of a context that a compaction leaves, if nothing says how much: 33,000 tokens of those.
	summaryShare = 0.2

	// Two habits of coding agents, which change no distribution but that of contexts, and are set to match it.
	// A session that opens with a long prompt is near its end: this is the correlation of the two, as normal scores.
	openingCorrelation = -0.62
	// An agent reads most while its context is under exploringTokens: it then takes the largest of its next few inputs.
	exploringTokens = 45_000
	exploringDraws  = 16
)

// A sessionGenerator draws sessions. Each has its own random stream, so it is the same under any load.
type sessionGenerator struct {
	Sessions
	seed uint64
	src  *rand.PCG
	rng  *rand.Rand

	turns, firstInput, added, output, compacted, forkAgents, forkTurns sampler
	pause, longPause                                                   measured
	ceiling                                                            int // the longest prompt
}

func newSessionGenerator(s Sessions, seed uint64) *sessionGenerator {
	src := new(rand.PCG)
	s.MaxContext = cmp.Or(s.MaxContext, MaxTokens)
	return &sessionGenerator{
		Sessions: s, seed: randomStream(seed, "sessions").Uint64(), src: src, rng: rand.New(src),
		turns: s.Turns.sampler(src), firstInput: s.FirstInput.sampler(src), added: s.New.sampler(src), output: s.Output.sampler(src),
		compacted: s.Compacted.sampler(src), forkAgents: s.ForkAgents.sampler(src), forkTurns: s.ForkTurns.sampler(src),
		pause: s.Pause.percentiles().shape(src), longPause: s.LongPause.percentiles().shape(src),
		ceiling: max(int(compactShare*float64(s.MaxContext)), 1),
	}
}

// A conversation is one agent's part of a session that is being drawn.
type conversation struct {
	agent     int
	system    []Span
	spans     []Span // of its last prompt, and of the answer if that is reused
	id        uint64 // of the tokens since its prefix last changed
	context   int    // its last prompt and answer
	compactAt int
	after     []int // the turns for which its next one waits
}

// A draft is a session that is being drawn.
type draft struct {
	*sessionGenerator
	all    []trace.Turn
	agents int
}

// session returns the session of a number.
func (g *sessionGenerator) session(number int) []trace.Turn {
	g.src.Seed(g.seed, trace.Mix(g.seed, uint64(number)))
	opening, length := g.rng.NormFloat64(), g.rng.NormFloat64()
	if g.coding() {
		length = openingCorrelation*opening + math.Sqrt(1-openingCorrelation*openingCorrelation)*length
	}
	turns := min(g.turns.at(distuv.UnitNormal.CDF(length)), maxTurns)
	d := draft{sessionGenerator: g, all: make([]trace.Turn, 0, turns)}
	d.converse(d.begin(nil), g.firstInput.at(distuv.UnitNormal.CDF(opening)), turns)
	return d.all
}

// begin starts an agent after some turns. The main agent and the sub-agents have a system prompt each.
func (d *draft) begin(after []int) *conversation {
	c := &conversation{agent: d.agents, id: d.rng.Uint64(), after: after}
	d.agents++
	if d.SystemTokens > 0 {
		id := d.rng.Uint64()
		if d.ShareSystem {
			id = trace.Mix(d.seed, uint64(min(c.agent, 1)))
		}
		c.system = []Span{{ID: id, End: d.SystemTokens}}
	}
	return c
}

// converse adds an agent's turns.
func (d *draft) converse(c *conversation, prompt, turns int) {
	added := make([]int, turns)
	for i := range added {
		added[i] = d.added.draw()
	}
	c.spans, c.compactAt = c.system, min(cmp.Or(d.CompactAt, d.ceiling), d.ceiling)
	if d.rng.Float64() < d.LongContextShare || prompt > c.compactAt && prompt <= d.ceiling {
		c.compactAt = d.ceiling
	}
	for i := 0; i < turns && len(d.all) < maxTurns; i++ {
		turn := trace.Turn{Agent: c.agent, After: c.after}
		if i > 0 {
			if d.coding() && c.context < exploringTokens {
				largestFirst(added[i:min(i+exploringDraws, turns)])
			}
			prompt, turn.Pause = c.context+added[i], d.pauseOf(c)
		}
		d.write(c, &turn, prompt)
		d.all, c.after = append(d.all, turn), []int{len(d.all)}
		if c.agent == 0 && i < turns-1 && d.rng.Float64() < d.ForkShare {
			d.fork(c)
		}
	}
}

func largestFirst(values []int) {
	for i := range values {
		if values[i] > values[0] {
			values[0], values[i] = values[i], values[0]
		}
	}
}

// pauseOf draws the pause before an agent's next turn. No person replies to a sub-agent.
func (d *draft) pauseOf(c *conversation) time.Duration {
	if c.agent == 0 && d.rng.Float64() < d.LongPauseShare {
		return d.longPause.pause()
	}
	return d.pause.pause()
}

// write gives a turn its prompt, which may be compacted or rewritten first, and its answer.
func (d *draft) write(c *conversation, turn *trace.Turn, prompt int) {
	rewritten := d.rng.Float64() < d.PrefixLoss
	if prompt > c.compactAt {
		prompt, rewritten = int(summaryShare*float64(c.compactAt)), true
		if d.Compacted != (Length{}) {
			prompt = min(d.compacted.draw(), c.compactAt/2)
		}
		prompt = max(prompt, 1)
	}
	if rewritten {
		c.spans, c.id = c.system, d.rng.Uint64()
	}
	turn.Input, turn.Output = prompt, max(min(d.output.draw(), d.MaxContext-prompt), 1)
	c.context = turn.Input + turn.Output
	if d.ReuseAnswers {
		prompt = c.context
	}
	if len(c.spans) == 1 && c.spans[0].ID != c.id {
		c.spans = trace.UpTo(c.spans, turn.Input) // a first answer is no part of the system prompt
	}
	c.spans = trace.Extend(c.spans, c.id, prompt)
	turn.Prefix = c.spans
}

// fork adds sub-agents, which start with a system prompt and their task, and makes the parent wait for them.
func (d *draft) fork(parent *conversation) {
	spawner := parent.after
	for range min(d.forkAgents.draw(), maxForkAgents) {
		child := d.begin(spawner)
		d.converse(child, d.SystemTokens+d.added.draw(), min(d.forkTurns.draw(), maxTurns))
		parent.after = append(slices.Clip(parent.after), child.after...)
	}
}
