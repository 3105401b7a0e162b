package launch

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"moesim/input"
)

var (
	// Web pages and Windows change line ends and spaces, and leave spaces after a backslash.
	pasteDamage   = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ", "\ufeff", "", "“", `"`, "”", `"`, "‘", "'", "’", "'", " —", " --", " –", " --")
	fence         = regexp.MustCompile("(?m)^[ \t]*```\\w*[ \t\r]*$") // of Markdown
	continuation  = regexp.MustCompile("[\\\\^][ \t]*\n")
	prompt        = regexp.MustCompile(`(\\[ \t]*\n)>([ \t]+--?[A-Za-z])`) // that a terminal shows on a continued line
	flagOnNewLine = regexp.MustCompile(`(?:\\?[ \t]*(?:[ \t]#.*)?\n(?:#.*\n)*)+[ \t]*(--?[A-Za-z])`)
	// placeholder matches <master ip> in a manual, which a shell takes for redirections, and {{ .Values.tp }} in a template.
	placeholder = regexp.MustCompile(`(?:^|[\s=:/"])<[A-Za-z](?:[\w ./-]*\w)?>|\{\{-? *[.A-Za-z][^{}\n]*\}\}`)
	wordsWithin = regexp.MustCompile(`\w+`)
)

// namePlaceholders turns each placeholder into a variable that is not set.
func namePlaceholders(text string) string {
	return placeholder.ReplaceAllStringFunc(text, func(match string) string {
		before := match[:strings.IndexAny(match, "<{")]
		return before + "$" + strings.Join(wordsWithin.FindAllString(match, -1), "_")
	})
}

// parse returns shell text as the interpreter may run it.
func (b *sandbox) parse(text string) (*syntax.File, error) {
	text = prompt.ReplaceAllString(pasteDamage.Replace(text), "$1$2")
	// No command begins with a flag, so such a line goes on from the last, across any comments.
	text = flagOnNewLine.ReplaceAllString(text, " $1")
	text = namePlaceholders(continuation.ReplaceAllString(text, " "))
	file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(text), "")
	if err != nil {
		return nil, input.Problemf("", "it is not a shell command: %v", err).Try("check its quotes")
	}
	r := rewriter{sandbox: b, uses: map[syntax.Node]use{}, documents: map[*syntax.Word]bool{}}
	nodes := slices.Collect(syntax.Preorder(file))
	for _, node := range nodes {
		r.survey(node)
	}
	for _, node := range nodes {
		r.rewrite(node)
	}
	return file, b.spend(len(text) + len(nodes)*nodeBytes)
}

// nodeBytes is about what a node of a script takes, with its watch.
const nodeBytes = 100

// A rewriter puts watches into a script, and takes out what would start a goroutine or make a file.
type rewriter struct {
	*sandbox
	uses      map[syntax.Node]use
	documents map[*syntax.Word]bool // here-documents, in which braces are text

	functionEnd uint // the offset at which the functions surveyed so far end
}

// survey notes what a node's expansions are for. Outer nodes come first.
func (r *rewriter) survey(node syntax.Node) {
	mark := func(within syntax.Node, use use) {
		if r.uses[within] == use { // an outer node has marked it all
			return
		}
		for n := range syntax.Preorder(within) {
			r.uses[n] = use
		}
	}
	switch n := node.(type) {
	case *syntax.FuncDecl:
		if n.Name != nil {
			r.functions[n.Name.Value] = true
		}
		r.functionEnd = max(r.functionEnd, n.End().Offset())
	case *syntax.Redirect:
		r.documents[n.Hdoc] = true
	case *syntax.TestClause, *syntax.ArithmCmd:
		mark(n, asTest)
	case *syntax.CaseClause:
		mark(n.Word, asTest)
	case *syntax.ArithmExp:
		if n.X != nil {
			mark(n.X, asOperand)
		}
	case *syntax.CallExpr:
		if len(n.Args) > 0 && (n.Args[0].Lit() == "[" || n.Args[0].Lit() == "test") {
			mark(n, asTest)
		}
	case *syntax.ParamExp:
		if n.Param != nil && !syntax.ValidName(n.Param.Value) && (!isPositional(n) || n.Pos().Offset() < r.functionEnd) {
			r.uses[n] = asArgument
		}
	}
}

