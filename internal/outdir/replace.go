package outdir

import (
	"fmt"
	"os"
	"path/filepath"
)

// Replace puts new contents in place of any file's, whole or not at all. It is
// for a file that the user named, and that no folder's list covers.
func Replace(path string, contents []byte) error {
	folder := &Dir{path: filepath.Dir(path)}
	p, err := folder.newPart(filepath.Base(path))
	if err != nil {
		return err
	}
	defer p.discard()
	_, _ = p.Write(contents) // the part keeps an error until it is finished
	if err := p.finish(); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return os.Rename(p.temp.Name(), path)
}
