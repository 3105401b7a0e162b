package scenarios_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"moesim/scenarios"
	"moesim/sim"
)

// change applies assignments, which are separated by spaces. One that starts with "-" unsets a key.
func change(s scenarios.Scenario, changes ...string) (_ scenarios.Scenario, err error) {
	for one := range strings.FieldsSeq(strings.Join(changes, " ")) {
		if key, unset := strings.CutPrefix(one, "-"); unset {
			s, err = s.Unset(key)
		} else {
			s, err = s.Set(one)
		}
		if err != nil {
			break
		}
	}
	return s, err
}

// resolve loads a file, a built-in or, for "", nothing, and changes it.
func resolve(name string, changes ...string) (_ *scenarios.Resolved, err error) {
	var s scenarios.Scenario
	if name != "" {
		if s, err = scenarios.Load(name); err != nil {
			return nil, err
		}
	}
	if s, err = change(s, changes...); err != nil {
		return nil, err
	}
	return s.Resolve()
}

func mustResolve(t *testing.T, name string, changes ...string) *scenarios.Resolved {
	t.Helper()
	r, err := resolve(name, changes...)
	if err != nil {
		t.Fatalf("%s %s: %v", name, changes, err)
	}
	return r
}

func run(t *testing.T, name string, changes ...string) *sim.Result {
	t.Helper()
	result, err := mustResolve(t, name, changes...).Run(t.Context())
	if err != nil {
		t.Fatalf("%s %s: %v", name, changes, err)
	}
	return result
}

func asJSON(t *testing.T, values ...any) string {
	t.Helper()
	text, err := json.Marshal(values)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// write saves a file, in a new folder unless its name has one.
func write(t *testing.T, name, text string) string {
	t.Helper()
	if !filepath.IsAbs(name) {
		name = filepath.Join(t.TempDir(), name)
	}
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return name
}
