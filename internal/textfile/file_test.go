package textfile_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"moesim/internal/textfile"
)

func TestUTF16NeedsNoMark(t *testing.T) {
	path := filepath.Join(t.TempDir(), "t.csv")
	if err := os.WriteFile(path, []byte("a\x00,\x00\x2d\x4e"), 0o600); err != nil {
		t.Fatal(err)
	}
	if text, err := textfile.ReadFile(path, 5); string(text) != "a,中" || err != nil {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestAHugeFileIsRefusedUnread(t *testing.T) {
	const limit = 1 << 30
	f, err := os.Create(filepath.Join(t.TempDir(), "weights"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if err := f.Truncate(limit + 1); err != nil { // a hole, which takes no space
		t.Skip(err)
	}
	allocations := testing.AllocsPerRun(1, func() { _, err = textfile.ReadFile(f.Name(), limit) })
	if err == nil || !strings.Contains(err.Error(), "larger than the limit") || allocations > 30 {
		t.Errorf("got %v after %g allocations", err, allocations)
	}
}
