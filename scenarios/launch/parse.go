package launch

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"moesim/engine"
	"moesim/input"
	"moesim/model"
	"moesim/scenarios"
	"moesim/sim"
)

// commandOrigin names a pasted command in problems.
const commandOrigin = "--command"

// Pasted is a launch command, or the two of a disaggregated deployment.
type Pasted struct {
	// Model is the preset or path that the command serves. Change it to simulate another.
	Model string

	script *script
}

// Parse reads a `vllm serve`, SGLang or `trtllm-serve` command, or a short
// script or a container's manifest that has one. A script is followed as a shell would, but no program is run
// and no file is touched, except that the YAML files that the command names are read.
func Parse(text string) (*Pasted, error) { return parse(text, true) }

// ParseAlone is [Parse] for text that must not reach this machine's files. Neither it nor
// [Pasted.Apply] looks for a path that the text names: each is taken to be on another machine.
func ParseAlone(text string) (*Pasted, error) { return parse(text, false) }

func parse(text string, disk disk) (*Pasted, error) {
	if len(text) > maxCommandBytes {
		return nil, located(tooLong())
	}
	shell, notYAML := fromManifest(fence.ReplaceAllString(text, ""))
	if len(shell) > 2*maxCommandBytes {
		return nil, located(tooLong())
	}
	s, err := readScript(shell, disk)
	if notYAML != nil && (err != nil || len(s.calls) == 0 || len(s.calls[0].options) == 0) {
		err = notYAML
	}
	if err != nil {
		return nil, located(err)
	}
	if len(s.calls) == 0 {
		return nil, located(input.Problemf("", "it starts no engine").Try("paste a whole vllm serve, sglang.launch_server or trtllm-serve command, in quotes"))
	}
	p := &Pasted{script: s}
	for _, c := range s.calls {
		p.Model = cmp.Or(p.Model, c.options.take("model model-path"))
	}
	return p, nil
}

func located(err error) error {
	for _, p := range input.Problems(err) {
		p.File = cmp.Or(p.File, commandOrigin)
	}
	return err
}

func (o *option) origin() string {
	if o == nil {
		return commandOrigin
	}
	return commandOrigin + " (" + o.spelled + ")"
}

// Apply lays the command's settings over a scenario, in place of its layout.
// The flags that were not used are among the result's notes.
func (p *Pasted) Apply(s scenarios.Scenario) (scenarios.Scenario, error) {
	if isUnknown(p.Model) && !p.script.disk.has(p.Model) {
		return s, input.Problemf("", "the model %.60q is not known here", p.Model).
			Try("set its variable on a line above, or name it with --model").At(commandOrigin, 0)
	}
	s, m := p.applyModel(s)
	servers, err := p.servers(m)
	if err != nil {
		return s, err
	}
	serve, prefill, notes := sides(servers)
	s = s.Without("layout.all2all", "layout.overlap", "layout.single_batch_overlap", "layout.offload").With(commandOrigin, scenarios.Setting{Key: "engine.name", Value: serve.dialect.engine})
	if version := serve.release.Version; version != "" && !s.Has("engine.version") {
		s = s.With(commandOrigin, scenarios.Setting{Key: "engine.version", Value: version})
	}
	s = serve.applyTo(s, "layout", serve.settings)
	s, routerNotes := p.applyRouter(s, serve, prefill != nil || serve.hasDP() || serve.layout.Replicas > 1)
	switch {
	case prefill != nil:
		s = prefill.applyTo(s.Without("prefill"), "prefill", prefillSettings(prefill, serve))
		servers = []*server{prefill, serve}
	case serve.role == sim.Prefill || serve.role == sim.Decode:
		s = s.Without("prefill").With(commandOrigin, scenarios.Setting{Key: "measure.phase", Value: string(serve.role)})
		notes = append(notes, fmt.Sprintf("the command starts a %s side, so only that phase is simulated; paste both sides' commands for whole requests", serve.role))
		fallthrough
	default:
		servers = []*server{serve}
	}
	var unused []string
	for _, one := range servers {
		notes = append(notes, one.notes...)
		for _, o := range one.options {
			if !o.used && !slices.Contains(unused, o.spelled) {
				unused = append(unused, o.spelled)
			}
		}
	}
	notes = slices.Concat(notes, routerNotes, p.script.notes)
	if unused != nil {
		notes = append(notes, "not used from the command: "+strings.Join(unused, ", "))
	}
	return s.WithNotes(slices.Compact(notes)...), nil
}

