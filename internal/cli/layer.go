package cli

import (
	"github.com/spf13/cobra"

	"moesim/internal/chart"
	"moesim/internal/report"
	"moesim/plots"
	"moesim/sim"
)

func newLayer() *cobra.Command {
	const layerFile = "layer.json"
	cmd := &cobra.Command{
		Use:   "layer [scenario]",
		Short: "What happens in one MoE layer under these loads, rank by rank?",
		Long: `Time the dispatch, experts and combine of one MoE layer. Given loads are used exactly;
otherwise a batch is routed through the model's most uneven layer. With no scenario and no
--model, the scenario is skew-example.`,
		Example: `  moesim layer --loads 160,64,64,64,48,40,40,32
  moesim layer --tokens 16384 --layout tp8
  moesim layer --model deepseek-v3 --gpu h200 --layout dp32+ep --set layout.all2all=deepep-ll --tokens 4096`,
	}
	scenario, out := addScenarioFlags(cmd), addOutputFlags(cmd, true)
	tokens := cmd.Flags().Int("tokens", 0, "the batch; given loads are scaled to it (default: their own, or 256)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkTokens(*tokens); err != nil && cmd.Flags().Changed("tokens") {
			return err
		}
		s, err := scenario.scenario(args)
		if len(args) == 0 && (err != nil || !s.Has("model.name") && !s.Has("model.config")) {
			s, err = scenario.scenario([]string{"skew-example"})
		}
		if err != nil {
			return err
		}
		resolved, err := s.Resolve()
		if err != nil {
			return err
		}
		if err := out.open([]string{layerFile}, chart.LayerNames()); err != nil {
			return err
		}
		layer, err := sim.Layer(resolved.Config, *tokens)
		if err != nil {
			return s.Locate(err)
		}
		doc := &report.Layer{Header: report.NewHeader(resolved, append(resolved.Notes, layer.Notes...)), LayerResult: layer, Resolved: resolved}
		if err := out.save(chart.About(report.Deployment(&resolved.Config), plots.Layer(layer)...), jsonFile(layerFile, doc)); err != nil {
			return err
		}
		return out.print(doc, doc.Warnings)
	}
	return cmd
}
