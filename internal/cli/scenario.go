package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"moesim/engine"
	"moesim/input"
	"moesim/model"
	"moesim/scenarios"
	"moesim/scenarios/launch"
	"moesim/topology"
)

// A shortFlag stands for a scenario key.
type shortFlag struct {
	name, key, usage string
	choices          func() []string
}

var shortFlags = []shortFlag{
	{"model", "model.name", "a model `preset`, or the path of a config.json", model.Presets},
	{"gpu", "cluster.gpu", "a GPU `preset`", topology.Presets},
	{"layout", "", "a `layout`: tp8, tp8+ep, dp8+ep, tp2xdp4+ep, tp8xpp2, 4xtp2, or prefill/decode", nil},
	{"engine", "engine.name", "the engine's `name`: vllm, sglang or trtllm", engine.Presets},
	{"trace", "workload.trace", "a `file` or folder of requests or sessions to replay", nil},
	{"sessions", "workload.sessions", "generate sessions of this `kind`: agentic-coding, agentx or chat", nil},
	{"concurrency", "workload.concurrency", "`clients` in a closed loop, or live sessions", nil},
	{"rate", "workload.rate", "`requests` a second", nil},
	{"requests", "workload.requests", "the `number` of requests", nil},
	{"duration", "workload.duration", "the `time` for which requests are sent, like 1h", nil},
	{"input", "workload.input_tokens", "prompt `tokens`, like 1024 or 819..1024", nil},
	{"output", "workload.output_tokens", "output `tokens`, likewise", nil},
	{"loads", "skew.loads", "the experts' `loads`, like 160,64,64,64,48,40,40,32", nil},
	{"seed", "seed", "the `number` that seeds every random stream", nil},
}

// scenarioFlags build a scenario from a command's argument and flags.
type scenarioFlags struct {
	cmd     *cobra.Command
	short   map[string]*string
	sets    []string
	command string
	unsets  []string
}

// addScenarioFlags makes a command take a scenario. Short flags that the
// command has already defined keep the meaning that it gave them.
func addScenarioFlags(cmd *cobra.Command) *scenarioFlags {
	f := &scenarioFlags{cmd: cmd, short: map[string]*string{}}
	cmd.Args = atMostOne
	cmd.ValidArgsFunction = cobra.FixedCompletions(scenarios.Builtins(), cobra.ShellCompDirectiveDefault)
	cmd.Flags().SortFlags = false
	for _, short := range shortFlags {
		if cmd.Flags().Lookup(short.name) != nil {
			continue
		}
		f.short[short.name] = cmd.Flags().String(short.name, "", short.usage)
		if short.choices != nil {
			complete(cmd, short.name, short.choices)
		}
	}
	cmd.Flags().StringVar(&f.command, "command", "", "a vllm serve, SGLang or trtllm-serve `command` to simulate, in quotes")
	cmd.Flags().StringArrayVar(&f.sets, "set", nil, "set any scenario `key=value`; may be repeated")
	cmd.Flags().StringSliceVar(&f.unsets, "unset", nil, "drop the scenario's own settings of these `keys` or tables")
	complete(cmd, "set", func() []string { return keyNames("=") })
	complete(cmd, "unset", func() []string { return keyNames("") })
	return f
}

func keyNames(suffix string) (names []string) {
	for _, k := range scenarios.Schema().All() {
		names = append(names, k.Name+suffix)
	}
	return names
}

// complete offers a flag's values to the shell.
func complete(cmd *cobra.Command, flag string, choices func() []string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		return choices(), cobra.ShellCompDirectiveDefault
	}))
}

// scenario returns the named scenario under --command, that under the short flags, and those under --set.
func (f *scenarioFlags) scenario(args []string) (s scenarios.Scenario, err error) {
	if len(args) > 0 {
		s, err = scenarios.Load(args[0])
		if err != nil {
			return s, err
		}
	}
	s, err = s.Unset(f.unsets...)
	if err != nil {
		return s, err
	}
	if f.cmd.Flags().Changed("command") {
		s, err = f.pasted(s)
		if err != nil {
			return s, err
		}
	}
	var settings []scenarios.Setting
	for _, short := range shortFlags {
		value := f.short[short.name]
		switch {
		case value == nil || !f.cmd.Flags().Changed(short.name):
		case short.name == "layout":
			s, err = s.WithLayout("--layout", *value)
			if err != nil {
				return s, err
			}
		default:
			setting := scenarios.Setting{Key: short.key, Value: *value}
			if short.name == "model" {
				setting = scenarios.ModelSetting(*value)
			}
			setting.Origin = "--" + short.name
			settings = append(settings, setting)
		}
	}
	s = s.With("", settings...)
	for _, assignment := range f.sets {
		s, err = s.Set(assignment)
		if err != nil {
			return s, err
		}
	}
	reads(f.cmd, s.Files()...)
	return s, nil
}

func (f *scenarioFlags) resolve(args []string) (*scenarios.Resolved, error) {
	s, err := f.scenario(args)
	if err != nil {
		return nil, err
	}
	return s.Resolve()
}

// atMostOne refuses further arguments, which mostly come from a value that lacks its quotes.
func atMostOne(cmd *cobra.Command, args []string) error {
	if len(args) <= 1 {
		return nil
	}
	problem := input.Problemf("", "%s takes one name, and %q is a second", cmd.Name(), args[1])
	if strings.Contains(args[1], "=") {
		return problem.Try("write --set before each key=value")
	}
	return problem.Try("put quotes around a value that has spaces")
}

// pasted applies a launch command. With --model it serves that one instead.
func (f *scenarioFlags) pasted(s scenarios.Scenario) (scenarios.Scenario, error) {
	command, err := launch.Parse(f.command)
	if err != nil {
		return s, err
	}
	if name := f.short["model"]; name != nil && *name != "" {
		command.Model = *name
	}
	return command.Apply(s)
}
