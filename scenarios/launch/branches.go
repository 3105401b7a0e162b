package launch

import (
	"cmp"
	"path"
	"slices"
	"strconv"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// taken returns the parts of an if, a case, an && or an || that would run.
// It reports false for any other node, and where the text alone does not decide.
func (s *script) taken(node syntax.Node) (parts []*syntax.Stmt, decided bool) {
	switch n := node.(type) {
	case *syntax.IfClause:
		for ; n != nil; n = n.Else {
			if len(n.Cond) == 0 { // the last else
				return n.Then, true
			}
			holds, known := s.holds(n.Cond[len(n.Cond)-1])
			if holds || !known {
				return n.Then, known
			}
		}
		return nil, true
	case *syntax.CaseClause:
		word := s.operand(n.Word)
		for _, item := range n.Items {
			if slices.ContainsFunc(item.Patterns, func(p *syntax.Word) bool { return matches(s.operand(p), word) }) {
				return item.Stmts, true
			}
		}
		return nil, true
	case *syntax.BinaryCmd:
		holds, known := s.holds(n.X)
		if holds == (n.Op == syntax.AndStmt) {
			parts = append(parts, n.Y)
		}
		return parts, known && (n.Op == syntax.AndStmt || n.Op == syntax.OrStmt)
	}
	return nil, false
}

// holds evaluates a condition that only compares words.
func (s *script) holds(cond *syntax.Stmt) (holds, known bool) {
	switch c := cond.Cmd.(type) {
	case *syntax.TestClause:
		holds, known = s.test(c.X)
	case *syntax.BinaryCmd:
		holds, known = s.holds(c.X)
		switch {
		case c.Op != syntax.AndStmt && c.Op != syntax.OrStmt:
			known = false
		case known && holds == (c.Op == syntax.AndStmt):
			holds, known = s.holds(c.Y)
		}
	case *syntax.CallExpr:
		holds, known = s.command(c.Args)
	}
	return holds != cond.Negated, known
}

// command evaluates true, false, test and [.
func (s *script) command(args []*syntax.Word) (holds, known bool) {
	if len(args) == 1 {
		word, _ := s.expand(args[0], expand.Literal) // a fault is reported when the command is read
		return word == "true", word == "true" || word == "false"
	}
	if len(args) == 0 || args[0].Lit() != "[" && args[0].Lit() != "test" {
		return false, false
	}
	var words []string
	for _, arg := range args[1:] {
		if arg.Lit() != "]" {
			words = append(words, s.operand(arg))
		}
	}
	return compare(words...)
}

// test evaluates what is between [[ and ]].
func (s *script) test(expr syntax.TestExpr) (holds, known bool) {
	switch e := expr.(type) {
	case *syntax.Word:
		return compare(s.operand(e))
	case *syntax.ParenTest:
		return s.test(e.X)
	case *syntax.UnaryTest:
		if word, ok := e.X.(*syntax.Word); ok {
			return compare(e.Op.String(), s.operand(word))
		}
		holds, known = s.test(e.X)
		return !holds, known && e.Op == syntax.TsNot
	case *syntax.BinaryTest:
		if e.Op == syntax.AndTest || e.Op == syntax.OrTest {
			holds, known = s.test(e.X)
			if known && holds == (e.Op == syntax.AndTest) {
				return s.test(e.Y)
			}
			return holds, known
		}
		x, isWord := e.X.(*syntax.Word)
		if y, ok := e.Y.(*syntax.Word); ok && isWord {
			return compare(s.operand(x), e.Op.String(), s.operand(y))
		}
	}
	return false, false
}

// compare evaluates the words of a test.
func compare(words ...string) (holds, known bool) {
	switch {
	case len(words) == 1:
		return words[0] != "", true
	case len(words) > 1 && words[0] == "!":
		holds, known = compare(words[1:]...)
		return !holds, known
	case len(words) == 2:
		return (words[1] == "") == (words[0] == "-z"), words[0] == "-z" || words[0] == "-n"
	case len(words) != 3:
		return false, false
	case words[1] == "=" || words[1] == "==" || words[1] == "!=":
		return matches(words[2], words[0]) != (words[1] == "!="), true
	}
	x, errX := strconv.Atoi(words[0])
	y, errY := strconv.Atoi(words[2])
	order := cmp.Compare(x, y)
	holds, known = map[string]bool{
		"-eq": order == 0, "-ne": order != 0, "-lt": order < 0, "-le": order <= 0, "-gt": order > 0, "-ge": order >= 0,
	}[words[1]]
	return holds && errX == nil && errY == nil, known // the shell's test fails on what is no number
}

func matches(pattern, word string) bool {
	matched, _ := path.Match(pattern, word) // a malformed pattern matches only itself
	return matched || pattern == word || pattern == "*"
}

// operand expands a word of a condition. A variable that the text does not set is empty, as in a shell, and gets a note.
func (s *script) operand(word *syntax.Word) string {
	config := s.expansion(word)
	for name := range config.Env.(environ).unknown {
		if _, set := s.vars[name]; !set && !slices.Contains(s.unset, name) {
			s.unset = append(s.unset, name)
		}
	}
	config.Env = environ{vars: s.vars}
	text, _ := expand.Literal(config, word) // what cannot be expanded is empty too
	return text
}
