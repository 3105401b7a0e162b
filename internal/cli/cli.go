// Package cli is the moesim command: its flags, its output and its exit status.
//
// Each command has a file. It turns flags into a scenario, calls the library,
// and hands the document to [output].
package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"moesim/input"
	"moesim/internal/buildinfo"
	"moesim/internal/report"
	"moesim/internal/spelling"
	"moesim/scenarios"
)

// The exit statuses.
const (
	answered    = 0
	failed      = 1
	badInput    = 2
	interrupted = 130
)

// Main runs the command with its arguments, and returns its exit status.
func Main(args []string, stdout, stderr io.Writer) int {
	signals := make(chan os.Signal, 2)
	notifyInterrupts(signals)
	defer signal.Stop(signals)

	root, started := newRoot(), false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := cmd.ValidateFlagGroups() // which cobra does only after this
		started = err == nil
		return err
	}
	root.SetOut(stdout)
	root.SetErr(stderr)
	signalled, err := execute(root, args, signals)
	switch {
	case err == nil:
		return answered
	case signalled:
		fmt.Fprintln(stderr, "moesim: interrupted")
		return interrupted
	case input.IsProblem(err):
		for _, problem := range input.Problems(err) {
			fmt.Fprintln(stderr, "moesim:", report.Printable(problem.Error()))
		}
		return badInput
	}
	fmt.Fprintln(stderr, "moesim:", report.Printable(strings.ReplaceAll(strings.TrimSpace(err.Error()), "\t", "  ")))
	if !started { // cobra refused the command line
		return badInput
	}
	return failed
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "moesim",
		Short: "Simulate clusters that serve Mixture-of-Experts models",
		Long: `moesim predicts tail latency, idle ranks and overloaded experts for a MoE model on a
cluster, before you buy or book the GPUs.`,
		Example: `  moesim run skew-example --out out
  moesim run --model deepseek-v3 --gpu h200 --layout dp8+ep --concurrency 512
  moesim compare tp-vs-ep`,
		Version:       buildinfo.Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	cobra.EnableCommandSorting = false
	root.SetFlagErrorFunc(suggestFlag)
	root.AddCommand(
		newRun(),
		newExplain(),
		newPlace(),
		newLayer(),
		newCompare(),
		newPlan(),
		newValidate(),
		newCalibrate(),
		newServe(),
		newList(),
		newShow(),
		newInit(),
		newKeys(),
		newSchema(),
	)
	return root
}

// suggestFlag adds the nearest flag to an unknown one, as cobra does for commands.
func suggestFlag(cmd *cobra.Command, err error) error {
	message, _, _ := strings.Cut(err.Error(), ": strconv.")
	problem := input.Problemf("", "%s", message).Try("see %s --help", cmd.CommandPath())
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return problem
	}
	name, _, _ := strings.Cut(cmp.Or(unknown.GetSpecifiedShortnames(), unknown.GetSpecifiedName()), "=")
	var flags []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { flags = append(flags, f.Name) })
	if cmd.Flags().Changed("command") {
		return problem.Try("put the whole of --command in quotes")
	}
	if key := keyCalled(name); key != "" && slices.Contains(flags, "set") && !slices.Contains(flags, name) {
		return problem.Try("did you mean --set %s=VALUE?", key)
	}
	if nearest, ok := spelling.Nearest(name, flags); ok && len(name) > 1 {
		return problem.Try("did you mean --%s?", nearest)
	}
	return problem
}

// keyCalled returns the first scenario key that a flag's name spells, with or without its table.
func keyCalled(flag string) string {
	flag = strings.ReplaceAll(flag, "-", "_")
	for _, k := range scenarios.Schema().All() {
		if (k.Keys == nil || k.Textual()) && strings.Count(k.Name, ".") < 2 && (k.Name == flag || k.Short() == flag) {
			return k.Name
		}
	}
	return ""
}
