package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"moesim/input"
	"moesim/internal/calibration"
	"moesim/internal/report"
	"moesim/internal/spelling"
	"moesim/internal/validate"
	"moesim/scenarios"
	"moesim/sim"
)

// measuredFlags read the runs that validate and calibrate take.
type measuredFlags struct {
	with                  []string
	baseline, calibration string
}

func addMeasuredFlags(cmd *cobra.Command) *measuredFlags {
	f := &measuredFlags{}
	cmd.Flags().SortFlags = false
	cmd.Flags().StringArrayVar(&f.with, "with", nil, "the `scenario` that benchmarks' results were measured on; once, or once for each file")
	cmd.Flags().StringVar(&f.baseline, "baseline", "", "a `table` of another predictor's figures by id, to score beside ours")
	cmd.Flags().StringVar(&f.calibration, "calibration", "", "a calibration `file`, in place of the shipped coefficients")
	return f
}

// measured is runs, and what they are judged with.
type measured struct {
	cases    []validate.Case
	baseline map[string]validate.Figures
	under    *calibration.Calibration
	notes    []string // on what the files hold that was ignored
}

func (f *measuredFlags) read(cmd *cobra.Command, paths []string) (m measured, err error) {
	benches := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !validate.IsBenchResult(path) })
	switch {
	case len(benches) > 0 && len(f.with) != 1 && len(f.with) != len(benches):
		return m, input.Problemf("", "a benchmark's result does not say what served it").
			Try("add --with SCENARIO, once for all %d results or once for each", len(benches)).At(benches[0], 0)
	case len(benches) == 0 && f.with != nil:
		return m, input.Problemf("", "it is for benchmarks' results, and %s begins neither as JSON nor as a printed summary", paths[0]).
			Try("a table's rows describe their own servers").At("--with", 0)
	}
	var all []validate.Run
	for _, path := range paths {
		var runs []validate.Run
		if i := slices.Index(benches, path); i >= 0 {
			runs, err = readBench(cmd, path, f.with[min(i, len(f.with)-1)])
		} else {
			runs, err = validate.ReadTable(path)
		}
		if err != nil {
			return m, err
		}
		all = append(all, runs...)
	}
	reads(cmd, append([]string{f.baseline, f.calibration}, f.with...)...)
	for i := range all {
		reads(cmd, all[i].Scenario.Files()...)
	}
	m.cases, m.under, m.notes = validate.Prepare(all), calibration.Shipped(), validate.Notes(all)
	if f.calibration != "" {
		m.under, err = calibration.Read(f.calibration)
		if err != nil {
			return m, err
		}
	}
	if f.baseline != "" {
		var notes []string
		m.baseline, notes, err = validate.ReadBaseline(f.baseline)
		m.notes = append(m.notes, notes...)
	}
	return m, err
}

func readBench(cmd *cobra.Command, path, scenario string) ([]validate.Run, error) {
	server, err := scenarios.Load(scenario)
	if err != nil {
		return nil, err
	}
	return validate.ReadBench(cmd.Context(), path, server)
}

func newValidate() *cobra.Command {
	const jsonName, csvName = "validation.json", "validation.csv"
	cmd := &cobra.Command{
		Use:   "validate TABLE|RESULT...",
		Short: "How far are predictions from these measured runs?",
		Long: `Simulate each measured run under its benchmark's protocol, and report the errors. A table is
a CSV with a run on each row; docs/calibrate.md lists its columns. A result is what vllm bench serve,
sglang.bench_serving, AIPerf or GuideLLM saved, or the first two printed, and needs the scenario that served it.`,
		Example: `  moesim validate examples/synthetic-runs.csv --out out
  moesim validate examples/synthetic-runs.csv --scenario tp2-c16 > one.toml
  moesim validate c16.json c64.json --with mine.toml --out out`,
		Args: cobra.MinimumNArgs(1),
	}
	flags, out := addMeasuredFlags(cmd), addOutputFlags(cmd, true)
	id := cmd.Flags().String("scenario", "", "print the scenario of the run with this `id`, and simulate nothing")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		m, err := flags.read(cmd, args)
		if err != nil {
			return err
		}
		if *id != "" {
			printNotes(cmd, m.notes)
			return printScenario(cmd, &m, *id, flags.calibration)
		}
		if err := out.open([]string{jsonName, csvName}, validate.FigureNames()); err != nil {
			return err
		}
		jobs := make([]validate.Job, len(m.cases))
		for i := range jobs {
			jobs[i] = (validate.Job{Case: &m.cases[i], Under: m.under})
			if flags.calibration == "" {
				jobs[i].Under = cmp.Or(m.cases[i].Config.Calibration, m.under)
			}
		}
		bar := newProgress(cmd, "Validating")
		predictions, err := (&validate.Predictor{Progress: bar.set, Pools: new(sim.Pools)}).Predict(cmd.Context(), jobs)
		bar.clear()
		if err != nil {
			return err
		}
		outcomes := validate.Outcomes(m.cases, predictions)
		if err := validate.CheckUnits(outcomes); err != nil {
			m.notes = append(m.notes, err.Error())
		}
		doc := report.NewValidation(outcomes, m.baseline, m.notes)
		if err := out.save(validate.Draw(outcomes), jsonFile(jsonName, doc), file{csvName, doc.WriteCSV}); err != nil {
			return err
		}
		if err := out.print(doc, m.notes); err != nil || doc.Scores.Predicted > 0 {
			return err
		}
		return input.Problemf("", "no run could be simulated")
	}
	return cmd
}

func printScenario(cmd *cobra.Command, m *measured, id, calibrationFile string) error {
	var ids []string
	for i := range m.cases {
		if c := &m.cases[i]; c.ID == id {
			text, err := c.TOML(calibrationFile)
			if err == nil {
				_, err = io.WriteString(cmd.OutOrStdout(), text)
			}
			return err
		}
		ids = append(ids, m.cases[i].ID)
	}
	return input.Problemf("", "no run has the id %q", id).At("--scenario", 0).
		Try("%s", spelling.Hint(id, ids, fmt.Sprintf("the first is %q", ids[0])))
}
