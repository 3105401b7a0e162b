package validate

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"
)

// worstRuns is how many of the largest misses a summary lists.
const worstRuns = 5

// An Outcome is a case beside its prediction.
type Outcome struct {
	*Case
	Predicted Prediction
}

// Outcomes pairs cases with their predictions.
func Outcomes(cases []Case, predictions []Prediction) []Outcome {
	all := make([]Outcome, len(cases))
	for i := range cases {
		all[i] = Outcome{&cases[i], predictions[i]}
	}
	return all
}

// Ratio returns predicted over measured, if there are both.
func (o Outcome) Ratio(figure string) (float64, bool) {
	predicted, measured := o.Predicted.Figures[figure], o.Measured[figure]
	return predicted / measured, predicted > 0 && measured > 0
}

// Errors describes predicted over measured, less one, in percent.
type Errors struct {
	Runs   int     `json:"runs"`
	MAPE   float64 `json:"mape_pct"`   // the mean absolute error
	Median float64 `json:"median_pct"` // the median absolute error
	Bias   float64 `json:"bias_pct"`   // the median signed error; negative predicts too low
}

// A Line is the errors of some runs, for each [Headline] figure that they have.
type Line struct {
	Name   string            `json:"name"`
	Runs   int               `json:"runs"`
	Errors map[string]Errors `json:"errors"`
}

// Score returns the errors of some outcomes.
func Score(name string, outcomes []Outcome) Line {
	return Line{Name: name, Runs: len(outcomes), Errors: errorsIn(Headline(), outcomes)}
}

// errorsIn returns the errors in each of some figures that any outcome has.
func errorsIn(figures []string, outcomes []Outcome) map[string]Errors {
	all := map[string]Errors{}
	for _, figure := range figures {
		var signed, absolute []float64
		for _, o := range outcomes {
			if ratio, ok := o.Ratio(figure); ok {
				signed, absolute = append(signed, 100*(ratio-1)), append(absolute, 100*math.Abs(ratio-1))
			}
		}
		if signed != nil {
			all[figure] = Errors{len(signed), stat.Mean(absolute, nil), median(absolute), median(signed)}
		}
	}
	return all
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// A Breakdown is the errors for each value of one property of the runs.
type Breakdown struct {
	By    string `json:"by"`
	Lines []Line `json:"lines"`
}

// A Miss is one run's largest error.
type Miss struct {
	ID        string  `json:"id"`
	Setup     string  `json:"setup"`
	Figure    string  `json:"figure"`
	Predicted float64 `json:"predicted"`
	Measured  float64 `json:"measured"`
}

// A Summary says how far predictions are from measurements.
type Summary struct {
	Runs      int `json:"runs"`
	Predicted int `json:"predicted"`
	Failed    int `json:"failed"`

	// Figures has the errors of all runs in every figure that was measured, by the name of its column.
	Figures map[string]Errors `json:"figures"`

	Overall    []Line      `json:"overall"`
	Baseline   []Line      `json:"baseline,omitempty"` // ours and another predictor's, on its runs
	Breakdowns []Breakdown `json:"breakdowns"`
	Ordering   Ordering    `json:"ordering"`
	// TPAgainstDP has a contest for throughput and one for TPOT, where some pairs of runs have that figure.
	TPAgainstDP map[string]Contest `json:"tp_against_dp"`
	Worst       []Miss             `json:"worst"`
}

func filter(outcomes []Outcome, keep func(Outcome) bool) []Outcome {
	return slices.DeleteFunc(slices.Clone(outcomes), func(o Outcome) bool { return !keep(o) })
}

// Counted returns the outcomes that have a prediction and a known protocol.
func Counted(outcomes []Outcome) []Outcome {
	return filter(outcomes, func(o Outcome) bool { return o.Predicted.Err == nil && !o.Guessed })
}

// Summarize scores outcomes. baseline, which may be nil, has another predictor's figures by id.
func Summarize(outcomes []Outcome, baseline map[string]Figures) Summary {
	predicted := filter(outcomes, func(o Outcome) bool { return o.Predicted.Err == nil })
	counted := Counted(outcomes)
	s := Summary{
		Runs: len(outcomes), Predicted: len(predicted), Failed: len(outcomes) - len(predicted), Figures: errorsIn(columns(), counted),
		Overall: []Line{}, Breakdowns: []Breakdown{}, Ordering: Order(counted), TPAgainstDP: Contests(counted), Worst: worst(counted),
	}
	add := func(name string, some []Outcome) {
		if len(some) > 0 && (len(some) < len(counted) || len(s.Overall) == 0 || some[0].Guessed) {
			s.Overall = append(s.Overall, Score(name, some))
		}
	}
	add("All", counted)
	add("All MoE", filter(counted, func(o Outcome) bool { return o.Config.Model.Experts > 0 }))
	kinds := groupBy(counted, kindOf)
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		add(name, kinds[name])
	}
	tails := groupBy(filter(counted, func(o Outcome) bool { return o.Config.Model.Experts > 0 && o.Measured[TPOTP99] > 0 }), vendor)
	for _, name := range slices.Sorted(maps.Keys(tails)) {
		add("MoE with tails, "+name, tails[name])
	}
	add("Protocol unknown (apart)", filter(predicted, func(o Outcome) bool { return o.Guessed }))
	s.Baseline = against(baseline, counted)
	for _, property := range properties {
		b, groups := Breakdown{By: property.name}, groupBy(counted, property.of)
		for _, name := range slices.Sorted(maps.Keys(groups)) {
			b.Lines = append(b.Lines, Score(strings.TrimSpace(name), groups[name]))
		}
		s.Breakdowns = append(s.Breakdowns, b)
	}
	return s
}

