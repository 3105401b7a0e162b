package cli_test

import (
	"encoding/json"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/shell"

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

func TestTheManualsCommandsRun(t *testing.T) {
	var commands []string
	for _, page := range []string{"scenario", "commands", "deployments", "balance"} {
		text, err := os.ReadFile("../../docs/" + page + ".md")
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range regexp.MustCompile("(?s)```sh\n.*?```").FindAllString(string(text), -1) {
			commands = append(commands, regexp.MustCompile(`(?m)^moesim (?:.*\\\n)*.*`).FindAllString(block, -1)...)
		}
	}
	if len(commands) == 0 {
		t.Fatal("no commands were found")
	}
	t.Chdir(t.TempDir())
	for _, command := range commands {
		command, _, _ = strings.Cut(command, " > ")
		words, err := shell.Fields(command, func(string) string { return "" })
		if err != nil {
			t.Fatal(err)
		}
		answer(t, words[1:]...)
	}
}
