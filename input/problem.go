// Package input describes what is wrong with the settings and files that users bring.
//
// Every fault in a user's input is a [Problem], which says where it is, what
// it is and what to try. Callers tell it from other failures with [IsProblem].
package input

import (
	"errors"
	"fmt"
	"strings"
)

// A Problem is input that cannot be simulated.
type Problem struct {
	File string // the file or flag, if known
	Line int    // from 1, if known
	Key  string // the scenario key at fault, such as "layout.tp", if there is one
	Msg  string // what is wrong
	Hint string // what to try
}

// Problemf returns a problem with the value of a scenario key, which may be empty.
func Problemf(key, format string, args ...any) *Problem {
	return &Problem{Key: key, Msg: fmt.Sprintf(format, args...)}
}

// Try adds a hint and returns the problem.
func (p *Problem) Try(format string, args ...any) *Problem {
	p.Hint = fmt.Sprintf(format, args...)
	return p
}

// At adds a position and returns the problem. Line 0 stands for the whole file.
func (p *Problem) At(file string, line int) *Problem {
	p.File, p.Line = file, line
	return p
}

func (p *Problem) Error() string {
	var b strings.Builder
	switch {
	case p.Line > 0:
		fmt.Fprintf(&b, "%s:%d: ", p.File, p.Line)
	case p.File != "":
		b.WriteString(p.File + ": ")
	}
	if p.Key != "" {
		b.WriteString(p.Key + ": ")
	}
	b.WriteString(p.Msg)
	if p.Hint != "" {
		b.WriteString("; " + p.Hint)
	}
	return b.String()
}

// IsProblem reports whether err is, or wraps, a fault in the user's input.
func IsProblem(err error) bool {
	_, ok := errors.AsType[*Problem](err)
	return ok
}

// Problems returns every problem in err, which may wrap or join several.
func Problems(err error) []*Problem {
	switch e := err.(type) { //nolint:errorlint // This walks the tree itself.
	case *Problem:
		return []*Problem{e}
	case interface{ Unwrap() error }:
		return Problems(e.Unwrap())
	case interface{ Unwrap() []error }:
		var all []*Problem
		for _, inner := range e.Unwrap() {
			all = append(all, Problems(inner)...)
		}
		return all
	}
	return nil
}

// Unread returns the problem of a path that was put into a configuration after its scenario had been resolved.
func Unread(key string) error {
	return Problemf(key, "the file has not been read").Try("set the key with Scenario.With, and resolve the scenario again")
}
