// Package textfile reads text, lines and tables as people and spreadsheets save them.
package textfile

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"moesim/input"
)

const (
	gzipMagic   = "\x1f\x8b"
	bufferBytes = 64 << 10
)

// Open opens a text file, which may be gzipped, and yields UTF-8 without a
// byte order mark. Failures to open or to read it are Problems.
func Open(path string) (io.ReadCloser, error) {
	f, err := open(path)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// ReadFile returns all that [Open] yields, unless that is over limit bytes.
func ReadFile(path string, limit int64) ([]byte, error) {
	f, err := open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	tooLarge := input.Problemf("", "the file is larger than the limit of %d bytes", limit).Try("check that it is the right file").At(path, 0)
	var text []byte
	switch known := f.verbatim && f.size > 0; {
	case known && f.size > limit:
		return nil, tooLarge
	case known: // growing a buffer would take twice the memory
		buffer := bytes.NewBuffer(make([]byte, 0, f.size+bytes.MinRead))
		_, err = buffer.ReadFrom(io.LimitReader(f, limit+1))
		text = buffer.Bytes()
	default:
		text, err = io.ReadAll(io.LimitReader(f, limit+1))
	}
	if err != nil {
		return nil, err
	}
	if int64(len(text)) > limit {
		return nil, tooLarge
	}
	return text, nil
}

// CheckRereadable refuses a pipe or a device, for a reader that opens its file more than once.
func CheckRereadable(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		return input.Problemf("", "it is read more than once, so it cannot be a pipe or a device").
			Try("save it to a file, gzipped if it is large").At(path, 0)
	}
	return nil
}

// A file decodes what is on disk.
type file struct {
	path string
	disk *os.File
	size int64 // on disk; 0 for a pipe
	text io.Reader

	verbatim bool // the text is the bytes on disk
}

func open(path string) (*file, error) {
	disk, err := os.Open(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	f := &file{path: path, disk: disk}
	if err := f.decode(); err != nil {
		disk.Close()
		return nil, err
	}
	return f, nil
}

// decode stacks the readers that turn the bytes on disk into text.
func (f *file) decode() error {
	info, err := f.disk.Stat()
	if err != nil {
		return unreadable(f.path, err)
	}
	if info.IsDir() {
		return input.Problemf("", "this is a folder").Try("name a file in it").At(f.path, 0)
	}
	f.size = info.Size()
	plain := bufio.NewReaderSize(f.disk, bufferBytes)
	f.verbatim = true
	if magic, _ := plain.Peek(len(gzipMagic)); string(magic) == gzipMagic {
		unzipped, err := gzip.NewReader(plain)
		if err != nil {
			return unreadable(f.path, err)
		}
		plain, f.verbatim = bufio.NewReaderSize(unzipped, bufferBytes), false
	}
	f.text = plain
	if decoder := decoderFor(plain); decoder != nil {
		f.text, f.verbatim = transform.NewReader(plain, decoder), false
	}
	return nil
}

// decoderFor tells a text's encoding by its start, and returns nil for plain UTF-8.
func decoderFor(text *bufio.Reader) transform.Transformer {
	switch head, _ := text.Peek(4); {
	case len(head) > 0 && head[0] >= 0xef: // as every byte order mark does
		return unicode.BOMOverride(transform.Nop)
	case len(head) == 4 && head[0] >= '\t' && head[1] == 0 && head[2] >= '\t' && head[3] == 0: // Windows tools may leave the mark out
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	}
	return nil
}

func (f *file) Read(p []byte) (int, error) {
	n, err := f.text.Read(p)
	if err != nil && err != io.EOF {
		return n, unreadable(f.path, err)
	}
	return n, err
}

func (f *file) Close() error { return f.disk.Close() }

// progress returns the share of the bytes on disk that have been read.
func (f *file) progress() float64 {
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
