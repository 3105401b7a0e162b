package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"moesim/input"
	"moesim/internal/chart"
	"moesim/internal/htmlreport"
	"moesim/internal/report"
	"moesim/internal/sensitivity"
	"moesim/scenarios"
	"moesim/sim"
)

// The files of a run.
const (
	resultFile    = "result.json"
	requestsFile  = "requests.csv"
	scenarioFile  = "scenario.toml"
	timelineFile  = "timeline.json"
	placementFile = "placement.json"
)

// maxTimelineSpans bounds a timeline, at about 100 bytes a span.
const maxTimelineSpans = 2_000_000

type runCommand struct {
	scenario *scenarioFlags
	out      *output
	skewCost bool
	upgrades bool
	timeline string
}

func newRun() *cobra.Command {
	c := &runCommand{}
	cmd := &cobra.Command{
		Use:   "run [scenario]",
		Short: "How does this deployment behave under this traffic?",
		Long: `Simulate a deployment, and report latency percentiles, which ranks idle and why, which
experts are overloaded, and what limits it. The scenario is a TOML file or a built-in name;
flags alone are enough.`,
		Example: `  moesim run skew-example --out out
  moesim run --model qwen3-30b-a3b --gpu h100 --layout tp2 --rate 12 --input 2048 --output 256
  moesim run --model deepseek-v3 --gpu h200 --layout dp16+ep --set skew.file=counts.json --skew-cost
  moesim run skew-example --timeline 100-102 --out out`,
		RunE: c.run,
	}
	c.scenario, c.out = addScenarioFlags(cmd), addOutputFlags(cmd, true)
	cmd.Flags().BoolVar(&c.skewCost, "skew-cost", false, "repeat the requests with balanced routing, and report the difference")
	cmd.Flags().BoolVar(&c.upgrades, "sensitivity", false, "repeat the requests with more HBM bandwidth, HBM space, FLOPs, scale-up and NIC bandwidth")
	cmd.Flags().StringVar(&c.timeline, "timeline", "", "write these `steps` for Perfetto, like 100-102,500")
	return cmd
}

func (c *runCommand) run(cmd *cobra.Command, args []string) error {
	resolved, err := c.scenario.resolve(args)
	if err != nil {
		return err
	}
	config := &resolved.Config
	if c.skewCost && config.Model.Experts == 0 {
		return input.Problemf("", "%s is dense and has no skew", config.Model.Name).At("--skew-cost", 0)
	}
	config.TimelineSteps, err = parseSteps(c.timeline, config)
	if err != nil {
		return err
	}
	if config.TimelineSteps == nil && cmd.Flags().Changed("timeline") {
		return input.Problemf("", "it has no value").Try("name steps, like 100-102,500").At("--timeline", 0)
	}
	c.out.keepIfSame(scenarioFile, resolved.TOML())
	names := []string{resultFile, requestsFile, scenarioFile, timelineFile, placementFile, htmlreport.FileName}
	if err := errors.Join(c.out.needsFolder("timeline"), c.out.open(names, chart.RunNames())); err != nil {
		return err
	}
	bar := newProgress(cmd, "Simulating")
	config.OnProgress = bar.set
	doc, err := c.simulate(cmd.Context(), resolved)
	bar.clear()
	if err != nil {
		return err
	}
	if c.out.dir != nil {
		if err := c.out.save(doc.Figures(), append(runFiles(doc), c.out.reportFile(htmlreport.Run(doc)))...); err != nil {
			return err
		}
	}
	return c.out.print(doc, doc.Header.Warnings)
}

// simulate makes the run, and the further runs that it is compared with.
func (c *runCommand) simulate(ctx context.Context, resolved *scenarios.Resolved) (*report.Run, error) {
	result, err := c.runAndRecord(ctx, resolved)
	if err != nil {
		return nil, err
	}
	doc := report.NewRun(resolved, result)
	doc.FixedFleets, err = sim.FixedFleets(ctx, resolved.Config, result)
	if err != nil {
		return nil, err
	}
	if c.skewCost {
		doc.SkewCost, err = sim.CostOfSkew(ctx, resolved.Config, result)
		if err != nil {
			return nil, err
		}
	}
	if c.upgrades {
		doc.Sensitivity, err = sensitivity.Of(ctx, resolved.Config, result)
		if err != nil {
			return nil, err
		}
	}
	if resolved.Config.Serve.Balance.CapacityFactor > 0 {
		doc.Capacity, err = sim.GainOfDropping(ctx, resolved.Config, result)
	}
	return doc, err
}

// runAndRecord streams each request to the CSV, if there is a folder.
func (c *runCommand) runAndRecord(ctx context.Context, resolved *scenarios.Resolved) (*sim.Result, error) {
	if c.out.dir == nil {
		return resolved.Run(ctx)
	}
	f, err := c.out.dir.Create(requestsFile)
	if err != nil {
		return nil, err
	}
	requests := report.NewRequests(f, resolved.Config.Workload.Classes)
	resolved.Config.OnRequest = requests.Add
	result, err := resolved.Run(ctx)
	if err != nil {
		return nil, err
	}
	if err := requests.Close(); err != nil {
		return nil, fmt.Errorf("writing %s: %w", requestsFile, err)
	}
	return result, nil
}

func runFiles(doc *report.Run) []file {
	config := &doc.Resolved.Config
	files := []file{jsonFile(resultFile, doc), textFile(scenarioFile, doc.Resolved.TOML())}
	if config.TimelineSteps != nil {
		files = append(files, file{timelineFile, func(w io.Writer) error { return report.WriteTimeline(w, doc.Timeline) }})
	}
	if _, placed := config.Serve.Balance.NeedsEP(); placed {
		files = append(files, file{placementFile, doc.Skew.Placement.WithDenseLayers(config.Model.MoELayers(), config.Model.Layers).WriteJSON})
	}
	return files
}

// parseSteps reads step numbers and ranges of them, like "100-102,500".
func parseSteps(text string, c *sim.Config) (steps []int64, err error) {
	const phases = 8 // about the spans that one rank records for a layer
	most := int64(max(maxTimelineSpans/(phases*c.Serve.Layout.Ranks()*max(c.Model.Layers, 1)), 1))
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		from, to, isRange := strings.Cut(strings.ReplaceAll(strings.ReplaceAll(part, " ", ""), "..", "-"), "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseInt(from, 10, 48)
		last, lastErr := strconv.ParseInt(to, 10, 48)
		switch {
		case firstErr != nil || lastErr != nil || first < 1 || last < first:
			return nil, input.Problemf("", "%q is not a step or a range of steps", part).Try("count from 1, like 100-102,500").At("--timeline", 0)
		case int64(len(steps))+last-first >= most:
			return nil, input.Problemf("", "a timeline of this deployment can hold %d steps", most).Try("choose fewer").At("--timeline", 0)
		}
		for step := first; step <= last; step++ {
			steps = append(steps, step)
		}
	}
	slices.Sort(steps)
	return slices.Compact(steps), nil
}
