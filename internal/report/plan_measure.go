package report

import (
	"fmt"
	"slices"
	"strings"

	"moesim/internal/chart"
	"moesim/plots"
	"moesim/study/plan"
)

// MeasureFile holds the lines of [MeasureScript] in a plan's folder.
const MeasureFile = "measure.txt"

// MeasureScript returns the shell lines that launch each candidate, load it, and read the result back.
func MeasureScript(benchmarks []plan.Benchmark) string {
	var parts []string
	for _, b := range benchmarks {
		parts = append(parts, fmt.Sprintf("%s\n# Once it is up, from another shell:\n%s\nmoesim validate %[3]s.json --with %[3]s.toml", b.Candidate.LaunchCommand, b.BenchCommand, b.Name))
	}
	return strings.Join(parts, "\n\n")
}

// addMeasuring adds each benchmark to a summary, with a command to a line.
func (p *Plan) addMeasuring(t *Text) {
	for i, b := range p.Benchmarks {
		t.Gap()
		if i == 0 {
			t.Line("To measure the pick (--out writes each scenario, and these lines in %s):", MeasureFile)
		} else {
			t.Line("And %s, %s:", kindNames[b.Candidate.Kind], candidateName(b.Candidate))
		}
		t.Verbatim(strings.ReplaceAll(MeasureScript([]plan.Benchmark{b}), " \\\n  ", " "))
	}
	if len(p.Benchmarks) > 0 {
		t.Gap()
		t.Line("Then fit the model to what you measured:")
		t.Verbatim(p.CalibrateCommand())
	}
}

// CalibrateCommand returns the line that fits the model to all of a plan's benchmarks.
func (p *Plan) CalibrateCommand() string {
	var results, scenarios string
	for _, b := range p.Benchmarks {
		results, scenarios = results+" "+b.Name+".json", scenarios+" --with "+b.Name+".toml"
	}
	return "moesim calibrate" + results + scenarios + " --out calibrated"
}

// Figures returns the frontier of cost against latency, if there is a pick.
func (p *Plan) Figures() []plots.Figure {
	if p.Best == nil || p.Best.Result == nil || p.Best.Result.TPOT.P99 == nil {
		return nil
	}
	label := "US dollars per million output tokens"
	if !p.Priced {
		label = "GPU hours per million output tokens"
	} else if p.PriceNote() != "" {
		label = "US dollars per million output tokens (cost model)"
	}
	dots := func(candidates ...*plan.Candidate) (dots []chart.Dot) {
		for _, c := range candidates {
			hourly := float64(c.BoughtGPUs)
			if p.Priced {
				hourly = *c.USDPerHour
			}
			cost := hourly * 1e6 / 3600 / c.OutputTokensPerS
			dots = append(dots, chart.Dot{X: *c.Result.TPOT.P99, Y: cost, Group: c.GPU, Label: candidateName(c)})
		}
		return dots
	}
	limit := p.Base.Config.SLO.TPOTP99
	slo := chart.Limit{Label: fmt.Sprintf("SLO: p99 TPOT %v", limit), X: 1000 * limit.Std().Seconds()}
	all := dots(slices.Concat(p.Candidates, p.Frontier)...)
	return chart.About(p.Title(), chart.Frontier("p99 TPOT (ms)", label, all, dots(p.Frontier...), &dots(p.Best)[0], slo))
}
