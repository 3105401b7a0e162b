package moesim_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Each program in the manual builds in a module of its own, and prints what its page says it does.
func TestProgramsOfAnotherModule(t *testing.T) {
	checkout, err := os.Getwd()
	must(t, err)
	sums, err := os.ReadFile("go.sum")
	must(t, err)
	for _, name := range []string{"docs/library.md", "docs/policies.md"} {
		manual := readPage(t, name)
		programs := slices.DeleteFunc(manual.blocks("go"), func(code string) bool { return !strings.HasPrefix(code, "package main") })
		for i, program := range programs {
			folder := t.TempDir()
			for file, text := range map[string]string{
				"go.mod":  fmt.Sprintf("module study\nrequire moesim v0.0.0\nreplace moesim => %q\n", checkout),
				"go.sum":  string(sums),
				"main.go": program,
			} {
				must(t, os.WriteFile(filepath.Join(folder, file), []byte(text), 0o644))
			}
			var stderr strings.Builder
			cmd := exec.CommandContext(t.Context(), "go", "run", "-mod=mod", ".")
			cmd.Dir, cmd.Stderr = folder, &stderr
			got, err := cmd.Output()
			if want := manual.blocks("text")[i]; err != nil || string(got) != want {
				t.Errorf("%s: program %d ends with %v, and prints\n%s%swant\n%s", name, i+1, err, got, &stderr, want)
			}
		}
	}
}
