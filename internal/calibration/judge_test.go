package calibration

import (
	"bytes"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func measuredCase() Case {
	return Case{
		Kind: Kind{
			Engine: "vllm", Generation: "hopper", GPU: "h100", Attention: "GQA", Arrivals: "closed-loop", MoE: true,
		},
		Architecture: "measured", PromptTokens: 1000, ContextTokens: 2000, Load: 64, ReplicaGPUs: 8,
	}
}

func withEvidence() *Calibration {
	e := Evidence{Kind: measuredCase().Kind, Ranges: Ranges{MeanTPOT: {0.8, 1.25, 1.1}}}
	e.Include(new(measuredCase()))
	return &Calibration{
		Evidence: []Evidence{e},
		Extrapolations: []Extrapolation{
			{Ranges: Ranges{MeanTPOT: {0.7, 1.2, 1}}},
			{Attention: "linear", Ranges: Ranges{MeanTPOT: {1.1, 1.9, 1.3}}},
			{NewGPU: true, Ranges: Ranges{MeanTPOT: {0.6, 1.5, 1}}},
		},
		Margins: map[Figure]Margin{MeanTPOT: {0.1, 0.2, 0.3}},
	}
}

func TestRangesWidenAsEvidenceGetsFurther(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Case)
		basis  Basis
		want   Range
	}{
		"the same":         {func(*Case) {}, SameModel, Range{0.8, 1.25, 1.1}},
		"a little longer":  {func(c *Case) { c.PromptTokens = 1400 }, SameModel, Range{0.8, 1.25, 1.1}},
		"another preset":   {func(c *Case) { c.Architecture = "other" }, OtherModel, Range{0.7, 1.25, 1.1}},
		"more load":        {func(c *Case) { c.Load = 100 }, Uncovered, Range{0.6, 1.5, 1.1}},
		"another GPU":      {func(c *Case) { c.GPU = "h20" }, Uncovered, Range{0.6, 1.5, 1}},
		"linear attention": {func(c *Case) { c.Attention = "linear" }, Uncovered, Range{0.6, 1.9, 1.3}},
	} {
		of := measuredCase()
		c.change(&of)
		if j := withEvidence().Judge(&of); j.Basis != c.basis || j.Ranges[MeanTPOT] != c.want {
			t.Errorf("%s: %s %v, want %s %v", name, j.Basis, j.Ranges[MeanTPOT], c.basis, c.want)
		}
	}
}

func TestUnmeasuredThroughputMirrorsTPOT(t *testing.T) {
	r := withEvidence().Judge(new(measuredCase())).Ranges[Throughput]
	if math.Abs(r.Low-1/1.25)+math.Abs(r.High-1/0.7)+math.Abs(r.Bias-1/1.1) > 1e-9 {
		t.Errorf("got %v", r)
	}
}

func TestOwnRunsCoverTheirOwnModelAndFeatures(t *testing.T) {
	of := measuredCase()
	of.Architecture, of.Invented, of.Features, of.PrefixHitRate = "mine", true, []string{"faults"}, 0.5
	c := withEvidence()
	if lacks := c.Judge(&of).Lacks; len(lacks) != 3 {
		t.Errorf("before it is measured, the runs lack %q", lacks)
	}
	c.Evidence[0].Include(&of)
	if j := c.Judge(&of); j.Basis != SameModel {
		t.Errorf("once it is measured, the runs lack %q", j.Lacks)
	}
}

func TestEvidenceReadsBack(t *testing.T) {
	var text bytes.Buffer
	own := withEvidence()
	if err := own.Write(&text); err != nil {
		t.Fatal(err)
	}
	c, err := readText(t, text.String())
	if err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(c.Evidence[0], own.Evidence[0]) || !reflect.DeepEqual(c.Extrapolations[:3], own.Extrapolations) ||
		c.Margins[MeanTPOT] != own.Margins[MeanTPOT] || c.Margins[MeanTTFT] != Shipped().Margins[MeanTTFT] {
		t.Errorf("it read back differently from\n%s", &text)
	}
}

func TestAnOldFileVouchesForNothingThatItDidNotRecord(t *testing.T) {
	c, err := Read("testdata/version-1.toml")
	if err != nil {
		t.Fatal(err)
	}
	j := c.Judge(new(measuredCase()))
	if j.Nearest.Runs != 5 || len(j.Lacks) != 1 || !strings.Contains(j.Lacks[0], "calibrate again") ||
		len(j.Ranges) != len(Figures()) {
		t.Errorf("judged as %+v", j)
	}
	if got := c.Margins[MeanTPOT].Layouts; math.Abs(got-0.076) > 1e-9 {
		t.Errorf("a median of 4%% gives a margin of %g", got)
	}
}

func TestEvidenceDoesNotVouchForOtherTerms(t *testing.T) {
	for engine, want := range map[string][]string{"vllm": {"this calibration's terms"}, "sglang": nil} {
		own := &Calibration{Profiles: []Profile{{engine, "hopper", Prior()}}}
		if got := withEvidence().With(own).Judge(new(measuredCase())).Lacks; !slices.Equal(got, want) {
			t.Errorf("with terms for %s, the runs lack %q", engine, got)
		}
	}
}
