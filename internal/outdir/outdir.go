// Package outdir writes a command's files into a folder.
//
// Each file appears whole or not at all. The folder keeps a list of what
// moesim wrote there, and only a file that is still as it was written is ever
// replaced.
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
	"strings"
	"sync"
	"sync/atomic"

	"moesim/input"
)

// manifest lists a digest and a name on each line, as sha256sum does.
const manifest = ".moesim-files"

// A Dir is a folder that is ready for writing. It is safe for concurrent use.
type Dir struct {
	path string

	mu      sync.Mutex
	digests map[string]string // by name
	pending []string          // the names that Open was given, until they are written

	parts     sync.Map // the *File values that have been neither committed nor discarded
	abandoned atomic.Bool
}

// Open creates a folder if need be, and checks that the named files can be
// written there without destroying anyone's.
func Open(path string, names []string) (*Dir, error) {
	d := &Dir{path: path, digests: map[string]string{}, pending: slices.Clone(names)}
	if err := os.MkdirAll(path, 0o755); err != nil {
		return nil, unusable(path, err)
	}
	list, err := os.ReadFile(filepath.Join(path, manifest))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, unusable(path, err)
	}
	for line := range strings.Lines(string(list)) {
		digest, name, _ := strings.Cut(strings.TrimSpace(line), "  ")
		d.digests[name] = digest
	}
	for _, name := range names {
		if err := d.checkOurs(name); err != nil {
			return nil, err
		}
	}
	probe, err := d.Create(manifest)
	if err != nil {
		return nil, unusable(path, err)
	}
	probe.Discard()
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

func (d *Dir) checkOurs(name string) error {
	path := filepath.Join(d.path, name)
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil && info.Mode().IsRegular() && d.digests[name] != "" && digestOf(path) == d.digests[name] {
		return nil
	}
	return input.Problemf("", "moesim did not write this file, or it has been changed since").Try("move it, or give --out another folder").At(path, 0)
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

// A File is being written under a temporary name. A write error is kept until [File.Commit].
type File struct {
	*bufio.Writer
	dir  *Dir
	name string
	temp *os.File
	sum  hash.Hash
}

// Create starts a file. The caller ends it with [File.Commit] or [File.Discard].
func (d *Dir) Create(name string) (*File, error) {
	temp, err := os.OpenFile(filepath.Join(d.path, "."+name+"."+rand.Text()+".part"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, err
	}
	sum := sha256.New()
	f := &File{bufio.NewWriterSize(io.MultiWriter(temp, sum), 1<<16), d, name, temp, sum}
	if d.parts.Store(f, nil); d.abandoned.Load() {
		f.Discard()
		return nil, context.Canceled
	}
	return f, nil
}

// Abandon discards the files that are being written and refuses new ones, so
// that the process can end without waiting for their writers.
func (d *Dir) Abandon() {
	d.mu.Lock() // a commit that has begun also lists its file
	defer d.mu.Unlock()
	d.abandoned.Store(true)
	for f := range d.parts.Range {
		f.(*File).Discard()
	}
}

// Discard drops the file, unless it has been committed.
func (f *File) Discard() {
	f.temp.Close()
	os.Remove(f.temp.Name())
	f.dir.parts.Delete(f)
}

func (f *File) rename() error {
	defer f.Discard()
	path := filepath.Join(f.dir.path, f.name)
	if err := errors.Join(f.Flush(), f.temp.Close()); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return os.Rename(f.temp.Name(), path)
}

// Commit gives the file its name.
func (f *File) Commit() error {
	d := f.dir
	d.mu.Lock()
	defer d.mu.Unlock()
	defer f.Discard()
	if err := d.checkOurs(f.name); err != nil {
		return err
	}
	if err := f.rename(); err != nil {
		return err
	}
	d.digests[f.name] = fmt.Sprintf("%x", f.sum.Sum(nil))
	d.pending = slices.DeleteFunc(d.pending, func(name string) bool { return name == f.name })
	return d.writeManifest()
}

// RemoveStale removes the files that were named to [Open] and not written
// since, so that an earlier run's cannot pass for this one's.
func (d *Dir) RemoveStale() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range d.pending {
		if d.digests[name] == "" || d.checkOurs(name) != nil {
			continue
		}
		if err := os.Remove(filepath.Join(d.path, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		delete(d.digests, name)
	}
	return d.writeManifest()
}

func (d *Dir) writeManifest() error {
	list, err := d.Create(manifest)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(d.digests)) {
		fmt.Fprintf(list, "%s  %s\n", d.digests[name], name)
	}
	return list.rename()
}

// Write makes a file from what write produces.
func (d *Dir) Write(name string, write func(io.Writer) error) error {
	f, err := d.Create(name)
	if err != nil {
		return err
	}
	defer f.Discard()
	if err := write(f); err != nil {
		return fmt.Errorf("writing %s: %w", filepath.Join(d.path, name), err)
	}
	return f.Commit()
}
