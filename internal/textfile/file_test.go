package textfile_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"moesim/internal/textfile"
)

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
