package sim

import (
	"fmt"
	"slices"
	"strings"

	"moesim/internal/calibration"
)

// spokenFigures are those that a summary has room for.
var spokenFigures = []struct {
	figure calibration.Figure
	name   string
}{
	{calibration.Throughput, "throughput"},
	{calibration.MeanTPOT, "mean TPOT"},
	{calibration.P99TPOT, "p99 TPOT"},
	{calibration.MeanTTFT, "mean TTFT"},
	{calibration.P99TTFT, "p99 TTFT"},
}

func likenessInWords(j *calibration.Judgement) string {
	const advice = "; measure it before you buy."
	e := j.Nearest
	switch {
	case e == nil:
		return "Not validated: this calibration has no measured runs" + advice
	case j.Basis == calibration.Uncovered:
		return "Not validated: the nearest measured runs (" + kindInWords(&e.Kind) + ") lack " + listed(j.Lacks) + advice
	}
	models := "this model"
	if j.Basis == calibration.OtherModel {
		models = "other models"
	}
	return fmt.Sprintf("Median error: TPOT %.0f%%, TTFT %.0f%%, on %d measured runs like this, of %s (%s).",
		100*e.TPOTError, 100*e.TTFTError, e.Runs, models, kindInWords(&e.Kind))
}

// announcedInWords returns nothing, or a sentence after a space on the GPUs that are known only from their announcements.
func (c *Config) announcedInWords() string {
	var names []string
	for _, s := range c.Sides() {
		if s.GPU.Announced && !slices.Contains(names, s.GPU.Name) {
			names = append(names, s.GPU.Name)
		}
	}
	if names == nil {
		return ""
	}
	return " The figures of " + listed(names) + " are announced and were never measured, so the error may be far larger than on other GPUs."
}

func kindInWords(k *calibration.Kind) string {
	layout := "TP"
	if k.AttentionDP {
		layout = "DP"
	}
	if k.ExpertParallel {
		layout += "+EP"
	}
	var words []string
	for _, trait := range []struct {
		has  bool
		word string
	}{
		{true, k.Engine}, {k.GPU != "", k.GPU}, {k.GPU == "", k.Generation}, {!k.MoE, "dense"},
		{k.Attention != "", k.Attention}, {true, layout}, {k.Disaggregated, "disaggregated"}, {k.Speculative, "MTP"},
	} {
		if trait.has {
			words = append(words, trait.word)
		}
	}
	return strings.Join(words, ", ")
}

// rangesInWords, like biasesInWords, returns nothing or a sentence after a space.
func (t *Trust) rangesInWords() string {
	var parts []string
	for _, f := range spokenFigures {
		if r, ok := t.Ranges[f.figure]; ok {
			parts = append(parts, fmt.Sprintf("%s %s to %s", f.name, change(r.LowRatio), change(r.HighRatio)))
		}
	}
	if parts == nil {
		return ""
	}
	opening := map[calibration.Basis]string{
		calibration.SameModel:  "Real figures lay this near in %.0f%% of such runs",
		calibration.OtherModel: "With models left out of the fit, real figures lay this near in %.0f%% of runs",
		calibration.Uncovered:  "These wider ranges held %.0f%% of runs whose model and GPU the fit had not seen",
	}[t.Basis]
	return " " + fmt.Sprintf(opening, 100*calibration.Coverage) + ": " + strings.Join(parts, ", ") + "."
}

// change writes a real figure over its prediction.
func change(ratio float64) string {
	if ratio >= 2 {
		return fmt.Sprintf("%.1fx", ratio)
	}
	return fmt.Sprintf("%+.0f%%", 100*(ratio-1))
}

func (t *Trust) biasesInWords() string {
	names := map[Bias][]string{}
	for _, f := range spokenFigures {
		if r, ok := t.Ranges[f.figure]; ok {
			names[r.Bias] = append(names[r.Bias], f.name)
		}
	}
	var parts []string
	if low := names[TooLow]; low != nil {
		parts = append(parts, "too low in "+listed(low))
	}
	if high := names[TooHigh]; high != nil {
		parts = append(parts, "too high in "+listed(high))
	}
	if parts == nil {
		return ""
	}
	return " Predictions tend to be " + strings.Join(parts, ", and ") + "."
}

func listed(items []string) string {
	last := len(items) - 1
	if last < 1 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:last], ", ") + " and " + items[last]
}
