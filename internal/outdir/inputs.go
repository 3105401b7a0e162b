package outdir

import (
	"io/fs"
	"os"
)

// Inputs are the files that a command reads, by the path that it was given.
type Inputs map[string]fs.FileInfo

// Add adds those of the paths that exist.
func (in Inputs) Add(paths ...string) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			in[path] = info
		}
	}
}

// Has reports whether a path leads to one of the inputs, however each is spelled or linked.
func (in Inputs) Has(path string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	for _, read := range in {
		if os.SameFile(read, info) {
			return true
		}
	}
	return false
}
