package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"moesim/input"
	"moesim/internal/htmlreport"
	"moesim/internal/report"
	"moesim/internal/schema"
	"moesim/internal/trials"
	"moesim/scenarios"
	"moesim/study/compare"
)

// The files of a comparison.
const (
	compareFile = "compare.json"
	pointsFile  = "compare.csv"
)

type compareCommand struct {
	scenario *scenarioFlags
	out      *output
	sweeps   []string
	seeds    int
	plotted  []string
}

func newCompare() *cobra.Command {
	c := &compareCommand{}
	cmd := &cobra.Command{
		Use:   "compare [scenario]",
		Short: "Which of these layouts wins, at which load, and why?",
		Long: `Give several layouts the same requests at each load, repeat over seeds, and say which wins on
throughput, TPOT and TTFT, why, and where that changes. A lead within chance or the model's own
error is a tie. Any scenario key can be swept; two that vary give a map of winners.`,
		Example: `  moesim compare tp-vs-ep --out out
  moesim compare --model qwen3-30b-a3b --layouts tp4,dp4+ep,4xtp1 --rate 10,30,60
  moesim compare tp-vs-ep --sweep cluster.gpu=h200,b200,mi325x --out out
  moesim compare tp-vs-ep --layouts tp8/dp8+ep,2xtp8 --concurrency 256`,
		RunE: c.run,
	}
	flags := cmd.Flags()
	flags.StringSlice("layouts", nil, "the layouts to compare; by default the TP and DP+EP ones of the scenario's GPU count")
	flags.StringSlice("concurrency", nil, "closed loops to compare them under, like 8,64,512")
	flags.StringSlice("rate", nil, "or rates, in requests a second")
	flags.StringArrayVar(&c.sweeps, "sweep", nil, "also vary a scenario `key=v1,v2`; may be given twice")
	flags.IntVar(&c.seeds, "seeds", compare.DefaultSeeds, "how many seeds to repeat each point with")
	flags.StringSliceVar(&c.plotted, "plot", nil, "the `metrics` that a sweep draws, like ttft_p99,itl_p99")
	complete(cmd, "plot", func() (names []string) {
		for _, m := range compare.KnownMetrics() {
			names = append(names, string(m))
		}
		return names
	})
	c.scenario, c.out = addScenarioFlags(cmd), addOutputFlags(cmd, true)
	return cmd
}

func (c *compareCommand) run(cmd *cobra.Command, args []string) error {
	request, err := c.request(cmd, args)
	if err != nil {
		return err
	}
	if err := c.out.needsFolder("plot"); err != nil {
		return err
	}
	if err := c.out.open([]string{compareFile, pointsFile, htmlreport.FileName}, report.CompareFigureNames()); err != nil {
		return err
	}
	bar := newProgress(cmd, "Comparing")
	request.OnProgress = bar.set
	comparison, err := compare.Run(cmd.Context(), request)
	bar.clear()
	if err != nil {
		return err
	}
	doc := report.NewCompare(comparison)
	if c.out.dir != nil {
		if err := c.out.save(doc.Figures(), jsonFile(compareFile, doc), file{pointsFile, doc.WriteCSV}, c.out.reportFile(htmlreport.Compare(doc))); err != nil {
			return err
		}
	}
	return c.out.print(doc, doc.Header.Warnings)
}

// request lays the flags' layouts and loads over the scenario's [compare] table.
func (c *compareCommand) request(cmd *cobra.Command, args []string) (r compare.Request, err error) {
	flags := cmd.Flags()
	if flags.Changed("seeds") {
		r.Seeds = c.seeds
	}
	switch {
	case c.seeds == 0:
		return r, input.Problemf("", "it must be at least 1").At("--seeds", 0)
	case flags.Changed("concurrency") && flags.Changed("rate"):
		return r, input.Problemf("", "compare takes closed loops or rates, not both").Try("remove it, or --concurrency").At("--rate", 0)
	case flags.Changed("layout") && flags.Changed("layouts"):
		return r, input.Problemf("", "--layouts already names the layouts").Try("add it to that list").At("--layout", 0)
	}
	s, err := c.scenario.scenario(args)
	if err != nil {
		return r, err
	}
	if flags.Changed("layout") {
		s = s.Without("compare.layouts")
	}
	if flags.Changed("trace") || slices.ContainsFunc(c.scenario.sets, setsLoad) {
		s = s.Without("compare.concurrency", "compare.rate")
	}
	for _, name := range []string{"layouts", "concurrency", "rate"} {
		if values, _ := flags.GetStringSlice(name); flags.Changed(name) {
			s = s.With("--"+name, scenarios.Setting{Key: "compare." + name, Value: strings.Join(values, ",")})
		}
	}
	for _, text := range c.sweeps {
		axis := parseSweep(text)
		reads(cmd, axis.Values...) // those that are paths
		if !axis.IsLoad() {
			r.Sweeps = append(r.Sweeps, axis)
			continue
		}
		s = s.With("--sweep", scenarios.Setting{Key: "compare." + axis.Label(), Value: strings.Join(axis.Values, ",")})
	}
	for _, name := range c.plotted {
		m := compare.Metric(strings.ToLower(strings.TrimSpace(name)))
		if slices.Contains(compare.KnownMetrics(), m+"_ms") { // as the SLO's keys are spelled
			m += "_ms"
		}
		if !slices.Contains(r.Metrics, m) {
			r.Metrics = append(r.Metrics, m)
		}
	}
	r.Scenario = s
	return r, nil
}

func setsLoad(assignment string) bool {
	return slices.Contains([]string{trials.ConcurrencyKey, trials.RateKey, "workload.trace", "workload.schedule"}, parseSweep(assignment).Key)
}

// parseSweep reads key=v1,v2, where a short flag's name stands for its key.
// Values that have commas of their own are parted by semicolons.
func parseSweep(text string) compare.Axis {
	key, list, _ := strings.Cut(text, "=")
	axis := compare.Axis{Key: schema.NormalKey(key)}
	for _, short := range shortFlags {
		if short.name == axis.Key && short.key != "" {
			axis.Key = short.key
		}
	}
	separator := ","
	if strings.Contains(list, ";") {
		separator = ";"
	}
	for value := range strings.SplitSeq(list, separator) {
		value = strings.TrimSpace(value)
		if value != "" {
			axis.Values = append(axis.Values, value)
		}
	}
	return axis
}
