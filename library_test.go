package moesim_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The program in docs/library.md prints what that page says it does.
func TestAnotherModuleRunsASimulation(t *testing.T) {
	checkout, err := os.Getwd()
	must(t, err)
	sums, err := os.ReadFile("go.sum")
	must(t, err)
	manual, folder := readPage(t, "docs/library.md"), t.TempDir()
	for name, text := range map[string]string{
		"go.mod":  fmt.Sprintf("module study\nrequire moesim v0.0.0\nreplace moesim => %q\n", checkout),
		"go.sum":  string(sums),
		"main.go": manual.blocks("go")[0],
	} {
		must(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o644))
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", "run", "-mod=mod", ".")
	cmd.Dir, cmd.Stderr = folder, &stderr
	got, err := cmd.Output()
	if want := manual.blocks("text")[0]; err != nil || string(got) != want {
		t.Errorf("it ends with %v, and prints\n%s%swant\n%s", err, got, &stderr, want)
	}
}
