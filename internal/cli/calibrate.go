package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"moesim/input"
	"moesim/internal/calibrate"
	"moesim/internal/calibration"
	"moesim/internal/kernelfit"
	"moesim/internal/outdir"
	"moesim/internal/report"
	"moesim/internal/validate"
	"moesim/plots"
)

const (
	calibrationFile = "calibration.toml"
	fitFile         = "fit.json"
	shippedTerms    = "internal/calibration/shipped.json"
)

type calibrateCommand struct {
	cmd           *cobra.Command
	measured      *measuredFlags
	out           *output
	crossValidate bool
	ship          string

	doc     report.Calibration
	figures []plots.Figure
}

func newCalibrate() *cobra.Command {
	c := &calibrateCommand{}
	c.cmd = &cobra.Command{
		Use:   "calibrate TABLE|RESULT|KERNELS...",
		Short: "Which coefficients fit my measurements?",
		Long: `Fit coefficients to benchmark runs (as validate takes them), to tables of kernel times, or
to both. The fit starts from the shipped coefficients and is drawn toward them. --out writes
calibration.toml, which a scenario names with its calibration key.`,
		Example: `  moesim calibrate examples/synthetic-runs.csv --out mine
  moesim calibrate c1.json c4.json c16.json c64.json c256.json --with mine.toml --out mine
  moesim run mine.toml --set calibration=mine/calibration.toml`,
		Args: cobra.MinimumNArgs(1),
		RunE: c.run,
	}
	c.measured, c.out = addMeasuredFlags(c.cmd), addOutputFlags(c.cmd, true)
	c.cmd.Flags().BoolVar(&c.crossValidate, "cross-validate", false, "fit from the priors, and report in full on groups, models and GPUs left out")
	c.cmd.Flags().StringVar(&c.ship, "ship", "", "cross-validate, and replace the built-in coefficients in this `checkout` of moesim")
	return c.cmd
}

func (c *calibrateCommand) run(_ *cobra.Command, args []string) error {
	kernelPaths := slices.DeleteFunc(slices.Clone(args), func(path string) bool { return !kernelfit.IsTable(path) })
	runPaths := slices.DeleteFunc(slices.Clone(args), func(path string) bool { return slices.Contains(kernelPaths, path) })
	m, err := c.measured.read(c.cmd, runPaths)
	if err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(c.ship, shippedTerms)); c.ship != "" && err != nil {
		return input.Problemf("", "%s is not a checkout of moesim", c.ship).Try("use --out for a calibration of your own").At("--ship", 0)
	}
	if c.ship != "" && filesOf(c.cmd).inputs.Has(filepath.Join(c.ship, shippedTerms)) {
		return input.Problemf("", "it would replace %s, which this command reads", shippedTerms).Try("read a copy").At("--ship", 0)
	}
	if err := c.out.open([]string{calibrationFile, fitFile}, validate.FigureNames()); err != nil {
		return err
	}
	c.doc.Warnings = m.notes
	own, err := c.fit(kernelPaths, &m)
	if err != nil {
		printNotes(c.cmd, m.notes) // an ignored column may be the cause
		return err
	}
	c.doc.Header, c.doc.TOML = report.NewHeader(nil, c.doc.Warnings), calibrationText(own)
	if c.out.dir != nil {
		c.doc.File = filepath.Join(c.out.dir.Path(), calibrationFile)
	}
	if err := c.out.save(c.figures, textFile(calibrationFile, c.doc.TOML), jsonFile(fitFile, &c.doc)); err != nil {
		return err
	}
	return c.out.print(&c.doc, c.doc.Warnings)
}

// fit fits kernels first, and then the terms that they leave.
func (c *calibrateCommand) fit(kernelPaths []string, m *measured) (*calibration.Calibration, error) {
	own, base := &calibration.Calibration{}, m.under
	var kernels *kernelfit.Result
	if len(kernelPaths) > 0 {
		bar := newProgress(c.cmd, "Fitting kernels")
		var err error
		kernels, err = kernelfit.Fit(c.cmd.Context(), kernelPaths, func(done, total int) { bar.set(float64(done) / float64(total)) })
		bar.clear()
		if err != nil {
			return nil, err
		}
		own.Kernels, own.Collectives, c.doc.Kernels = kernels.Kernels, kernels.Collectives, kernels.Formulas
		base = base.With(own)
	}
	var terms *calibration.Calibration
	if len(m.cases) > 0 {
		if c.crossValidate || c.ship != "" { // the shipped terms may have seen these runs
			base = &calibration.Calibration{Kernels: base.Kernels, Collectives: base.Collectives}
		}
		var err error
		terms, err = c.fitTerms(m, base)
		if err != nil {
			return nil, err
		}
	}
	if err := c.writeShipped(kernels, terms); err != nil {
		return nil, err
	}
	if terms != nil {
		terms.Kernels, terms.Collectives, own = own.Kernels, own.Collectives, terms
	}
	return own, nil
}

// writeShipped replaces a checkout's coefficients with those that were fitted, if asked to.
func (c *calibrateCommand) writeShipped(kernels *kernelfit.Result, terms *calibration.Calibration) error {
	if c.ship == "" {
		return nil
	}
	if kernels != nil {
		if err := kernels.WriteShipped(c.ship); err != nil {
			return err
		}
	}
	if terms == nil {
		return nil
	}
	text, err := terms.ShippedText()
	if err != nil {
		return err
	}
	return outdir.Replace(filepath.Join(c.ship, shippedTerms), text)
}

func (c *calibrateCommand) fitTerms(m *measured, base *calibration.Calibration) (*calibration.Calibration, error) {
	bar := newProgress(c.cmd, "Fitting runs")
	defer bar.clear()
	options := calibrate.Options{Base: base, CrossValidate: c.crossValidate || c.ship != "", Progress: bar.set}
	fit, err := calibrate.Run(c.cmd.Context(), m.cases, options)
	if err != nil {
		return nil, err
	}
	summarize := func(outcomes []validate.Outcome) *validate.Summary {
		return new(validate.Summarize(outcomes, m.baseline))
	}
	c.doc.Before, c.doc.Fitted = summarize(fit.Before), summarize(fit.Fitted)
	if fit.HeldOut == nil {
		c.doc.Warnings = append(c.doc.Warnings, "one run leaves none to test the fit on; measure about five, at different loads")
		return fit.Calibration, nil
	}
	c.doc.HeldOut, c.doc.LeftOut, c.figures = summarize(fit.HeldOut), fit.LeftOut, validate.Draw(fit.HeldOut)
	if fit.ModelsHeldOut != nil {
		c.doc.ModelsHeldOut, c.doc.GPUsHeldOut = summarize(fit.ModelsHeldOut), summarize(fit.GPUsHeldOut)
		c.doc.Coverage = fit.Coverage
	}
	return fit.Calibration, nil
}

func calibrationText(c *calibration.Calibration) string {
	var text strings.Builder
	text.WriteString("# Written by moesim calibrate. docs/calibrate.md describes the terms.\n")
	cobra.CheckErr(c.Write(&text)) // a builder takes anything
	return text.String()
}