// snapshot matches what follows a model's name in a path to Hugging Face's cache.
var snapshot = regexp.MustCompile(`/snapshots/\w+/?$`)

// applyModel names the model, and returns it if it can be found. A path on
// another machine stands for the preset that its last part names.
func (p *Pasted) applyModel(s scenarios.Scenario) (scenarios.Scenario, *model.Model) {
	if p.Model != "" {
		setting := p.script.disk.modelSetting(p.Model)
		folder := path.Base(snapshot.ReplaceAllString(p.Model, ""))
		if preset, _, ok := model.Lookup(folder); ok && p.script.disk.isElsewhere(p.Model) {
			setting = p.script.disk.modelSetting(folder)
			s = s.WithNotes(fmt.Sprintf("%s is not on this machine, so the model is the preset %s", p.Model, preset.Name))
		}
		s = s.With(commandOrigin, setting)
	} else if !s.Has("model") {
		s = s.WithNotes("the command names no model, so it is " + scenarios.DefaultModel + "; choose one with --model")
	}
	if m, err := s.Model(); err == nil {
		return s, &m
	}
	return s, nil // resolving the scenario reports why
}

// applyRouter takes the way in which the script's router spreads requests, where it has a choice.
func (p *Pasted) applyRouter(s scenarios.Scenario, serve *server, choice bool) (scenarios.Scenario, []string) {
	const key = "engine.request_router"
	if len(p.script.routers) == 0 || !choice || serve.value(key) == string(engine.LeastTokens) { // which no router's policy gives
		return s, nil
	}
	r := p.script.routers[0].server(nil)
	for _, f := range router.flags {
		r.readFlag(f)
	}
	way := r.value(key)
	if way == "" || way == string(engine.PrefixAware) && serve.value("engine.prefix_caching") == "false" {
		return s, []string{"the router's policy is not known, so engine.request_router stands"}
	}
	if way == string(engine.LeastLoaded) && serve.dialect == &vllm && !r.has("intra-node-data-parallel-size") {
		way = string(engine.DPBalancer) // the router picks a replica, and vLLM the rank
	}
	return s.With(commandOrigin, scenarios.Setting{Key: key, Value: way}), r.notes
}

// applyTo gives a table the server's layout, and adds settings. A command
// knows of one replica, so the scenario's number stands unless it says otherwise.
func (s *server) applyTo(scenario scenarios.Scenario, table string, settings []setting) scenarios.Scenario {
	s.layout.Replicas = max(s.layout.Replicas, s.peers)
	scenario = scenario.WithDegrees(commandOrigin, table, s.layout)
	var all []scenarios.Setting
	for _, one := range settings {
		all = append(all, scenarios.Setting{Key: one.key, Value: one.value, Origin: one.from.origin()})
	}
	return scenario.With(commandOrigin, all...)
}

// prefillSettings moves a server's settings to [prefill]. Those that the sides
// must share count as unused where they differ from the decode side's.
func prefillSettings(prefill, serve *server) []setting {
	var settings []setting
	for _, key := range []string{
		"engine.max_batched_tokens", "engine.max_running_requests", "engine.memory_fraction", "engine.max_graph_tokens", "balance.redundant_experts",
	} {
		if serve.value(key) != "" && prefill.value(key) == "" { // 0 is the engine's default, and unset the decode side's
			prefill.set(key, "0", "")
		}
	}
	for _, one := range prefill.settings {
		table, name, _ := strings.Cut(one.key, ".")
		switch {
		case scenarios.Schema().Lookup("prefill."+name) != nil && (name != "max_graph_tokens" || serve.capturesGraphs()):
			one.key = "prefill." + name
			settings = append(settings, one)
		case name == "front_ends" || table == "cache": // requests enter there
			settings = append(settings, one)
		case table == "balance" && !serve.spreadsExperts(), name == "low_latency_tokens" && !serve.lowLatency():
			settings = append(settings, one)
		case one.from != nil && serve.value(one.key) != one.value:
			one.from.used, one.from.spelled = false, one.from.spelled+" (prefill)"
		}
	}
	return settings
}
