package cli

import (
	"cmp"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"moesim/engine"
	"moesim/input"
	"moesim/internal/report"
	"moesim/internal/schema"
	"moesim/internal/spelling"
	"moesim/model"
	"moesim/scenarios"
	"moesim/topology"
)

func newList() *cobra.Command {
	out := &output{}
	cmd := &cobra.Command{
		Use:       "list [scenarios|models|gpus|engines]",
		Short:     "List the built-in scenarios and the presets",
		Example:   "  moesim list\n  moesim list gpus",
		ValidArgs: report.CatalogKinds(),
		Args:      atMostOne,
		RunE: func(cmd *cobra.Command, args []string) error {
			out.cmd = cmd
			if len(args) == 0 {
				args = report.CatalogKinds()
			} else if kind := strings.TrimSuffix(strings.ToLower(args[0]), "s") + "s"; slices.Contains(cmd.ValidArgs, kind) {
				args = []string{kind}
			} else {
				return input.Problemf("", "there is no list of %q", args[0]).Try("%s", spelling.Suggest(args[0], cmd.ValidArgs))
			}
			return out.print(report.NewCatalog(args), nil)
		},
	}
	cmd.Flags().BoolVar(&out.json, "json", false, "print JSON in place of the tables")
	return cmd
}

func showable() []string {
	return slices.Concat(scenarios.Builtins(), model.Presets(), topology.Presets(), engine.Presets())
}

func newShow() *cobra.Command {
	return &cobra.Command{
		Use:     "show NAME",
		Short:   "Print a built-in scenario or a preset as TOML",
		Long:    "Print a built-in scenario, model, GPU or engine. The text is a scenario, to save and change.",
		Example: "  moesim show skew-example > mine.toml\n  moesim show h200",
		Args:    atMostOne,
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			return showable(), cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return input.Problemf("", "show needs a name").Try("moesim list shows them")
			}
			text, err := show(args[0])
			if err == nil {
				_, err = io.WriteString(cmd.OutOrStdout(), text)
			}
			return err
		},
	}
}

func newKeys() *cobra.Command {
	return &cobra.Command{
		Use:     "keys [TABLE|KEY]",
		Short:   "Describe the keys of a scenario",
		Long:    "Print what each scenario key takes and means: all of them, those of one table, or one alone.",
		Example: "  moesim keys balance\n  moesim keys workload.input_tokens",
		Args:    atMostOne,
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			return keyNames(""), cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			keys := scenarios.Schema().Keys
			if len(args) == 1 {
				name := schema.NormalKey(args[0])
				key := scenarios.Schema().Lookup(name)
				if key == nil {
					return input.Problemf("", "there is no key or table %q", args[0]).
						Try("%s", spelling.Hint(cmp.Or(keyCalled(name), name), keyNames(""), "moesim keys prints them all"))
				}
				keys = []schema.Key{*key}
			}
			_, err := io.WriteString(cmd.OutOrStdout(), report.KeyHelp(keys))
			return err
		},
	}
}

func newSchema() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print a JSON Schema of the scenario, for editors",
		Long:    "Print a JSON Schema of the scenario. Editors that use Taplo find it through a first line of #:schema FILE.",
		Example: "  moesim schema > scenario.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return report.WriteJSON(cmd.OutOrStdout(), scenarios.Schema().JSONSchema())
		},
	}
}

func show(name string) (string, error) {
	if text, ok := scenarios.Builtin(name); ok {
		return string(text), nil
	}
	var spec scenarios.Spec
	var isModel, isGPU, isEngine bool
	var assumed string
	spec.Model.Model, assumed, isModel = model.Lookup(name)
	spec.Cluster, isGPU = topology.Preset(name)
	spec.Engine, isEngine = engine.Preset(name)
	if isModel {
		return presetTOML(spec) + modelComments(&spec.Model.Model, assumed), nil
	}
	if isGPU || isEngine {
		return presetTOML(spec), nil
	}
	others := slices.Concat(scenarios.Builtins(), topology.Presets(), engine.Presets())
	return "", input.Problemf("", "nothing is called %q", name).
		Try("%s", cmp.Or(scenarios.ModelHint(name), spelling.Hint(name, others, "moesim list shows the names")))
}

// modelComments has what a model's keys do not show: what its name was taken to mean, and its drafts.
func modelComments(m *model.Model, assumed string) (text string) {
	if assumed != "" {
		text = "\n# " + strings.Join(strings.Fields(assumed), " ") + ".\n"
	}
	for _, d := range m.Drafts {
		text += "\n# Draft: " + d.Title() + ". Source: " + d.Source + ".\n"
		if d.TokensPerStep != nil {
			text += fmt.Sprintf("# Tokens a step on %s, with 1, 2, 3... draft tokens: %v\n", d.MeasuredOn, d.TokensPerStep)
		}
	}
	return text
}

// presetTOML returns the tables of a spec that are filled in, as a scenario's text.
func presetTOML(spec scenarios.Spec) string {
	return scenarios.Schema().TOML(reflect.ValueOf(spec), func(name string, v reflect.Value) bool {
		return !v.IsZero() || spec.Engine.Name != "" && v.Kind() == reflect.Bool && strings.HasPrefix(name, "engine.")
	})
}
