package trace

import (
	"fmt"
	"math"
	"slices"
	"time"

	"moesim/internal/textfile"
	"moesim/units"
)

// wekaSlack is how far a request may seem to start before another's end, and still
// have waited for it. The recordings round their starts to whole seconds.
const wekaSlack = time.Second

// maxWekaDepth is far deeper than sub-agents nest.
const maxWekaDepth = 16

// A wekaSession reads the format of kv-cache-tester and AgentX: requests as they were recorded, some of them nested in sub-agents.
type wekaSession struct {
	*object
	blockTokens int
	salt        uint64
	turns       []Turn
	ends        []time.Duration // of each turn, as recorded
	agents      int
}

// A wekaList is one list of requests. Those that overlap in time are of agents that run side by side.
type wekaList struct {
	parent  int           // the turn after which it starts, or -1
	origin  time.Duration // of its times
	last    time.Duration // the start of its latest request
	agents  []int         // the latest turn of each
	unjoint []int         // the last turns of sub-agents that no request has waited for yet
}

func readWeka(o *object) {
	w := &wekaSession{object: o, blockTokens: wekaBlockTokens}
	if o.has("block_size") {
		w.blockTokens = o.tokens("block_size", 1)
	}
	if o.take("hash_id_scope").Text() != "global" {
		w.salt = o.newID()
	}
	w.readList(o.list("requests"), &wekaList{parent: -1}, "", 0)
	o.done("id", "models", "tool_tokens", "system_tokens", "totals")
	o.add(w.turns, 0)
}

func (w *wekaSession) readList(entries []textfile.JSON, l *wekaList, within string, depth int) {
	for i := 0; i < len(entries) && w.err == nil; i++ {
		o := w.document.object(entries[i], fmt.Sprintf("request %d%s", i+1, within))
		switch kind := o.take("type").Text(); {
		case kind != "subagent":
			w.readRequest(o, l)
		case depth < maxWekaDepth:
			w.readSubagent(o, l, depth+1)
		default:
			o.fail(fmt.Sprintf("sub-agents nest more than %d deep", maxWekaDepth), "")
		}
	}
}

// time returns a request's t. It may be a Unix time.
func (o *object) time() time.Duration {
	return time.Duration(o.number("t", math.MaxInt64/4/1e9) * 1e9)
}

func (w *wekaSession) readRequest(o *object, l *wekaList) {
	at, timed := l.last, o.has("t")
	if timed {
		at = l.origin + o.time()
	}
	if at < l.last {
		o.fail(fmt.Sprintf("its time runs backwards: it starts %v before the request listed before it", l.last-at), "list the requests in order of t")
	}
	turn := Turn{Input: o.tokens("in", 1), Output: o.tokens("out", 0)}
	spans, ids := spansOf(string(o.take("hash_ids")), w.blockTokens)
	if ids > units.CeilDiv(turn.Input, w.blockTokens) {
		o.fail(fmt.Sprintf("it has %d hash_ids for %d input tokens", ids, turn.Input), "say in block_size how many tokens one stands for")
	}
	turn.Prefix = Salted(UpTo(spans, turn.Input), w.salt)
	agent := w.link(&turn, l, at, timed)
	// A think_time counts from the agent's own last answer, so it includes the time of sub-agents.
	if stated, think := o.has("think_time"), o.duration("think_time", time.Second); stated && agent >= 0 && len(turn.After) == 1 {
		turn.Pause = think
	}
	if agent < 0 {
		turn.Agent, w.agents = w.agents, w.agents+1
		l.agents = append(l.agents, len(w.turns))
	} else {
		l.agents[agent] = len(w.turns)
	}
	w.turns, w.ends, l.last = append(w.turns, turn), append(w.ends, at+o.duration("api_time", time.Second)), at
	o.done("model", "input_types", "output_types", "stop", "ttft")
}

// link makes a turn wait for what had ended before it started. It continues the idle agent
// with which it has most in common, whose index it returns, or -1 if it starts another.
func (w *wekaSession) link(turn *Turn, l *wekaList, at time.Duration, timed bool) (agent int) {
	ended := func(i int) bool { return !timed || w.ends[i] <= at+wekaSlack }
	agent, most := -1, -1
	for i, last := range l.agents {
		if shared := Shared(w.turns[last].Prefix, turn.Prefix); ended(last) && shared > most {
			agent, most = i, shared
		}
	}
	switch {
	case agent >= 0:
		turn.Agent, turn.After = w.turns[l.agents[agent]].Agent, []int{l.agents[agent]}
	case len(l.agents) > 0: // it starts beside a request that is still out, and so waits for what that did
		beside := &w.turns[slices.Max(l.agents)]
		turn.After, turn.Pause = beside.After, beside.Pause+at-l.last
		return agent
	case l.parent >= 0:
		turn.After = []int{l.parent}
	default:
		return agent
	}
	l.unjoint = slices.DeleteFunc(l.unjoint, func(last int) bool {
		if ended(last) {
			turn.After = append(turn.After, last)
		}
		return ended(last)
	})
	turn.Pause = at
	for _, i := range turn.After {
		turn.Pause = max(min(turn.Pause, at-w.ends[i]), 0)
	}
	return agent
}

// readSubagent reads requests that start after the latest one of the list around them.
func (w *wekaSession) readSubagent(o *object, l *wekaList, depth int) {
	at, lasted, entries := o.time(), o.duration("duration_ms", time.Millisecond), o.list("requests")
	inner := &wekaList{parent: l.parent}
	if len(l.agents) > 0 {
		inner.parent = slices.Max(l.agents)
	}
	if len(entries) > 0 && w.document.object(entries[0], o.place).time()+wekaSlack < at {
		// The times count from the spawn. Such recordings stamp a finished sub-agent with its end, not its start.
		inner.origin = l.origin + at
		if inner.origin-lasted >= l.last {
			inner.origin -= lasted
		}
	}
	w.readList(entries, inner, " of the sub-agent in "+o.place, depth)
	if o.take("status").Text() != "async_launched" {
		l.unjoint = append(l.unjoint, inner.agents...)
	}
	o.done("agent_id", "subagent_type", "total_tokens", "tool_use_count", "models", "tool_tokens", "system_tokens")
}
