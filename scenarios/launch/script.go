package launch

import (
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"moesim/input"
)

// maxCommandBytes bounds a pasted command, each word that it expands to, and each file that it names.
const maxCommandBytes = 64 << 10

// A call is one command that starts an engine.
type call struct {
	dialect  *dialect
	args     []string // after the launcher
	env      []string // NAME=value
	replicas int      // as its comment gives them, or 0
	options  options
}

// A script is pasted shell text, followed far enough to know its variables and
// the files that it writes. Nothing in it is run.
type script struct {
	vars  map[string]string
	env   []string          // the assignments so far, in order
	files map[string]string // here-documents, by the name that they are saved under
	calls []call
	// unread are the files that flags name and that could not be found.
	unread []string

	replicas int  // from the last comment that gave them
	nested   bool // inside the text of sh -c, which is followed one level deep
}

var (
	// Web pages and Windows change line ends and spaces, and leave spaces after a backslash.
	pasteDamage     = strings.NewReplacer("\r\n", "\n", "\u00a0", " ", "\ufeff", "", "“", `"`, "”", `"`, "‘", "'", "’", "'", " —", " --", " –", " --")
	continuation    = regexp.MustCompile("[\\\\^][ \t]*\n")
	flagOnNewLine   = regexp.MustCompile(`(?:\\?[ \t]*(?:[ \t]#.*)?\n(?:#.*\n)*)+[ \t]*(--?[A-Za-z])`)
	replicasComment = regexp.MustCompile(`^ (?:\w+: )?(\d+) replicas? of `)
	shellFlag       = regexp.MustCompile(`^-l?c$`)
)

func (s *script) read(text string) error {
	// No command begins with a flag, so such a line goes on from the last, across any comments.
	text = flagOnNewLine.ReplaceAllString(pasteDamage.Replace(text), " $1")
	text = continuation.ReplaceAllString(text, " ")
	file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(text), "")
	if err != nil {
		return input.Problemf("", "it is not a shell command: %v", err).Try("check its quotes")
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if err != nil {
			return false
		}
		switch n := node.(type) {
		case *syntax.Comment:
			if m := replicasComment.FindStringSubmatch(n.Text); m != nil {
				s.replicas, _ = strconv.Atoi(m[1]) // too many is refused later
			}
		case *syntax.Stmt:
			err = s.keepFile(n.Redirs)
		case *syntax.DeclClause:
			err = s.assign(n.Args)
		case *syntax.CallExpr:
			outer := len(s.env)
			err = s.assign(n.Assigns)
			if err == nil && len(n.Args) > 0 {
				err = s.call(n.Args)
				s.env = s.env[:outer] // a prefix holds for one command
			}
		}
		return true
	})
	return err
}

// expansion sets up the expansion of a word. Unknown variables and commands'
// output stay as text, so they matter only to a flag that is used.
func (s *script) expansion(word *syntax.Word) *expand.Config {
	unknown := map[string]string{}
	syntax.Walk(word, func(node syntax.Node) bool {
		if p, ok := node.(*syntax.ParamExp); ok && p.Exp == nil && p.Param != nil {
			unknown[p.Param.Value] = "$" + p.Param.Value
		}
		return true
	})
	return &expand.Config{
		Env: expand.FuncEnviron(func(name string) string {
			if value, ok := s.vars[name]; ok {
				return value
			}
			return unknown[name]
		}),
		CmdSubst: func(w io.Writer, _ *syntax.CmdSubst) error {
			_, err := io.WriteString(w, "$(...)")
			return err
		},
		ProcSubst: func(*syntax.ProcSubst) (string, error) { return "<(...)", nil },
	}
}

func (s *script) expand(word *syntax.Word, how func(*expand.Config, *syntax.Word) (string, error)) (string, error) {
	if word == nil {
		return "", nil
	}
	text, err := how(s.expansion(word), word)
	return text, checkExpansion(len(text), err)
}

func checkExpansion(size int, err error) error {
	switch {
	case err != nil:
		return input.Problemf("", "a word cannot be expanded: %v", err).Try("write its value out")
	case size > maxCommandBytes:
		return input.Problemf("", "it is longer than the limit of %d bytes", maxCommandBytes)
	}
	return nil
}

func (s *script) assign(assignments []*syntax.Assign) error {
	for _, a := range assignments {
		if a.Name == nil || a.Value == nil {
			continue
		}
		value, err := s.expand(a.Value, expand.Literal)
		if err != nil {
			return err
		}
		s.vars[a.Name.Value] = value
		s.env = append(s.env, a.Name.Value+"="+value)
	}
	return nil
}

// keepFile remembers a here-document that is written to a file.
func (s *script) keepFile(redirects []*syntax.Redirect) error {
	var target, body *syntax.Word
	for _, r := range redirects {
		if r.Hdoc != nil {
			body = r.Hdoc
		} else if r.Op == syntax.RdrOut || r.Op == syntax.AppOut {
			target = r.Word
		}
	}
	if target == nil || body == nil {
		return nil
	}
	name, err := s.expand(target, expand.Literal)
	if err != nil {
		return err
	}
	text, err := s.expand(body, expand.Document)
	s.files[name] += text
	return err
}

// call looks for an engine among a command's words, behind any wrapper such as docker, srun or sh -c.
func (s *script) call(words []*syntax.Word) error {
	var args []string
	size := 0
	for _, word := range words {
		for field, err := range expand.FieldsSeq(s.expansion(word), word) {
			size += len(field) + 1
			if err := checkExpansion(size, err); err != nil {
				return err
			}
			args = append(args, field)
		}
	}
	for i := 2; i < len(args) && !s.nested; i++ {
		if strings.HasSuffix(args[i-2], "sh") && shellFlag.MatchString(args[i-1]) {
			s.env, s.nested = append(s.env, args[:i]...), true
			err := s.read(args[i])
			s.nested = false
			return err
		}
	}
	if found, at := findLauncher(args); found != nil {
		s.calls = append(s.calls, call{dialect: found, args: args[at:], env: slices.Concat(s.env, args[:at]), replicas: s.replicas})
		s.replicas = 0
	}
	return nil
}

// findLauncher returns the engine that a command starts, and where its arguments
// begin. The last launcher counts, since an image's name may come before it.
func findLauncher(args []string) (found *dialect, at int) {
	for i, arg := range args {
		if arg == "serve" && i > 0 {
			arg = args[i-1] + " serve"
		}
		for _, d := range dialects {
			if d.launcher.MatchString(arg) {
				found, at = d, i+1
			}
		}
	}
	return found, at
}
