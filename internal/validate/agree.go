package validate

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	"moesim/input"
	"moesim/model"
	"moesim/scenarios"
	"moesim/sim"
)

// mostFailed is the share of requests that may fail before the others no longer describe the load that was sent.
const mostFailed = 0.05

const rightScenario = "give --with the scenario that was measured"

// benchServer is what a result says about the server that it measured.
type benchServer struct {
	Model   string `json:"model_id"`
	Backend string `json:"backend"` // the client's word for the API that it called
	// Info is SGLang's own account of its flags.
	Info struct {
		Model string `json:"model_path"`
		TP    int    `json:"tp_size"`
	} `json:"server_info"`
	// Tokens that a request gained in each step, under vLLM's and SGLang's names.
	Accepted       float64 `json:"spec_decode_acceptance_length"`
	AcceptedSGLang float64 `json:"accept_length"`
	// Rebalanced is set by the benchmarks that package launch writes, after they have warmed up EPLB.
	Rebalanced string `json:"rebalanced"`
}

// An agreement is a result being checked against the scenario that is said to have served it.
type agreement struct {
	notes    []string
	problems []error
}

func (a *agreement) note(format string, args ...any) {
	a.notes = append(a.notes, fmt.Sprintf(format, args...))
}

func (a *agreement) refuse(hint, format string, args ...any) {
	a.problems = append(a.problems, input.Problemf("", format, args...).Try("%s", hint))
}

// agree checks a result against a scenario, and gives the scenario what the result knows better.
func (b *bench) agree(origin string, server *scenarios.Resolved) (s scenarios.Scenario, notes []string, err error) {
	var a agreement
	c, s := &server.Config, server.Scenario
	a.checkModel(cmp.Or(b.Info.Model, b.Model), &c.Model)
	a.checkLoad(&b.benchLoad, c)
	if b.Info.TP > 0 && c.Prefill == nil && b.Info.TP != c.Serve.Layout.Ranks() {
		a.refuse(rightScenario, "its server had --tp-size %d, and the scenario's layout is %s", b.Info.TP, c.LayoutName())
	}
	e := &c.Serve.Engine
	if strings.HasPrefix(b.Backend, "sglang") && e.Name != "sglang" {
		a.note("its backend is %.40s, and the scenario's engine is %s", b.Backend, e.Name)
	}
	switch accepted := cmp.Or(b.Accepted, b.AcceptedSGLang); {
	case accepted > 1 && e.DraftTokens == 0:
		a.refuse("set engine.draft_tokens", "its server speculated, gaining %.3g tokens a step, and the scenario does not", accepted)
	case accepted > 1 && !s.Has("engine.acceptance"):
		s = s.With(origin, scenarios.Setting{Key: "engine.acceptance", Value: acceptance(accepted, e.DraftTokens)})
		a.note("drafts are accepted as it reports, at %.3g tokens a step", accepted)
	}
	if b.Rebalanced == "true" && server.Spec.Balance.EPLB == sim.PeriodicEPLB {
		s = s.Without("balance.interval", "balance.window", "balance.blocking", "balance.map").
			With(origin, scenarios.Setting{Key: "balance.eplb", Value: string(sim.StaticEPLB)})
		a.note("EPLB was warmed up before it, so the experts are simulated as placed from the start")
	}
	return s, a.notes, errors.Join(a.problems...)
}

var (
	hubName   = regexp.MustCompile(`^\w[\w.-]*/[\w.-]+$`)
	separator = regexp.MustCompile(`[^a-z0-9]`)
)

// checkModel refuses another model. A name that is neither a preset's nor a hub's may be the server's alias, and gets a note.
func (a *agreement) checkModel(named string, m *model.Model) {
	const format = "the file's model, %.80s, is not the scenario's, %s"
	plain := func(name string) string { return separator.ReplaceAllString(strings.ToLower(path.Base(name)), "") }
	preset, _, known := model.Lookup(named)
	if !known {
		preset, _, known = model.Lookup(path.Base(named))
	}
	_, _, ownKnown := model.Lookup(m.Name)
	switch {
	case named == "":
	case known && (preset.Layers != m.Layers || preset.Hidden != m.Hidden || preset.Experts != m.Experts):
		a.refuse(rightScenario, format, named, m.Name)
	case known && preset.Weights != m.Weights:
		a.note("its checkpoint has %s weights, and the scenario %s", preset.Weights, m.Weights)
	case known || strings.Contains(plain(named), plain(m.Name)):
	case hubName.MatchString(named) && ownKnown:
		a.refuse(rightScenario+", or if they have the same sizes, remove the name from the file", format, named, m.Name)
	default:
		a.note("its model, %.80s, is not a name that moesim knows, and is taken to be %s", named, m.Name)
	}
}

func (a *agreement) checkLoad(b *benchLoad, c *sim.Config) {
	sent := max(b.Prompts, b.Completed+b.Failed)
	switch failed := sent - b.Completed; {
	case float64(failed) > mostFailed*float64(sent):
		a.refuse("find why in the server's log, and measure again", "%d of %d requests failed, so its figures are not those of its load", failed, sent)
	case failed > 0:
		a.note("%d of %d requests failed, and are simulated as if they had not", failed, sent)
	}
	if b.RampUp != "" {
		a.refuse("measure each rate in a run of its own", "its rate was ramped up")
	}
	if b.UnknownLoad {
		a.refuse("measure with a synchronous, concurrent, throughput, constant or poisson profile", "its strategy of sending requests is not known")
	}
	if b.Concurrency == 0 && (b.Rate == nil || b.Rate == 0.0) {
		a.note("it has no limit on rate or concurrency, so all its requests arrive at once")
	}
	if b.Rate == "trace" && c.Workload.Trace == "" {
		a.refuse("set workload.trace in the scenario", "its arrivals came from a trace, which the file does not hold")
	}
	if b.CountAssumed {
		a.note("it does not count its requests, so %d are simulated for each client", requestsPerClient)
	}
	if length := (b.Input + b.Output) / float64(b.Completed); length > float64(c.Model.MaxContext) {
		a.refuse("raise model.max_context", "its requests average %.0f tokens, above the scenario's context of %d", length, c.Model.MaxContext)
	}
}
