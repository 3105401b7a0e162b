package moesim_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers lists top-level folders, each of which may import only itself and those in rows above it.
var layers = [][]string{
	{"units", "input"},
	{"topology", "workload", "skew"},
	{"sim"},
	{"scenarios", "plots"},
	{"internal"},
	{"cmd"},
}

func TestImportsRunOneWay(t *testing.T) {
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	locate := func(path string) (folder string, layer int) {
		folder, _, _ = strings.Cut(strings.TrimPrefix(path, "moesim/"), "/")
		return folder, slices.IndexFunc(layers, func(row []string) bool { return slices.Contains(row, folder) })
	}
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		folder, layer := locate(paths[0])
		if layer < 0 && paths[0] != "moesim" {
			t.Errorf("%s is in no layer", paths[0])
		}
		for _, imported := range paths[1:] {
			if other, below := locate(imported); strings.HasPrefix(imported, "moesim/") && other != folder && below >= layer {
				t.Errorf("%s imports %s", paths[0], imported)
			}
		}
	}
}
