package cli

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"moesim/input"
	"moesim/internal/chart"
	"moesim/internal/htmlreport"
	"moesim/internal/report"
	"moesim/scenarios"
	"moesim/study/plan"
	"moesim/topology"
)

const planFile = "plan.json"

type planCommand struct {
	scenario      *scenarioFlags
	out           *output
	request       plan.Request
	gpus, options []string
}

func newPlan() *cobra.Command {
	c := &planCommand{}
	cmd := &cobra.Command{
		Use:   "plan [scenario]",
		Short: "What is the cheapest deployment that meets my SLO?",
		Long: `Search GPU types and counts, layouts, all-to-all backends, EPLB, speculation, batch limits, routers,
the host tier, replicas, and aggregated against disaggregated serving. With a rate, a trace or live
sessions, find the cheapest deployment that carries the load within the SLO; without, the one with
the cheapest tokens at its highest load. What the scenario sets, beside the layout, is kept. Ctrl-C
prints the best so far.`,
		Example: `  moesim plan --model deepseek-v3 --gpus h200 --max-gpus 32
  moesim plan --model qwen3-235b-a22b-fp8 --gpus h100,h200,b200 --rate 40 --ttft 1s --tpot 30ms --out out
  moesim plan --model mixtral-8x7b --gpus h100=2.10,h20=0.90 --trace requests.csv
  moesim plan --model deepseek-v3 --gpus h200 --max-gpus 64 --sessions agentic-coding --concurrency 256`,
		RunE: c.run,
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&c.gpus, "gpus", nil, "the types of GPU, with your dollars an hour if you like: h100,h200=2.80")
	flags.IntVar(&c.request.MaxGPUs, "max-gpus", 32, "the most GPUs to use")
	flags.IntVar(&c.request.MaxPP, "max-pp", 4, "the most pipeline stages to use")
	flags.String("ttft", "", "the limit on p99 TTFT, like 2s; [slo] has more")
	flags.String("tpot", "", "the limit on p99 TPOT, like 50ms")
	flags.BoolVar(&c.request.Aggregated, "aggregated", false, "leave out disaggregated deployments")
	flags.StringSliceVar(&c.options, "search", nil, "also search these `options`: engines, designs, fp8-kv, fp4 or all")
	c.request.Margin = flags.Float64("margin", plan.DefaultMargin, "how much slower than predicted the pick may run and still meet the SLO")
	flags.IntVar(&c.request.Spares, "spares", 0, "spare `replicas` to buy for each side")
	flags.Float64Var(&c.request.MaxKW, "max-kw", 0, "the most board power of all the GPUs, in `kilowatts`")
	complete(cmd, "gpus", topology.Presets)
	c.scenario, c.out = addScenarioFlags(cmd), addOutputFlags(cmd, true)
	cmd.Annotations = map[string]string{answersInterrupt: "yes"}
	flags.Lookup("requests").Usage = "the fewest requests in a run that confirms a finalist"
	flags.Lookup("concurrency").Usage = "live `sessions` to carry, with --sessions or a trace of them"
	flags.Lookup("layout").Hidden = true
	return cmd
}

func (c *planCommand) run(cmd *cobra.Command, args []string) (err error) {
	c.request.Scenarios, err = c.scenarios(cmd, args)
	if err != nil {
		return err
	}
	for _, name := range c.options {
		if name == "all" {
			c.request.Options = append(c.request.Options, plan.Options()...)
		} else {
			c.request.Options = append(c.request.Options, plan.Option(name))
		}
	}
	names := []string{planFile, report.MeasureFile, htmlreport.FileName}
	for _, name := range plan.BenchmarkNames() {
		names = append(names, name+".toml")
	}
	if err := c.out.open(names, []string{chart.FrontierName}); err != nil {
		return err
	}
	bar := newProgress(cmd, "Searching")
	c.request.OnProgress = bar.set
	found, err := plan.Search(cmd.Context(), c.request)
	bar.clear()
	if found == nil {
		return err
	}
	doc := report.NewPlan(found)
	files := []file{jsonFile(planFile, doc), c.out.reportFile(htmlreport.Plan(doc))}
	for _, b := range found.Benchmarks {
		files = append(files, textFile(b.Name+".toml", b.Candidate.ScenarioTOML))
	}
	if found.Best != nil {
		files = append(files, textFile(report.MeasureFile, report.MeasureScript(found.Benchmarks)+"\n\n"+doc.CalibrateCommand()+"\n"))
	}
	if found.Partial { // what was found is still saved
		cmd.SetContext(context.WithoutCancel(cmd.Context()))
	}
	return errors.Join(c.out.save(doc.Figures(), files...), c.out.print(doc, doc.Header.Warnings), err)
}

// scenarios returns the scenario with the flags' SLO, on each type of GPU.
func (c *planCommand) scenarios(cmd *cobra.Command, args []string) (all []scenarios.Scenario, err error) {
	flags := cmd.Flags()
	switch {
	case flags.Changed("layout"):
		return nil, input.Problemf("", "plan chooses the layout").Try("use compare or run for a given one").At("--layout", 0)
	case flags.Changed("gpus") && len(c.gpus) == 0:
		return nil, input.Problemf("", "it has no value").Try("name GPUs, like h100,h200").At("--gpus", 0)
	case flags.Changed("gpu") && flags.Changed("gpus"):
		return nil, input.Problemf("", "--gpus already names the GPUs").Try("add it to that list").At("--gpu", 0)
	}
	s, err := c.scenario.scenario(args)
	if err != nil {
		return nil, err
	}
	if flags.Changed("concurrency") && !s.Has("workload.trace") && !s.Has("workload.sessions") {
		return nil, input.Problemf("", "plan sizes for arrivals, not for a closed loop").
			Try("give --rate, or no load to find the highest; with --sessions it counts live sessions").At("--concurrency", 0)
	}
	for _, name := range []string{"ttft", "tpot"} {
		if flag := flags.Lookup(name); flag.Changed {
			s = s.With("--"+name, scenarios.Setting{Key: "slo." + name + "_p99", Value: flag.Value.String()})
		}
	}
	if len(c.gpus) == 0 {
		s, err = c.withSets(s)
		return []scenarios.Scenario{s}, err
	}
	for _, gpu := range c.gpus {
		name, price, priced := strings.Cut(gpu, "=")
		on, err := c.withSets(s.With("--gpus", scenarios.Setting{Key: "cluster.gpu", Value: cmp.Or(name, "?")}))
		if err != nil {
			return nil, err
		}
		if priced {
			on = on.With("--gpus", scenarios.Setting{Key: "cluster.price_per_hour", Value: strings.TrimPrefix(price, "$")})
		}
		all = append(all, on)
	}
	return all, nil
}

// withSets lets --set override the plan's own flags, as it does the short ones.
func (c *planCommand) withSets(s scenarios.Scenario) (_ scenarios.Scenario, err error) {
	for _, assignment := range c.scenario.sets {
		if key := parseSweep(assignment).Key; key != "cluster.gpu" && (strings.HasPrefix(key, "cluster.") || strings.HasPrefix(key, "slo.")) {
			s, err = s.Set(assignment)
			if err != nil {
				break
			}
		}
	}
	return s, err
}
