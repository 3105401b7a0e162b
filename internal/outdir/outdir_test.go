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
	d, err := outdir.Open(folder, names, nil)
	must(t, err)
	t.Cleanup(d.Close)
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

func none(string) bool { return false }

// commit writes the same text to each named file, and returns the earlier files that remain.
func commit(t *testing.T, d *outdir.Dir, content string, names ...string) []string {
	t.Helper()
	for _, name := range names {
		must(t, d.Write(name, text(content, nil)))
	}
	earlier, err := d.Commit(func(name string) bool { return filepath.Ext(name) == ".png" })
	must(t, err)
	return earlier
}

func TestALaterRunReplacesAndRemovesItsOwnFiles(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "new", "out")
	commit(t, open(t, folder), "old", "a", "b", "c", "d.png", "edited.png")
	must(t, os.WriteFile(filepath.Join(folder, "edited.png"), []byte("keep"), 0o644))
	if earlier := commit(t, open(t, folder, "a", "b"), "new", "a"); !slices.Equal(earlier, []string{"c", "edited.png"}) {
		t.Errorf("the earlier files are %q", earlier)
	}
	wantFiles(t, folder, "a=new", "c=old", "edited.png=keep")
}

func TestAFailedWriteLeavesAllTheOldFiles(t *testing.T) {
	folder := t.TempDir()
	commit(t, open(t, folder), "old", "a", "b")
	d := open(t, folder, "a", "b")
	must(t, d.Write("a", text("new", nil)))
	if err := d.Write("b", text("ne", syscall.ENOSPC)); !errors.Is(err, syscall.ENOSPC) || input.IsProblem(err) {
		t.Errorf("the error is %v", err)
	}
	d.Close()
	wantFiles(t, folder, "a=old", "b=old")
}

func TestOthersFilesSurvive(t *testing.T) {
	for _, name := range []string{"edited", "theirs"} {
		folder := t.TempDir()
		commit(t, open(t, folder), "ours", "edited")
		d := open(t, folder, name)
		must(t, os.Remove(filepath.Join(folder, "edited")))
		must(t, os.WriteFile(filepath.Join(folder, name), []byte("keep"), 0o644)) // while the work goes on
		_, openErr := outdir.Open(folder, []string{name}, nil)
		must(t, d.Write(name, text("ours", nil)))
		if _, commitErr := d.Commit(none); !input.IsProblem(openErr) || !input.IsProblem(commitErr) {
			t.Errorf("%s: opening gives %v, and committing %v", name, openErr, commitErr)
		}
		d.Close()
		wantFiles(t, folder, name+"=keep")
	}
}

func TestAnInputIsNeitherReplacedNorRemoved(t *testing.T) {
	folder, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	commit(t, open(t, folder), "old", "a.png")
	if err := os.Symlink(filepath.Join(folder, "a.png"), link); err != nil {
		t.Skip(err)
	}
	inputs := outdir.Inputs{}
	inputs.Add(link)
	if _, err := outdir.Open(folder, []string{"a.png"}, inputs); !input.IsProblem(err) {
		t.Errorf("the error is %v", err)
	}
	d, err := outdir.Open(folder, []string{"b"}, inputs)
	must(t, err)
	commit(t, d, "new", "b")
	wantFiles(t, folder, "a.png=old", "b=new")
}

func TestALinkIsNotReplaced(t *testing.T) {
	folder := t.TempDir()
	if err := os.Symlink("nowhere", filepath.Join(folder, "a")); err != nil {
		t.Skip(err)
	}
	if _, err := outdir.Open(folder, []string{"a"}, nil); !input.IsProblem(err) {
		t.Errorf("the error is %v", err)
	}
}

func TestAClosedFolderKeepsNoPartOfAFile(t *testing.T) {
	folder := t.TempDir()
	d := open(t, folder, "a", "b")
	_, err := d.Create("a")
	must(t, err)
	d.Close()
	_, createErr := d.Create("b")
	_, commitErr := d.Commit(none)
	if left, _ := os.ReadDir(folder); len(left) > 0 || createErr == nil || commitErr == nil {
		t.Errorf("it leaves %v, or takes more files", left)
	}
}
