//go:build unix

package cli_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

func TestAnInterruptEndsACommandThatIsBlocked(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "scenario.toml")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Skip(err)
	}
	cmd := exec.CommandContext(t.Context(), "moesim", "run", pipe)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	silent, err := os.OpenFile(pipe, os.O_WRONLY, 0) // returns once the command is reading
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	if err := errors.Join(cmd.Process.Signal(os.Interrupt), cmd.Wait()); cmd.ProcessState.ExitCode() != 130 {
		t.Errorf("it ends with %v", err)
	}
}
