package trace

import (
	"slices"
	"sync"
)

// A Source is a trace of independent requests, which a run reads several times and a study
// many more. One that fits the window that sorts it is decoded only once.
type Source struct {
	Path string

	once  sync.Once
	whole *Reader // with every request in its window; nil if they are too many, or at fault
	// What its first window has.
	labelled, grouped bool
}

// File returns the source of a path, which it does not open yet.
func File(path string) *Source { return &Source{Path: path} }

// NamesSessions reports whether the trace can be read, and says which session a request is of.
func (s *Source) NamesSessions() bool {
	if r, err := s.Open(); err == nil {
		r.Close()
	}
	return s.grouped
}

// Open starts a new reading of the trace.
func (s *Source) Open() (r *Reader, err error) {
	s.once.Do(func() {
		r, err = Open(s.Path)
		if err != nil {
			return
		}
		r.fill()
		s.labelled, s.grouped = r.Labelled(), r.grouped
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
