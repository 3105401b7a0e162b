package outdir

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// manifestName lists a digest and a name on each line, as sha256sum does.
const manifestName = ".moesim-files"

// A manifest has the digest of each file that moesim wrote in a folder, by name.
type manifest map[string]string

func readManifest(folder string) (manifest, error) {
	text, err := os.ReadFile(filepath.Join(folder, manifestName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listed := manifest{}
	for line := range strings.Lines(string(text)) {
		digest, name, _ := strings.Cut(strings.TrimSpace(line), "  ")
		if name == filepath.Base(name) { // nothing outside the folder is ours to remove
			listed[name] = digest
		}
	}
	return listed, nil
}

func (d *Dir) writeManifest(listed manifest) error {
	p, err := d.newPart(manifestName)
	if err != nil {
		return err
	}
	defer p.discard()
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		fmt.Fprintf(p, "%s  %s\n", listed[name], name)
	}
	if err := p.finish(); err != nil {
		return err
	}
	return os.Rename(p.temp.Name(), filepath.Join(d.path, manifestName))
}

// digestOf returns "" for a file that cannot be read.
func digestOf(path string) string {
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, f); err != nil {
		return ""
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}
