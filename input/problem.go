// Package input reads the files that users bring, and describes what is wrong
// with them.
//
// Every fault in a user's input is a [Problem], which says where it is, what
// it is and what to try. Callers tell it from other failures with [IsProblem].
package input

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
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

// Nearest returns the known name that a mistyped one most likely means.
func Nearest(name string, known []string) (string, bool) {
	if len(name) > 200 {
		return "", false
	}
	name = strings.ToLower(name)
	letters := utf8.RuneCountInString(name)
	best, bestDistance := "", min(max(2, letters/3), letters-1)+1
	for _, k := range known {
		lower := strings.ToLower(k)
		d := levenshtein.ComputeDistance(name, lower)
		if letters >= 4 && strings.Contains(lower, name) {
			d = min(d, 2)
		}
		if d < bestDistance {
			best, bestDistance = k, d
		}
	}
	return best, best != ""
}

// Suggest returns a hint for an unknown name: the nearest known one, or else the choices.
func Suggest(name string, known []string) string {
	if best, ok := Nearest(name, known); ok {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "use one of " + strings.Join(known, ", ")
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
