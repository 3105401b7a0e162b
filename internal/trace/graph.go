package trace

import (
	"fmt"
	"slices"
	"time"

	"moesim/internal/textfile"
	"moesim/units"
)

// Text is counted in tokens by a rule of thumb for English, and a chat template adds a few to each message.
const (
	bytesPerToken = 4
	messageTokens = 4
)

// An agentGraph reads AIPerf's DAG format, in which a turn may start the conversations of other lines.
// A fork inherits its parent's history. A spawn starts empty, and a later turn of the parent waits for it.
type agentGraph struct {
	*collector
	scripts []*agentScript
	byName  map[string]*agentScript
}

// An agentScript is one line: the turns of one conversation.
type agentScript struct {
	*object
	name    string
	turns   []scriptTurn
	early   []branch // spawns that start with it
	isChild bool
	reached bool
}

type scriptTurn struct {
	*object
	system, tokens, output int // the tokens include those of a leading system message
	systemID               uint64
	delay                  time.Duration
	branches               []branch
}

type branch struct {
	child  string
	fork   bool
	joinAt int // the index of the parent's turn that waits for it, or -1
}

func (g *agentGraph) read(o *object) {
	s := &agentScript{object: o, name: o.take("session_id").Text()}
	if g.byName == nil {
		g.byName = map[string]*agentScript{}
	}
	if g.byName[s.name] != nil && s.name != "" {
		o.fail(fmt.Sprintf("an earlier one is also named %.40q", s.name), "give each its own session_id")
	}
	g.scripts, g.byName[s.name] = append(g.scripts, s), s
	texts := o.list("turns")
	for i, text := range texts {
		s.turns = append(s.turns, readScriptTurn(o.object(text, fmt.Sprintf("turn %d of session %.40q", i+1, s.name)), i, len(texts)))
	}
	for _, child := range o.list("pre_session_spawns") {
		s.early = append(s.early, branch{child: child.Text(), joinAt: -1})
	}
	o.done()
	g.note("its messages are text, which was counted at %d bytes a token", bytesPerToken)
}

func readScriptTurn(o *object, index, turns int) scriptTurn {
	t := scriptTurn{object: o, output: o.tokens("max_tokens", 1), delay: o.duration("delay", time.Millisecond)}
	for i, text := range o.list("messages") {
		message := o.object(text, o.place)
		content := message.take("content").Text()
		t.tokens += units.CeilDiv(len(content), bytesPerToken) + messageTokens
		if i == 0 && message.take("role").Text() == "system" {
			t.system, t.systemID = t.tokens, idNumber(content)
		}
	}
	if t.tokens == 0 {
		o.fail("it has no messages", "")
	}
	t.tokens += len(o.take("tools")) / bytesPerToken
	for _, text := range o.list("forks") {
		if text[0] == '{' {
			text = o.object(text, o.place).take("child")
		}
		t.branches = append(t.branches, branch{child: text.Text(), fork: true, joinAt: -1})
	}
	for _, text := range o.list("spawns") {
		t.branches = append(t.branches, readSpawns(o, text, index, turns)...)
	}
	o.done("model")
	return t
}

func readSpawns(turn *object, text textfile.JSON, index, turns int) (spawns []branch) {
	children, joinAt := []textfile.JSON{text}, index+1
	if text[0] == '{' {
		o := turn.object(text, turn.place)
		children = o.list("children")
		if o.has("join_at") {
			joinAt = int(o.number("join_at", MaxHeldTurns))
			if joinAt <= index || joinAt >= turns {
				o.fail(fmt.Sprintf("join_at is %d, which is not a later turn", joinAt), fmt.Sprintf("its %d turns count from 0, and this is %d", turns, index))
			}
		}
	}
	for _, child := range children {
		spawns = append(spawns, branch{child: child.Text(), joinAt: joinAt})
	}
	return spawns
}

// resolve makes a session of each conversation that no other starts.
func (g *agentGraph) resolve() error {
	for _, s := range g.scripts {
		for _, t := range append(slices.Clip(s.turns), scriptTurn{object: s.object, branches: s.early}) {
			for _, b := range t.branches {
				if b.child == "" || g.byName[b.child] == nil {
					return t.problem(fmt.Sprintf("it starts the session %.40q, which is missing from the file", b.child), "add it, or mend its name")
				}
				g.byName[b.child].isChild = true
			}
		}
	}
	// A child that no root reaches lies on a cycle or below one, which unfolding it or a later one then finds.
	for _, children := range []bool{false, true} {
		for _, s := range g.scripts {
			if s.isChild != children || s.reached {
				continue
			}
			u := &unfolding{agentGraph: g}
			u.unfold(s, history{}, nil)
			if u.err != nil {
				return u.err
			}
			if err := g.add(u.turns, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// An unfolding lays out one root's conversation and all that it starts.
type unfolding struct {
	*agentGraph
	turns  []Turn
	agents int
	path   []string
	err    error
}

// unfold adds a conversation that starts from a history after some turns. It returns what must end for it to be over.
func (u *unfolding) unfold(s *agentScript, h history, after []int) []int {
	if i := slices.Index(u.path, s.name); i >= 0 && u.err == nil {
		u.err = s.problem("it is part of a cycle: "+chain(append(u.path[i:], s.name)), "a session cannot start one that led to it")
	}
	if u.err == nil {
		u.err = u.checkRoom(len(u.turns) + u.agents)
	}
	if u.err != nil {
		return nil
	}
	s.reached, u.path, h.id = true, append(u.path, s.name), u.newID()
	agent, joins := u.agents, map[int][]int{}
	u.agents++
	for _, b := range s.early {
		u.unfold(u.byName[b.child], history{}, after)
	}
	for i, t := range s.turns {
		if h.input == 0 && t.system > 0 {
			h.spans = []Span{{t.systemID, t.system}}
		}
		turn := h.add(t.tokens, t.output)
		if turn.Input > MaxTokens && u.err == nil {
			u.err = t.problem(tooMuchHistory, "")
		}
		turn.Agent, turn.After, turn.Pause = agent, slices.Concat(after, joins[i]), t.delay
		u.turns, after = append(u.turns, turn), []int{len(u.turns)}
		for _, b := range t.branches {
			var inherited history
			if b.fork {
				inherited = h
			}
			joins[b.joinAt] = append(joins[b.joinAt], u.unfold(u.byName[b.child], inherited, after)...)
		}
	}
	u.path = u.path[:len(u.path)-1]
	return after
}