func (r *rewriter) rewrite(node syntax.Node) {
	switch n := node.(type) {
	case *syntax.Stmt:
		r.statement(n)
	case *syntax.WhileClause:
		n.Do = r.bounded(n, n.Do)
	case *syntax.ForClause:
		n.Do = r.bounded(n, n.Do)
	case *syntax.IfClause:
		r.condition(n)
	case *syntax.ParamExp:
		if n.Exp != nil && (n.Exp.Op == syntax.ErrorUnset || n.Exp.Op == syntax.ErrorUnsetOrNull) {
			n.Exp = nil
		}
	case *syntax.DblQuoted:
		if soleExpansion(n) == nil {
			n.Parts = r.watchParts(n.Parts)
		}
	case *syntax.Word:
		braces := !r.documents[n] && slices.ContainsFunc(n.Parts, func(part syntax.WordPart) bool {
			lit, ok := part.(*syntax.Lit)
			return ok && strings.Contains(lit.Value, "{")
		})
		original := *n
		n.Parts = r.watchParts(n.Parts)
		if braces {
			n.Parts = slices.Insert(n.Parts, 0, r.watchPart(&original))
		}
	}
}

// soleExpansion returns the expansion of "${array[@]}" and its like, which must stay alone between its quotes.
func soleExpansion(quoted *syntax.DblQuoted) *syntax.ParamExp {
	if len(quoted.Parts) != 1 {
		return nil
	}
	p, _ := quoted.Parts[0].(*syntax.ParamExp)
	return p
}

func (r *rewriter) watchParts(parts []syntax.WordPart) (watched []syntax.WordPart) {
	for _, part := range parts {
		inner := part
		if quoted, ok := part.(*syntax.DblQuoted); ok && soleExpansion(quoted) != nil {
			inner = quoted.Parts[0]
		}
		switch n := inner.(type) {
		case *syntax.ProcSubst:
			part = &syntax.Lit{Value: unknownOutput}
		case *syntax.ArithmExp:
			watched = append(watched, r.watchPart(n))
		case *syntax.ParamExp:
			if n.Param != nil {
				watched = append(watched, r.watchPart(n))
			}
		}
		watched = append(watched, part)
	}
	return watched
}

func (r *rewriter) watchPart(node syntax.Node) syntax.WordPart {
	return &syntax.CmdSubst{Stmts: []*syntax.Stmt{r.watch(node)}}
}

func (r *rewriter) watch(node syntax.Node) *syntax.Stmt {
	r.watched = append(r.watched, &watch{node: node, use: r.uses[node]})
	stmt := command(watchCommand, strconv.Itoa(len(r.watched)-1))
	if p, ok := node.(*syntax.ParamExp); ok && isPositional(p) { // a handler cannot see it, so ${1+set} tells
		ifSet := &syntax.ParamExp{Param: p.Param, Exp: &syntax.Expansion{Op: syntax.AlternateUnset, Word: literal("set")}}
		call := stmt.Cmd.(*syntax.CallExpr)
		call.Args = append(call.Args, &syntax.Word{Parts: []syntax.WordPart{ifSet}})
	}
	return stmt
}

// isPositional reports whether an expansion is of $1 to $9.
func isPositional(p *syntax.ParamExp) bool {
	return len(p.Param.Value) == 1 && strings.ContainsAny(p.Param.Value, "123456789")
}

func literal(text string) *syntax.Word {
	return &syntax.Word{Parts: []syntax.WordPart{&syntax.Lit{Value: text}}}
}

func command(words ...string) *syntax.Stmt {
	call := &syntax.CallExpr{}
	for _, word := range words {
		call.Args = append(call.Args, literal(word))
	}
	return &syntax.Stmt{Cmd: call}
}

func block(stmts ...*syntax.Stmt) *syntax.Block { return &syntax.Block{Stmts: stmts} }

func subshell(stmts ...*syntax.Stmt) *syntax.Stmt {
	return &syntax.Stmt{Cmd: &syntax.Subshell{Stmts: stmts}}
}

