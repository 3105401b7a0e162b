package outdir_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"moesim/input"
	"moesim/internal/outdir"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, folder string, names ...string) *outdir.Dir {
	t.Helper()
	d, err := outdir.Open(folder, names)
	must(t, err)
	return d
}

// text writes s, and then fails with err.
func text(s string, err error) func(io.Writer) error {
	return func(w io.Writer) error {
		_, writeErr := io.WriteString(w, s)
		return errors.Join(writeErr, err)
	}
}

// wantFiles checks every file but the list of what was written, as name=text.
func wantFiles(t *testing.T, folder string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(folder)
	must(t, err)
	var got []string
	for _, e := range entries {
		if e.Name() != ".moesim-files" {
			content, err := os.ReadFile(filepath.Join(folder, e.Name()))
			must(t, err)
			got = append(got, e.Name()+"="+string(content))
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("the folder has %q, want %q", got, want)
	}
}

func TestALaterRunReplacesAndRemovesItsOwnFiles(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "new", "out")
	d := open(t, folder, "a", "b", "c")
	for _, name := range []string{"a", "b", "c"} {
		must(t, d.Write(name, text("old", nil)))
	}
	d = open(t, folder, "a", "b")
	must(t, errors.Join(d.Write("a", text("new", nil)), d.RemoveStale()))
	wantFiles(t, folder, "a=new", "c=old")
}

func TestAFailedWriteLeavesTheOldFile(t *testing.T) {
	folder := t.TempDir()
	d := open(t, folder, "a")
	must(t, d.Write("a", text("whole", nil)))
	if err := d.Write("a", text("ha", syscall.ENOSPC)); !errors.Is(err, syscall.ENOSPC) || input.IsProblem(err) {
		t.Errorf("the error is %v", err)
	}
	wantFiles(t, folder, "a=whole")
}

func TestOthersFilesSurvive(t *testing.T) {
	folder := t.TempDir()
	must(t, open(t, folder, "edited").Write("edited", text("ours", nil)))
	d := open(t, folder, "edited", "theirs")
	// Both change while the work goes on.
	for _, name := range []string{"edited", "theirs"} {
		must(t, os.WriteFile(filepath.Join(folder, name), []byte("keep"), 0o644))
		_, openErr := outdir.Open(folder, []string{name})
		if writeErr := d.Write(name, text("ours", nil)); !input.IsProblem(openErr) || !input.IsProblem(writeErr) {
			t.Errorf("%s: opening gives %v, and writing %v", name, openErr, writeErr)
		}
	}
	must(t, d.RemoveStale())
	wantFiles(t, folder, "edited=keep", "theirs=keep")
}

func TestALinkIsNotReplaced(t *testing.T) {
	folder := t.TempDir()
	if err := os.Symlink("nowhere", filepath.Join(folder, "a")); err != nil {
		t.Skip(err)
	}
	if _, err := outdir.Open(folder, []string{"a"}); !input.IsProblem(err) {
		t.Errorf("the error is %v", err)
	}
}

func TestAnAbandonedFolderKeepsNoPartOfAFile(t *testing.T) {
	folder := t.TempDir()
	d := open(t, folder, "a", "b")
	begun, err := d.Create("a")
	must(t, err)
	d.Abandon()
	_, createErr := d.Create("b")
	if left, _ := os.ReadDir(folder); len(left) > 0 || createErr == nil || begun.Commit() == nil {
		t.Errorf("it leaves %v, or takes more files", left)
	}
}