func groupBy(outcomes []Outcome, key func(Outcome) string) map[string][]Outcome {
	groups := map[string][]Outcome{}
	for _, o := range outcomes {
		groups[key(o)] = append(groups[key(o)], o)
	}
	return groups
}

func kindOf(o Outcome) string {
	switch kind := o.Config.Kind(); {
	case !kind.MoE:
		return "Dense"
	case kind.Speculative:
		return "MoE with MTP"
	case kind.Disaggregated:
		return "MoE, disaggregated"
	default:
		return "MoE, aggregated"
	}
}

func vendor(o Outcome) string {
	if o.Config.Serve.GPU.AMD() {
		return "AMD"
	}
	return "NVIDIA"
}

var properties = []struct {
	name string
	of   func(Outcome) string
}{
	{"table", func(o Outcome) string { return cmp.Or(o.table, "benchmark results") }},
	{"model", func(o Outcome) string { return o.Family }},
	{"GPU", func(o Outcome) string { return o.Config.Serve.GPU.Name }},
	{"engine", func(o Outcome) string { return o.Config.Serve.Engine.Name }},
	{"layout", func(o Outcome) string {
		l, name := o.Config.Serve.Layout, "TP"
		if l.DP > 1 {
			name = "DP"
		}
		if l.EP > 1 {
			name += "+EP"
		}
		if o.Config.Prefill != nil {
			name += ", disaggregated"
		}
		return name
	}},
	{"concurrency", func(o Outcome) string {
		if !o.Config.Workload.Closed() {
			return "open loop"
		}
		most := 8
		for most < o.Config.Workload.Concurrency {
			most *= 4
		}
		return fmt.Sprintf("%12s", fmt.Sprint("up to ", most)) // padded, so that names sort as numbers
	}},
}

// against scores both predictors on the runs that the baseline covers.
func against(baseline map[string]Figures, outcomes []Outcome) (lines []Line) {
	kinds := groupBy(filter(outcomes, func(o Outcome) bool { return baseline[o.ID] != nil }), kindOf)
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		theirs := slices.Clone(kinds[name])
		for i := range theirs {
			theirs[i].Predicted = Prediction{Figures: baseline[theirs[i].ID]}
		}
		lines = append(lines, Score(name+": moesim", kinds[name]), Score(name+": baseline", theirs))
	}
	return lines
}

func worst(outcomes []Outcome) []Miss {
	all := []Miss{}
	for _, figure := range []string{TPOT, TTFT} {
		var misses []Miss
		for _, o := range outcomes {
			if _, ok := o.Ratio(figure); ok {
				c := &o.Config
				setup := fmt.Sprintf("%s %s %s %s", c.Model.Name, c.Serve.GPU.Name, c.Serve.Engine.Name, c.LayoutName())
				if c.Workload.Closed() {
					setup += fmt.Sprint(" at ", c.Workload.Concurrency)
				}
				misses = append(misses, Miss{o.ID, setup, figure, o.Predicted.Figures[figure], o.Measured[figure]})
			}
		}
		size := func(m Miss) float64 { return math.Abs(math.Log(m.Predicted / m.Measured)) }
		slices.SortStableFunc(misses, func(a, b Miss) int { return cmp.Compare(size(b), size(a)) })
		all = append(all, misses[:min(len(misses), worstRuns)]...)
	}
	return all
}
