package trace

import (
	"slices"
	"sync"
)

// A Source is a trace of independent requests, which a run reads several times and a study
// many more. One that fits the window that sorts it is decoded only once.
type Source struct {
	Path string

	once     sync.Once
	whole    *Reader // with every request in its window; nil if they are too many, or at fault
	labelled bool
}

// File returns the source of a path, which it does not open yet.
func File(path string) *Source { return &Source{Path: path} }

// Open starts a new reading of the trace.
func (s *Source) Open() (r *Reader, err error) {
	s.once.Do(func() {
		r, err = Open(s.Path)
		if err != nil {
			return
		}
		r.fill()
		s.labelled = r.Labelled()
		if r.drained && r.err == nil {
			s.whole = r
		}
	})
	switch {
	case s.whole != nil:
		again := *s.whole
		again.window.late = slices.Clone(again.window.late) // popping changes nothing else that they share
		return &again, nil
	case r == nil && err == nil:
		r, err = Open(s.Path)
	}
	if r != nil {
		r.labelled = r.labelled || s.labelled
	}
	return r, err
}
