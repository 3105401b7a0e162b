package launch

import (
	"io"
	"maps"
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
	vars  map[string]expand.Variable
	env   []string          // the assignments so far, in order
	files map[string]string // here-documents, by the name that they are saved under
	calls []call
	notes []string
	unset []string // variables that conditions test, and that the text does not set

	everyBranch bool // conditions are not evaluated

	replicas int  // from the last comment that gave them
	nested   bool // inside the text of sh -c, which is followed one level deep
}

var (
	// Web pages and Windows change line ends and spaces, and leave spaces after a backslash.
	pasteDamage     = strings.NewReplacer("\r\n", "\n", "\u00a0", " ", "\ufeff", "", "“", `"`, "”", `"`, "‘", "'", "’", "'", " —", " --", " –", " --")
	continuation    = regexp.MustCompile("[\\\\^][ \t]*\n")
	flagOnNewLine   = regexp.MustCompile(`(?:\\?[ \t]*(?:[ \t]#.*)?\n(?:#.*\n)*)+[ \t]*(--?[A-Za-z])`)
	placeholder     = regexp.MustCompile(`([\s=:/"])<([A-Za-z][\w-]*)>`) // as in --port <port>, which a shell takes for redirections
	replicasComment = regexp.MustCompile(`^ (?:\w+: )?(\d+) replicas? of `)
	shellFlag       = regexp.MustCompile(`^-l?c$`)
)

// readScript follows the branches that a text would take. If none of them starts an engine, it reads them all.
func readScript(text string) (s *script, err error) {
	for _, everyBranch := range []bool{false, true} {
		s = &script{vars: map[string]expand.Variable{}, files: map[string]string{}, everyBranch: everyBranch}
		err = s.read(text)
		if err != nil || len(s.calls) > 0 {
			break
		}
	}
	if len(s.unset) > 0 {
		slices.Sort(s.unset)
		s.notes = append(s.notes, "the script tests "+strings.Join(s.unset, ", ")+" without setting it, so that is taken as empty; set it on a line above")
	}
	return s, err
}

func (s *script) read(text string) error {
	// No command begins with a flag, so such a line goes on from the last, across any comments.
	text = flagOnNewLine.ReplaceAllString(pasteDamage.Replace(text), " $1")
	text = placeholder.ReplaceAllString(continuation.ReplaceAllString(text, " "), "$1$$$2")
	file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(text), "")
	if err != nil {
		return input.Problemf("", "it is not a shell command: %v", err).Try("check its quotes")
	}
	return s.follow(file)
}

func (s *script) follow(root syntax.Node) (err error) {
	syntax.Walk(root, func(node syntax.Node) bool {
		if err != nil {
			return false
		}
		if !s.everyBranch {
			if parts, decided := s.taken(node); decided {
				err = s.follow(&syntax.File{Stmts: parts})
				return false
			}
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

// An environ is a script's variables. One that is not set stands for its own name, if it is among unknown.
type environ struct {
	vars    map[string]expand.Variable
	unknown map[string]bool
}

func (e environ) Get(name string) expand.Variable {
	v, set := e.vars[name]
	if !set && e.unknown[name] {
		return expand.Variable{Set: true, Kind: expand.String, Str: "$" + name}
	}
	return v
}

func (e environ) Each(visit func(string, expand.Variable) bool) { maps.All(e.vars)(visit) }

// expansion sets up the expansion of a word. Unknown variables and commands'
// output stay as text, so they matter only to a flag that is used.
func (s *script) expansion(word *syntax.Word) *expand.Config {
	unknown := map[string]bool{}
	syntax.Walk(word, func(node syntax.Node) bool {
		if p, ok := node.(*syntax.ParamExp); ok && p.Exp == nil && p.Param != nil {
			unknown[p.Param.Value] = true
		}
		return true
	})
	return &expand.Config{
		Env: environ{s.vars, unknown},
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
		if a.Name == nil || a.Naked {
			continue
		}
		var old expand.Variable
		if a.Append {
			old = s.vars[a.Name.Value]
		}
		v, err := s.assigned(a, old)
		if err != nil {
			return err
		}
		s.vars[a.Name.Value] = v
		s.env = append(s.env, a.Name.Value+"="+v.Str)
	}
	return nil
}

// assigned returns a variable with an assignment's text or array added to it.
func (s *script) assigned(a *syntax.Assign, old expand.Variable) (expand.Variable, error) {
	if a.Array == nil {
		value, err := s.expand(a.Value, expand.Literal)
		if err == nil {
			err = checkExpansion(len(old.Str)+len(value), nil)
		}
		return expand.Variable{Set: true, Kind: expand.String, Str: old.Str + value}, err
	}
	var words []*syntax.Word
	for _, element := range a.Array.Elems {
		if element.Value != nil {
			words = append(words, element.Value)
		}
	}
	list, err := s.appendFields(slices.Clone(old.List), words)
	return expand.Variable{Set: true, Kind: expand.Indexed, List: list}, err
}

// appendFields adds what some words expand to.
func (s *script) appendFields(fields []string, words []*syntax.Word) ([]string, error) {
	size := len(strings.Join(fields, " "))
	for _, word := range words {
		for field, err := range expand.FieldsSeq(s.expansion(word), word) {
			size += len(field) + 1
			if err := checkExpansion(size, err); err != nil {
				return nil, err
			}
			fields = append(fields, field)
		}
	}
	return fields, nil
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
	args, err := s.appendFields(nil, words)
	if err != nil {
		return err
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
