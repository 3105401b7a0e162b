package launch

import (
	"io"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"
)

// Commands of our own, with names that no script has.
const (
	watchCommand   = "moesim:watch"   // observes a node of the script, by its number
	programCommand = "moesim:program" // stands before a program that is not run
	evalFunction   = "moesim:eval"    // runs the text that eval was last given
)

// A watch is a node of a script that the sandbox observes just before the interpreter comes to it.
// The interpreter has no hooks for expansions or loops, so [rewriter] puts a command before each.
type watch struct {
	node   syntax.Node
	use    use
	rounds int
}

// A use is what an expansion is for.
type use int

const (
	asText     use = iota // a variable that is not set stands for its own name, and so matters only to a flag that is read
	asTest                // it is empty, with a note
	asOperand             // it is empty, and the arithmetic around it reports that
	asArgument            // a function's parameter or the shell's own, which is rightly empty
)

func (b *sandbox) observe(shell interp.HandlerContext, args []string) error {
	i, _ := strconv.Atoi(args[min(1, len(args)-1)]) // only a script that names our command gives no number
	if i < 0 || i >= len(b.watched) {
		return nil
	}
	w := b.watched[i]
	switch n := w.node.(type) {
	case *syntax.Comment:
		b.heading = n.Text
	case *syntax.CallExpr:
		b.note("the script tests " + n.Args[0].Lit() + ", which is not run, and is taken to succeed")
	case *syntax.ArithmExp, *syntax.ArithmCmd:
		return b.observeArithmetic(shell, w)
	case *syntax.ParamExp:
		return b.observeVariable(shell, n, w.use, len(args) > 2)
	case *syntax.Word: // once for each word that its braces give
		return b.spend(length(n))
	default: // a loop
		w.rounds++
		if w.rounds <= maxRounds {
			return b.spend(length(n))
		}
		if _, counted := n.(*syntax.ForClause); counted {
			b.note("a loop was left after " + strconv.Itoa(maxRounds) + " rounds")
		}
		return interp.ExitStatus(1)
	}
	return nil
}

func length(n syntax.Node) int { return int(n.End().Offset() - n.Pos().Offset()) }

// isUnknown reports whether a value holds a variable that is not set, or a program's output.
func isUnknown(value string) bool { return strings.Contains(value, "$") }

func (b *sandbox) observeVariable(shell interp.HandlerContext, p *syntax.ParamExp, use use, passed bool) error {
	size := b.size(shell.Env, p)
	if size > maxCommandBytes {
		return tooLong()
	}
	if err := b.spend(b.growth(shell.Env, p) * (size + 1)); err != nil {
		return err
	}
	name := p.Param.Value
	v := shell.Env.Get(name)
	hasDefault := p.Exp != nil && p.Exp.Op >= syntax.AlternateUnset && p.Exp.Op <= syntax.AssignUnsetOrNull
	unset := !v.Declared() && !hasDefault && !passed
	switch {
	case use == asTest && (unset || isUnknown(v.String())):
		b.tested(name)
	case use == asText && unset:
		_, err := io.WriteString(shell.Stdout, "$"+name)
		return err
	}
	return nil
}

func (b *sandbox) observeArithmetic(shell interp.HandlerContext, w *watch) error {
	for node := range syntax.Preorder(w.node) {
		name := ""
		switch n := node.(type) {
		case *syntax.Word:
			name = n.Lit()
		case *syntax.ParamExp:
			if n.Exp == nil && !n.Length && n.Param != nil {
				name = n.Param.Value
			}
		}
		if v := shell.Env.Get(name); !syntax.ValidName(name) || v.Declared() && !isUnknown(v.String()) {
			continue
		}
		if w.use == asTest {
			b.tested(name)
		}
		if w.use == asText {
			_, err := io.WriteString(shell.Stdout, "${"+name+"}")
			return err
		}
	}
	return nil
}

func (b *sandbox) tested(name string) {
	if !slices.Contains(b.unknown, name) {
		b.unknown = append(b.unknown, name)
	}
}

// size bounds the bytes of a variable, or of the one that it names.
func (b *sandbox) size(env expand.Environ, p *syntax.ParamExp) int {
	of := func(name string) int {
		if !syntax.ValidName(name) {
			return b.longestCall
		}
		_, v := env.Get(name).Resolve(env)
		size := len(v.Str)
		for _, item := range v.List {
			size += len(item) + 1
		}
		for key, item := range v.Map {
			size += len(key) + len(item)
		}
		return size
	}
	if p.Excl {
		return max(of(p.Param.Value), of(env.Get(p.Param.Value).String()))
	}
	return of(p.Param.Value)
}

// growth bounds how many times longer an expansion's replacement makes a value.
func (b *sandbox) growth(env expand.Environ, p *syntax.ParamExp) int {
	if p.Repl == nil || p.Repl.With == nil {
		return 1
	}
	growth := length(p)
	for node := range syntax.Preorder(p.Repl.With) {
		switch n := node.(type) {
		case *syntax.ParamExp:
			if n.Repl != nil || n.Param == nil {
				return maxSpentBytes
			}
			growth += b.size(env, n)
		case *syntax.CmdSubst:
			if n.Left.IsValid() { // the script's, and not a watch
				return maxSpentBytes
			}
		}
	}
	return growth
}
