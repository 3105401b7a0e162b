package outdir_test

import (
	"os"
	"path/filepath"
	"testing"

	"moesim/internal/outdir"
)

// A second link to the old file keeps the old text only if that file was never written to.
func TestReplaceNeverWritesIntoTheOldFile(t *testing.T) {
	folder := t.TempDir()
	path, link := filepath.Join(folder, "terms"), filepath.Join(folder, "link")
	must(t, os.WriteFile(path, []byte("old"), 0o644))
	must(t, os.Link(path, link))
	must(t, outdir.Replace(path, []byte("new")))
	for name, want := range map[string]string{path: "new", link: "old"} {
		if got, _ := os.ReadFile(name); string(got) != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
	if entries, _ := os.ReadDir(folder); len(entries) != 2 {
		t.Errorf("the folder holds %v", entries)
	}
}
