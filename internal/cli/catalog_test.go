package cli_test

import (
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"

	"moesim/engine"
	"moesim/internal/cli"
	"moesim/model"
	"moesim/scenarios"
	"moesim/topology"
)

// answer returns what a command prints, and fails the test unless it succeeds.
func answer(t *testing.T, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	if status := cli.Main(args, &stdout, &stderr); status != 0 {
		t.Errorf("%q ends with %d: %s", args, status, stderr.String())
	}
	return stdout.String()
}

func TestAShownPresetIsTheSameScenarioAsItsName(t *testing.T) {
	t.Chdir(t.TempDir())
	scenarioOf := func(args ...string) any {
		var doc struct{ Scenario map[string]any }
		if err := json.Unmarshal([]byte(answer(t, append([]string{"place", "--json"}, args...)...)), &doc); err != nil {
			t.Fatal(err)
		}
		return doc.Scenario
	}
	for flag, names := range map[string][]string{"--model": model.Presets(), "--gpu": topology.Presets(), "--engine": engine.Presets(), "--": scenarios.Builtins()} {
		for _, name := range names {
			if err := os.WriteFile("shown.toml", []byte(answer(t, "show", name)), 0o644); err != nil {
				t.Fatal(err)
			}
			shown, named := scenarioOf("shown.toml"), scenarioOf(flag, name)
			if flag == "--engine" { // only a file records the switches that are off
				for key, value := range shown.(map[string]any)["engine"].(map[string]any) {
					if value == false {
						named.(map[string]any)["engine"].(map[string]any)[key] = value
					}
				}
			}
			if !reflect.DeepEqual(shown, named) {
				t.Errorf("%s:\nshown %v\nnamed %v", name, shown, named)
			}
		}
	}
}
