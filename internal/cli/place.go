package cli

import (
	"github.com/spf13/cobra"

	"moesim/engine"
	"moesim/input"
	"moesim/internal/report"
	"moesim/sim"
)

func newPlace() *cobra.Command {
	const placeFile = "place.json"
	cmd := &cobra.Command{
		Use:   "place [scenario]",
		Short: "What does each GPU hold, and does it fit?",
		Example: `  moesim place toy-ep8
  moesim place mixtral-80gib --set model.weights=fp8
  moesim place --model ./config.json --gpu h200 --layout tp2xdp4+ep
  moesim place dwdp --launch`,
	}
	scenario, out := addScenarioFlags(cmd), addOutputFlags(cmd, false)
	tokens := cmd.Flags().Int("tokens", sim.DefaultTokens, "the batch that assignments and dispatch bytes are given for")
	recipe := cmd.Flags().Bool("launch", false, "print the commands that start and benchmark the deployment, in place of the summary")
	cmd.MarkFlagsMutuallyExclusive("launch", "json")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if err := checkTokens(*tokens); err != nil {
			return err
		}
		resolved, err := scenario.resolve(args)
		if err != nil {
			return err
		}
		if err := out.open([]string{placeFile}, nil); err != nil {
			return err
		}
		placement, err := sim.Place(resolved.Config, *tokens)
		if err != nil {
			return resolved.Scenario.Locate(err)
		}
		doc := &report.Place{Header: report.NewHeader(resolved, append(resolved.Notes, placement.Notes...)), Placement: placement, Resolved: resolved}
		if err := out.save(nil, jsonFile(placeFile, doc)); err != nil {
			return err
		}
		if *recipe {
			return out.print(report.Recipe{Place: doc}, doc.Warnings)
		}
		return out.print(doc, doc.Warnings)
	}
	return cmd
}

func checkTokens(tokens int) error {
	if tokens < 1 || tokens > engine.MaxBatchTokens {
		return input.Problemf("", "%d is outside 1 to %d", tokens, engine.MaxBatchTokens).At("--tokens", 0)
	}
	return nil
}
