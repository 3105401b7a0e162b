//go:build unix

package cli_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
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

// startWriting starts a long run, and returns once it has a part of a file.
func startWriting(t *testing.T, folder string, command ...string) *exec.Cmd {
	t.Helper()
	command = append(command, "run", "bench-small", "--requests", "50000000", "--out", folder)
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	for range 3000 {
		if begun, _ := filepath.Glob(filepath.Join(folder, ".requests.csv*")); begun != nil {
			return cmd
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Fatal("the run has not begun")
	return nil
}

func TestSignalsLeaveNoPartOfAFile(t *testing.T) {
	for _, signals := range [][]syscall.Signal{{syscall.SIGINT}, {syscall.SIGTERM}, {syscall.SIGHUP, syscall.SIGTERM}} {
		folder := t.TempDir()
		cmd := startWriting(t, folder, "moesim")
		for _, s := range signals {
			if err := cmd.Process.Signal(s); err != nil {
				t.Fatal(err)
			}
		}
		err := cmd.Wait()
		if left, _ := os.ReadDir(folder); cmd.ProcessState.ExitCode() != 130 || len(left) > 0 {
			t.Errorf("after %v it ends with %v, and leaves %v", signals, err, left)
		}
	}
}

func TestNohupOutlivesAHangUp(t *testing.T) {
	folder := t.TempDir()
	cmd := startWriting(t, folder, "nohup", "moesim")
	err := cmd.Process.Signal(syscall.SIGHUP)
	time.Sleep(300 * time.Millisecond)
	if writing, _ := os.ReadDir(folder); err != nil || len(writing) == 0 {
		t.Errorf("the run has stopped (%v)", err)
	}
	if err := errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()); cmd.ProcessState.ExitCode() != 130 {
		t.Errorf("it ends with %v", err)
	}
}
