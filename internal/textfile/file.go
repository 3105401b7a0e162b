// Package textfile reads text, lines and tables as people and spreadsheets save them.
package textfile

import (
	"bufio"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"moesim/input"
)

// gzipMagic opens every gzip file (RFC 1952).
const gzipMagic = "\x1f\x8b"

// A File yields a text as UTF-8 without a byte order mark. Failures to read it are Problems.
type File struct {
	path string
	disk *os.File
	size int64 // on disk; 0 for a pipe
	text io.Reader
}

// Open opens a text file, which may be gzipped. It is UTF-8, or UTF-16 with a byte order mark.
func Open(path string) (*File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	if info.IsDir() {
		return nil, input.Problemf("", "this is a folder").Try("name a file in it").At(path, 0)
	}
	disk, err := os.Open(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	buffered := bufio.NewReader(disk)
	var content io.Reader = buffered
	if magic, _ := buffered.Peek(len(gzipMagic)); string(magic) == gzipMagic {
		content, err = gzip.NewReader(buffered)
		if err != nil {
			disk.Close()
			return nil, unreadable(path, err)
		}
	}
	return &File{path, disk, info.Size(), transform.NewReader(content, unicode.BOMOverride(transform.Nop))}, nil
}

// ReadFile returns all that [Open] yields, unless that is over limit bytes.
func ReadFile(path string, limit int64) ([]byte, error) {
	f, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if f.size <= limit {
		text, err := io.ReadAll(io.LimitReader(f, limit+1))
		if int64(len(text)) <= limit {
			return text, err
		}
	}
	return nil, input.Problemf("", "the file is larger than the limit of %d bytes", limit).
		Try("check that it is the right file").At(path, 0)
}

// CheckRereadable refuses a pipe or a device, for a reader that opens its file more than once.
func CheckRereadable(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		return input.Problemf("", "it is read more than once, so it cannot be a pipe or a device").
			Try("save it to a file, gzipped if it is large").At(path, 0)
	}
	return nil
}

// Read fills p if it can. The decoder yields 4 KiB at a time, and a scanner searches its line again after each read.
func (f *File) Read(p []byte) (n int, err error) {
	for more := 0; n < len(p) && err == nil; n += more {
		more, err = f.text.Read(p[n:])
	}
	if err != nil && err != io.EOF {
		return n, unreadable(f.path, err)
	}
	return n, err
}

// Close closes the file.
func (f *File) Close() error { return f.disk.Close() }

// progress returns the share of the bytes on disk that have been read.
func (f *File) progress() float64 {
	offset, err := f.disk.Seek(0, io.SeekCurrent)
	if err != nil || f.size == 0 {
		return 0
	}
	return min(1, float64(offset)/float64(f.size))
}

func unreadable(path string, err error) *input.Problem {
	if errors.Is(err, fs.ErrNotExist) {
		return input.Problemf("", "no such file").Try("check the path").At(path, 0)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return input.Problemf("", "cannot read the file: %v", pathErr.Err).At(path, 0)
	}
	return input.Problemf("", "the compressed file is damaged or cut short (%v)", err).Try("copy it again").At(path, 0)
}
