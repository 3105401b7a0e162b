// Package outdir writes a command's files into a folder.
//
// The files appear together and whole, or not at all. The folder keeps a list
// of what moesim wrote there. Only a file that is still as it was written, and
// that the command does not read, is ever replaced or removed.
package outdir

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"moesim/input"
)

// A Dir is a folder that is ready for writing. It is safe for concurrent use.
type Dir struct {
	path   string
	names  []string // of the files that the command may write
	inputs Inputs

	mu     sync.Mutex
	parts  []*part
	closed bool
}

// A part is a file that is being written under a temporary name.
type part struct {
	*bufio.Writer
	name string
	temp *os.File
	sum  hash.Hash
}

// Open creates a folder if need be, and checks that the named files can be written
// there without destroying an input or anyone else's file. The caller closes it.
func Open(path string, names []string, inputs Inputs) (*Dir, error) {
	d := &Dir{path: path, names: names, inputs: inputs}
	if err := os.MkdirAll(path, 0o755); err != nil {
		return nil, unusable(path, err)
	}
	listed, err := readManifest(path)
	if err != nil {
		return nil, unusable(path, err)
	}
	for _, name := range names {
		if err := d.checkReplaceable(name, listed); err != nil {
			return nil, err
		}
	}
	probe, err := d.newPart(manifestName)
	if err != nil {
		return nil, unusable(path, err)
	}
	probe.discard()
	return d, nil
}

func unusable(path string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return input.Problemf("", "cannot write in %s: %v", path, err).Try("name a folder that you can write to").At("--out", 0)
}

// Path returns the folder's path.
func (d *Dir) Path() string { return d.path }

func (d *Dir) checkReplaceable(name string, listed manifest) error {
	path := filepath.Join(d.path, name)
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case d.inputs.Has(path):
		return input.Problemf("", "this command reads the file, and --out would replace it").
			Try("give --out another folder, or read a copy of the file").At(path, 0)
	case err == nil && info.Mode().IsRegular() && listed[name] != "" && digestOf(path) == listed[name]:
		return nil
	}
	return input.Problemf("", "moesim did not write this file, or it has been changed since").
		Try("move it, or give --out another folder").At(path, 0)
}

func (d *Dir) newPart(name string) (*part, error) {
	path := filepath.Join(d.path, "."+name+"."+rand.Text()+".part")
	temp, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, err
	}
	sum := sha256.New()
	return &part{bufio.NewWriterSize(io.MultiWriter(temp, sum), 1<<16), name, temp, sum}, nil
}

func (p *part) finish() error { return errors.Join(p.Flush(), p.temp.Close()) }

func (p *part) discard() {
	p.temp.Close()
	os.Remove(p.temp.Name())
}

// Create starts a file, which gets its name in [Dir.Commit].
func (d *Dir) Create(name string) (io.Writer, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil, context.Canceled
	}
	p, err := d.newPart(name)
	if err != nil {
		return nil, err
	}
	d.parts = append(d.parts, p)
	return p, nil
}

// Write is [Dir.Create] for a file that one function fills.
func (d *Dir) Write(name string, write func(io.Writer) error) error {
	w, err := d.Create(name)
	if err != nil {
		return err
	}
	if err := write(w); err != nil {
		return fmt.Errorf("writing %s: %w", filepath.Join(d.path, name), err)
	}
	return nil
}

// Close discards the files that have not been committed and refuses new ones,
// so that the process can end without waiting for their writers.
func (d *Dir) Close() {
	d.mu.Lock() // a commit that has begun ends first
	defer d.mu.Unlock()
	for _, p := range d.parts {
		p.discard()
	}
	d.parts, d.closed = nil, true
}

// Commit gives the new files their names. So that an earlier command's files
// cannot pass for this one's, it removes those that were named to [Open] or
// that stale accepts. It returns the others that remain, apart from inputs.
func (d *Dir) Commit(stale func(name string) bool) (earlier []string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil, context.Canceled
	}
	listed, err := readManifest(d.path)
	if err != nil {
		return nil, err
	}
	for _, p := range d.parts {
		if err := p.finish(); err != nil {
			return nil, fmt.Errorf("writing %s: %w", filepath.Join(d.path, p.name), err)
		}
		if err := d.checkReplaceable(p.name, listed); err != nil {
			return nil, err
		}
	}
	earlier, err = d.removeStale(listed, stale)
	if err == nil {
		err = d.rename(listed)
	}
	return earlier, errors.Join(err, d.writeManifest(listed))
}

func (d *Dir) removeStale(listed manifest, stale func(string) bool) (earlier []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		path := filepath.Join(d.path, name)
		_, missing := os.Lstat(path)
		switch {
		case slices.ContainsFunc(d.parts, func(p *part) bool { return p.name == name }), d.inputs.Has(path):
		case missing != nil:
			delete(listed, name)
		case (slices.Contains(d.names, name) || stale(name)) && d.checkReplaceable(name, listed) == nil:
			if err := os.Remove(path); err != nil {
				return nil, err
			}
			delete(listed, name)
		default:
			earlier = append(earlier, name)
		}
	}
	return earlier, nil
}

func (d *Dir) rename(listed manifest) error {
	for _, p := range d.parts {
		if err := os.Rename(p.temp.Name(), filepath.Join(d.path, p.name)); err != nil {
			return err
		}
		listed[p.name] = fmt.Sprintf("%x", p.sum.Sum(nil))
	}
	d.parts = nil
	return nil
}
