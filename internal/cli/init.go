package cli

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"moesim/input"
	"moesim/internal/report"
	"moesim/scenarios"
	"moesim/sim"
)

//go:embed starter.toml
var starter string

// starterHead opens a scenario that flags describe.
const starterHead = "# A moesim scenario. Every key has a default; moesim keys describes them all.\n\n"

func newInit() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init [file]",
		Short: "Write a commented starter scenario",
		Long: `Write a starter scenario to a new file, or to standard output. With flags, write the
scenario that they describe.`,
		Example: "  moesim init mine.toml\n  moesim init --model deepseek-v3 --gpu h200 --layout dp8+ep > mine.toml\n" +
			`  moesim init mine.toml --gpu h200 --command "vllm serve deepseek-ai/DeepSeek-V3 -dp 8 --enable-expert-parallel"`,
	}
	scenario := addScenarioFlags(cmd)
	cmd.ValidArgsFunction = nil
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		text := starter
		if cmd.Flags().NFlag() > 0 {
			resolved, err := scenario.resolve(nil)
			if err != nil {
				return err
			}
			if _, err := sim.Place(resolved.Config, sim.DefaultTokens); err != nil {
				return resolved.Scenario.Locate(err)
			}
			printNotes(cmd, resolved.Notes)
			text = starterHead + resolved.TOML()
		}
		if len(args) == 0 {
			_, err := io.WriteString(cmd.OutOrStdout(), text)
			return err
		}
		if _, builtin := scenarios.Builtin(args[0]); builtin {
			return input.Problemf("", "a file called %s would hide the built-in scenario", args[0]).Try("to start from it, use moesim show %s > mine.toml", args[0])
		}
		if err := createFile(args[0], text); err != nil {
			return err
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "Wrote %[1]s; try moesim run %[1]s\n", report.Printable(args[0]))
		return nil
	}
	return cmd
}

// createFile writes a file that must not exist yet, whole or not at all.
func createFile(path, text string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return input.Problemf("", "it already exists").Try("choose another name, or move it").At(path, 0)
	} else if err != nil {
		return input.Problemf("", "%v", err)
	}
	_, err = f.WriteString(text)
	err = errors.Join(err, f.Close())
	if err != nil {
		os.Remove(path)
	}
	return err
}