// bounded returns a loop's body, which leaves the loop when its watch says so.
func (r *rewriter) bounded(loop syntax.Node, body []*syntax.Stmt) []*syntax.Stmt {
	return slices.Insert(body, 0, &syntax.Stmt{Cmd: &syntax.BinaryCmd{Op: syntax.OrStmt, X: r.watch(loop), Y: command("break")}})
}

// condition watches the programs on which an assignment depends.
func (r *rewriter) condition(clause *syntax.IfClause) {
	if !has(clause, func(*syntax.Assign) bool { return true }) {
		return
	}
	for _, cond := range slices.Clone(clause.Cond) {
		has(cond, func(call *syntax.CallExpr) bool {
			name := programOf(call)
			external := name != "" && name != watchCommand && !r.functions[name] && !slices.Contains(pureBuiltins, name)
			if external {
				clause.Cond = slices.Insert(clause.Cond, 0, r.watch(call))
			}
			return external
		})
	}
}

// programOf returns a command's first word, or "" if that is not plain text.
func programOf(call *syntax.CallExpr) string {
	if len(call.Args) == 0 {
		return ""
	}
	return call.Args[0].Lit()
}

// has reports whether some node of a kind, at or under the root, passes a test.
func has[N syntax.Node](root syntax.Node, test func(N) bool) bool {
	for node := range syntax.Preorder(root) {
		if n, ok := node.(N); ok && test(n) {
			return true
		}
	}
	return false
}

// statement makes background jobs and pipes run in turn, and watches the comments that say what a command starts.
func (r *rewriter) statement(s *syntax.Stmt) {
	if r.everyBranch && s.Cmd != nil && has(s.Cmd, r.mayStart) {
		s.Cmd = allBranches(s.Cmd)
	}
	switch cmd := s.Cmd.(type) {
	case *syntax.ArithmCmd:
		s.Cmd = block(r.watch(cmd), &syntax.Stmt{Cmd: cmd})
	case *syntax.BinaryCmd:
		if cmd.Op == syntax.Pipe || cmd.Op == syntax.PipeAll {
			pipe, from, to := literal("moesim:pipe"), subshell(cmd.X), subshell(cmd.Y)
			from.Redirs, to.Redirs = []*syntax.Redirect{{Op: syntax.RdrOut, Word: pipe}}, []*syntax.Redirect{{Op: syntax.RdrIn, Word: pipe}}
			s.Cmd = block(from, to)
		}
	}
	if s.Background || s.Disown {
		s.Background, s.Disown, s.Cmd = false, false, subshell(&syntax.Stmt{Cmd: s.Cmd}).Cmd
	}
	// Other descriptors than the standard ones are not followed, and would keep the command from running.
	s.Redirs = slices.DeleteFunc(s.Redirs, func(to *syntax.Redirect) bool {
		return to.Op == syntax.DplOut && to.Word.Lit() != "2" || to.N != nil && to.N.Value != "1"
	})
	for i := range s.Comments {
		if headingComment.MatchString(s.Comments[i].Text) {
			s.Cmd = block(r.watch(&s.Comments[i]), &syntax.Stmt{Cmd: s.Cmd})
		}
	}
}

// mayStart reports whether a command could start an engine, by its text alone.
func (r *rewriter) mayStart(call *syntax.CallExpr) bool {
	var words []string
	for _, arg := range call.Args {
		words = append(words, arg.Lit())
	}
	found, _ := findLauncher(words)
	return found != nil || len(words) > 0 && (words[0] == "" || words[0] == "eval" || r.functions[words[0]])
}

// allBranches returns a command that runs each branch of an if, a case, an && or an ||, whatever its conditions say.
func allBranches(cmd syntax.Command) syntax.Command {
	var all []*syntax.Stmt
	switch n := cmd.(type) {
	case *syntax.IfClause:
		for ; n != nil; n = n.Else {
			all = append(all, subshell(n.Then...))
		}
	case *syntax.CaseClause:
		for _, item := range n.Items {
			all = append(all, subshell(item.Stmts...))
		}
	case *syntax.BinaryCmd:
		if n.Op != syntax.AndStmt && n.Op != syntax.OrStmt {
			return cmd
		}
		all = append(all, n.X, n.Y)
	default:
		return cmd
	}
	return block(all...)
}
