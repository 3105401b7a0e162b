package calibration

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"moesim/engine"
	"moesim/input"
)

func readText(t *testing.T, text string) (*Calibration, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "c.toml")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return Read(path)
}

func TestAFileReplacesOnlyWhatItHas(t *testing.T) {
	c, err := Read("testdata/version-1.toml")
	if err != nil {
		t.Fatal(err)
	}
	want := Shipped().Terms("vllm", "hopper")
	want.StepGap, want.LinkLatency = 900, 1.25
	if got := c.Terms("vllm", "hopper"); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if c.Terms("sglang", "hopper") != Shipped().Terms("sglang", "hopper") || c.RankingError != 0.04 || c.Evidence[0].Runs != 5 {
		t.Errorf("merged wrongly: %+v", c)
	}
	const key = "gemm hopper vllm bf16"
	if c.Kernels.Sets[key] == Shipped().Kernels.Sets[key] || len(c.Kernels.Sets) != len(Shipped().Kernels.Sets) {
		t.Errorf("%d sets, with %q", len(c.Kernels.Sets), c.Kernels.Sets[key])
	}
}

func TestWrittenFilesReadBack(t *testing.T) {
	terms := Prior()
	terms.EagerLaunch = 123.5
	var text bytes.Buffer
	if err := (&Calibration{Profiles: []Profile{{"trtllm", "ampere", terms}}}).Write(&text); err != nil {
		t.Fatal(err)
	}
	c, err := readText(t, text.String())
	if err != nil || !reflect.DeepEqual(c.Terms("trtllm", "ampere"), terms) {
		t.Errorf("%v, from\n%s", err, &text)
	}
}

func TestEveryEngineHasFittedTermsOnAnUnmeasuredGeneration(t *testing.T) {
	for _, name := range engine.Presets() {
		if terms := Shipped().Terms(name, "ampere"); terms == Prior() || terms != terms.Bounded() {
			t.Errorf("%s: %+v", name, terms)
		}
	}
}

func TestBadFiles(t *testing.T) {
	const profile = "format_version = 1\n[[terms]]\n"
	for text, want := range map[string]string{
		"[model]\nname = 'x'":                                                            "no format_version",
		"format_version = 2":                                                             "newer",
		"format_version = ":                                                              "line 1",
		profile + "engine = 'vlm'":                                                       `did you mean "vllm"`,
		profile + "engine = 'vllm'\ngeneration = 'hoper'":                                `did you mean "hopper"`,
		profile + "engine = 'vllm'\nstep_gap = 3":                                        "unknown key",
		profile + "engine = 'vllm'\nstep_gap_us = -3":                                    "step_gap_us",
		profile + "engine = 'vllm'\nkernel_floor = nan":                                  "kernel_floor",
		"format_version = 1\n[kernels.sets]\ngemm = 'fast'":                              "misnamed",
		"format_version = 1\n[margins.tpot]\nlayouts = 0.1":                              "unknown figure",
		"format_version = 1\n[[validated]]\nranges.tpot_mean_ms = 'low=2 high=1 bias=1'": "not a range",
		"format_version = 1\nranking_error = nan":                                        "fraction",
		"format_version = 1\n[[validated]]\ntpot_error = inf":                            "fraction",
	} {
		if _, err := readText(t, text); !input.IsProblem(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
