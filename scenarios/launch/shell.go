package launch

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/syntax"
)

// A shell is a command, one flag a line, with the comments and commands that come before it.
type shell struct {
	before []string
	lines  []string
}

// code is shell text of our own, such as a variable, which is written without further quotes.
type code string

func (s *shell) comment(format string, args ...any) {
	s.before = append(s.before, "# "+strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, fmt.Sprintf(format, args...)))
}

// line adds words, each quoted if it needs to be.
func (s *shell) line(words ...any) {
	quoted := make([]string, len(words))
	for i, word := range words {
		if text, ok := word.(code); ok {
			quoted[i] = string(text)
			continue
		}
		quoted[i], _ = syntax.Quote(strings.ReplaceAll(fmt.Sprint(word), "\x00", ""), syntax.LangBash) // only NUL cannot be quoted
	}
	s.lines = append(s.lines, strings.Join(quoted, " "))
}

func (s *shell) lineIf(wanted bool, words ...any) {
	if wanted {
		s.line(words...)
	}
}

// number adds a flag unless its value is 0.
func (s *shell) number(flag string, value any) { s.lineIf(value != 0 && value != 0.0, flag, value) }

func (s *shell) String() string {
	return strings.Join(append(slices.Clone(s.before), strings.Join(s.lines, " \\\n  ")), "\n")
}

// exportIf sets an environment variable, to a number or text of our own, for this command alone.
func (s *shell) exportIf(wanted bool, name string, value any) {
	if wanted {
		s.lines = slices.Insert(s.lines, 0, fmt.Sprint(name, "=", value))
	}
}
