package moesim_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers lists packages, with those inside them. Each imports only from its own row and those above it.
var layers = [][]string{
	{"units", "input", "internal/order", "internal/schema", "internal/spelling", "internal/splitmix", "internal/textfile", "internal/metrics"},
	{"topology", "workload", "skew", "internal/trace", "internal/recording"},
	{"internal/gating", "internal/fitted", "internal/kernel", "internal/collective"},
	{"internal/block"},
	{"model"},
	{"internal/layout", "engine", "internal/memory", "internal/calibration"},
	{"sim"},
	{"scenarios", "plots", "internal/chart"},
	{"study", "internal/trials", "internal/sensitivity"},
	{"internal"},
	{"cmd", "examples"},
}

// layerOf returns the first row that lists a package or a folder around it, or -1.
func layerOf(path string) int {
	return slices.IndexFunc(layers, func(row []string) bool {
		return slices.ContainsFunc(row, func(folder string) bool { return strings.HasPrefix(path+"/", "moesim/"+folder+"/") })
	})
}

func TestImportsRunOneWay(t *testing.T) {
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		layer := layerOf(paths[0])
		if layer < 0 && paths[0] != "moesim" {
			t.Errorf("%s is in no layer", paths[0])
		}
		for _, imported := range paths[1:] {
			if layerOf(imported) > layer {
				t.Errorf("%s imports %s", paths[0], imported)
			}
		}
	}
}
