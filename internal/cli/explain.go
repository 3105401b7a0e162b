package cli

import (
	"github.com/spf13/cobra"

	"moesim/internal/chart"
	"moesim/internal/htmlreport"
	"moesim/internal/report"
	"moesim/study/explain"
)

func newExplain() *cobra.Command {
	const explainFile = "explain.json"
	cmd := &cobra.Command{
		Use:   "explain [scenario]",
		Short: "Why is my p99 bad, and what should I change?",
		Long: `Repeat a run's requests with each cause taken away: expert skew, unequal DP batches, a slow
GPU, links, KV cache space, prompts stalling decodes, and the host. Then try the changes that the engine
allows on the same GPUs, and give each one's gain, its cost and the flags that repeat it.`,
		Example: `  moesim explain skew-example --out out
  moesim explain --model deepseek-v3 --gpu h200 --layout dp16+ep --concurrency 512`,
	}
	scenario, out := addScenarioFlags(cmd), addOutputFlags(cmd, true)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		resolved, err := scenario.resolve(args)
		if err != nil {
			return err
		}
		if err := out.open([]string{explainFile, htmlreport.FileName}, []string{chart.GainsName}); err != nil {
			return err
		}
		bar := newProgress(cmd, "Explaining")
		explanation, err := explain.Run(cmd.Context(), resolved, bar.set)
		bar.clear()
		if err != nil {
			return err
		}
		doc := report.NewExplain(resolved, explanation)
		if out.dir != nil {
			if err := out.save(doc.Figures(), jsonFile(explainFile, doc), out.reportFile(htmlreport.Explain(doc))); err != nil {
				return err
			}
		}
		return out.print(doc, doc.Warnings)
	}
	return cmd
}
