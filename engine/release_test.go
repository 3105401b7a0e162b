package engine

import (
	"slices"
	"strings"
	"testing"
)

func TestVersions(t *testing.T) {
	for _, c := range []struct {
		given, used string
		noted       bool
	}{
		{"", "0.31", false}, {"0.31.0", "0.31", false}, {"v0.11.2", "0.11", false}, {"0.14.0rc1+cu128", "0.14", false},
		{"0.13", "0.11", true}, {"0.19.2rc1.dev134", "0.19", false}, {"0.100", "0.31", true}, {"1.0", "0.31", true},
		{"0.9", "", false}, {"latest", "", false}, {"1", "", false}, {"0.31 ", "", false}, {"-0.31", "", false},
	} {
		p := Profile{Name: "vllm", Version: c.given}
		note, err := p.CheckVersion()
		if used := p.Defaults().Version; used != c.used || (note != "") != c.noted || (err != nil) != (c.used == "") {
			t.Errorf("%q uses %q with note %q and error %v; want %q", c.given, used, note, err, c.used)
		}
	}
}

func TestDefaultsAndRulesGoByVersion(t *testing.T) {
	for version, want := range map[string]struct{ async, overlap bool }{
		"0.10": {false, false}, "0.11": {false, true}, "0.14": {true, true}, "0.31": {true, true},
	} {
		p := Profile{Name: "vllm", Version: version}.Defaults()
		refusals := p.Refusals([]string{"overlap", "backend=deepep-ll"})
		if p.AsyncScheduling != want.async || (refusals == nil) != want.overlap {
			t.Errorf("%s: async scheduling %t, refusals %v", version, p.AsyncScheduling, refusals)
		}
	}
}

// A misspelt key, or a span that begins between known versions, would be ignored in silence.
func TestProfileFilesAreWellFormed(t *testing.T) {
	for _, name := range append(Presets(), "shared") {
		file, meta := readProfile(name)
		var spans []span
		for _, override := range file.Overrides {
			var entry struct {
				span
				release
			}
			if err := meta.PrimitiveDecode(override, &entry); err != nil {
				t.Fatal(err)
			}
			spans = append(spans, entry.span)
		}
		for _, r := range file.Rules {
			spans = append(spans, r.span)
			if r.Lacks == nil && (r.When == nil && r.Unless == nil || r.Reason == "") {
				t.Errorf("%s: the rule %+v is incomplete", name, r)
			}
			if slices.ContainsFunc(r.Lacks, func(key string) bool { return fieldIndexes()[key] == nil }) {
				t.Errorf("%s: one of %v is no key", name, r.Lacks)
			}
		}
		for _, tier := range file.Tiers {
			spans = append(spans, tier.span)
		}
		for _, k := range file.MoEKernels {
			spans = append(spans, k.span)
		}
		for _, s := range spans {
			for end := range strings.FieldsSeq(s.Since + " " + s.Before) {
				if !slices.Contains(file.Versions, end) {
					t.Errorf("%s: add %s to its versions", name, end)
				}
			}
		}
		if unknown := meta.Undecoded(); len(unknown) > 0 {
			t.Errorf("%s: unknown keys %v", name, unknown)
		}
		if !slices.IsSortedFunc(file.Versions, func(a, b string) int { return slices.Compare(numbers(a), numbers(b)) }) {
			t.Errorf("%s: the versions are out of order", name)
		}
	}
}
