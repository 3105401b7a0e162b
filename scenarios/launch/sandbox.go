package launch

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"

	"moesim/input"
)

// Bounds on pasted text. A long launch script takes under a thousand steps and a hundred kilobytes.
const (
	maxCommandBytes = 64 << 10 // the text, and each variable, command and file
	maxSpentBytes   = 16 << 20 // all that is expanded, passed or written
	maxSteps        = 100_000  // commands and expansions
	maxNested       = 1000     // calls of functions, eval and sh -c, which can recurse
	maxRounds       = 1024     // of one loop, which is then left, since one that waits for a server never ends
	maxServers      = 1024
	// patience is a last resort, for steps that are few and slow.
	patience = 10 * time.Second
)

// unknownOutput stands for what a program would print.
const unknownOutput = "$(...)"

// pureBuiltins act on nothing but the shell's own state. Any other is taken for a program, and so is not run.
var pureBuiltins = strings.Fields(`: true false echo printf test [ break continue return shift unset read readarray mapfile getopts`)

// A sandbox is the state of pasted text that a shell's interpreter follows. Its programs
// are never run, and its files are in memory. All of it runs on the caller's goroutine.
type sandbox struct {
	*script
	files     map[string]*bytes.Buffer
	functions map[string]bool
	watched   []*watch
	evalBody  *syntax.Stmt // of evalFunction, which every subshell shares

	halt context.CancelCauseFunc

	everyBranch          bool // those that may start an engine are all taken
	steps, spent, nested int
	longestCall          int // bounds the positional parameters
}

// run follows shell text, with some NAME=value in its environment.
func (b *sandbox) run(ctx context.Context, text string, env []string) error {
	file, err := b.parse(text)
	if err != nil {
		return err
	}
	call := func(_ context.Context, args []string) ([]string, error) {
		args, err := b.call(args)
		return args, b.halting(err)
	}
	program := func(ctx context.Context, args []string) error { return b.halting(b.program(ctx, args)) }
	vars := &startingEnv{Environ: expand.ListEnviron(env...)}
	runner, err := interp.New(
		interp.Env(vars), interp.CallHandler(call), interp.OpenHandler(b.open), interp.StatHandler(b.stat),
		interp.ExecHandlers(func(interp.ExecHandlerFunc) interp.ExecHandlerFunc { return program }),
		interp.ReadDirHandler2(func(context.Context, string) ([]fs.DirEntry, error) { return nil, nil }),
		interp.AccessHandler(func(context.Context, string, interp.AccessMode) error { return fs.ErrNotExist }),
	)
	if err != nil {
		return err
	}
	runner.Reset()
	vars.started, runner.Funcs = true, map[string]*syntax.Stmt{evalFunction: b.evalBody}
	_ = runner.Run(ctx, file) // a script's exit status says nothing here, and any other fault has halted it
	return context.Cause(ctx)
}

// halting ends the whole script on a fault. The interpreter itself would go on after one inside $(...).
func (b *sandbox) halting(err error) error {
	if _, status := errors.AsType[interp.ExitStatus](err); err != nil && !status {
		b.halt(err)
	}
	return err
}

// A startingEnv keeps the interpreter from asking the system for what a script does not set.
type startingEnv struct {
	expand.Environ
	started bool
}

func (e *startingEnv) Get(name string) expand.Variable {
	text := func(value string) expand.Variable { return expand.Variable{Set: true, Kind: expand.String, Str: value} }
	switch user, home := strings.CutPrefix(name, "HOME"); {
	case name == "TMPDIR" && !e.started: // it opens its own pipes there without asking, and no system has such a folder
		return text(os.TempDir() + "\x00")
	case home && (user == "" || user[0] == ' '): // how it asks for ~ and ~user
		return text("~" + strings.TrimSpace(user))
	}
	return e.Environ.Get(name)
}

func tooLong() error {
	return input.Problemf("", "it is longer than the limit of %d bytes", maxCommandBytes)
}

// spend counts a step that takes some bytes.
func (b *sandbox) spend(size int) error {
	b.steps++
	b.spent += min(size, maxSpentBytes+1)
	if b.spent > maxSpentBytes || b.steps > maxSteps || b.nested > maxNested {
		return tooMuchWork()
	}
	return nil
}

func tooMuchWork() error {
	return input.Problemf("", "it takes too much work to follow").Try("paste the engine's command, and the variables that it uses")
}

var printfWidth = regexp.MustCompile(`%[-+ #0]*(\d+)`)

// call sees every command before the interpreter does, and returns the one to run in its place.
func (b *sandbox) call(args []string) ([]string, error) {
	size := len(strings.Join(args, " "))
	if size > maxCommandBytes {
		return nil, tooLong()
	}
	b.longestCall = max(b.longestCall, size)
	if args[0] == "printf" && len(args) > 1 { // it repeats its format, and pads
		each := len(args[1])
		for _, match := range printfWidth.FindAllStringSubmatch(args[1], -1) {
			width, _ := strconv.Atoi(match[1]) // the largest int if it overflows
			each += min(width, maxSpentBytes)
		}
		size += each * len(args)
	}
	if b.functions[args[0]] || args[0] == "eval" {
		b.nested++
	}
	name, err := args[0], b.spend(size)
	function := b.functions[name] && !interp.IsBuiltin(name) // the builtin would run where the function is not declared
	switch {
	case err != nil || function || slices.Contains(pureBuiltins, name) || name == watchCommand:
		return args, err
	case name == "eval":
		file, err := b.parse(strings.Join(args[1:], " "))
		if err == nil {
			b.evalBody.Cmd = &syntax.Block{Stmts: file.Stmts}
		}
		return []string{evalFunction}, err
	case name == "set" && len(args) > 1 && args[1] == "--":
		return args, nil
	case name == "exit" && len(b.calls) > 0: // before that it reports what this machine lacks, and the script goes on
		return args[:1], nil
	}
	return append([]string{programCommand}, args...), nil
}

// program stands in for a program. It knows those that write a script's files and count its loops.
func (b *sandbox) program(ctx context.Context, args []string) error {
	shell := interp.HandlerCtx(ctx)
	if args[0] == watchCommand {
		return b.observe(shell, args)
	}
	if args[0] == programCommand && len(args) > 1 {
		args = args[1:]
	}
	switch args[0] {
	case "cat", "tee":
		return b.copy(ctx, args)
	case "seq":
		if numbers := sequence(args[1:]); numbers != "" {
			return b.print(shell.Stdout, numbers)
		}
	}
	if err := b.start(ctx, args); err != nil {
		return err
	}
	return b.print(shell.Stdout, unknownOutput)
}

func (b *sandbox) print(to io.Writer, text string) error {
	if err := b.spend(len(text)); err != nil {
		return err
	}
	_, err := io.WriteString(to, text)
	return err
}

// copy is cat and tee.
func (b *sandbox) copy(ctx context.Context, args []string) error {
	shell := interp.HandlerCtx(ctx)
	names := slices.DeleteFunc(slices.Clone(args[1:]), func(arg string) bool { return strings.HasPrefix(arg, "-") })
	if args[0] == "cat" && len(names) > 0 {
		for _, name := range names {
			if err := b.print(shell.Stdout, b.content(name)); err != nil {
				return err
			}
		}
		return nil
	}
	text, mode := standardInput(shell), os.O_WRONLY|os.O_TRUNC
	if slices.Contains(args, "-a") {
		mode = os.O_WRONLY
	}
	for _, name := range names {
		if err := b.print(b.file(name, mode), text); err != nil {
			return err
		}
	}
	return b.print(shell.Stdout, text)
}

func standardInput(shell interp.HandlerContext) string {
	if shell.Stdin == nil {
		return ""
	}
	text, _ := io.ReadAll(shell.Stdin) // it is a here-document or a file in memory
	return string(text)
}

// sequence returns what seq prints for whole numbers, or "" for anything else.
func sequence(args []string) string {
	numbers := make([]int, len(args))
	for i, arg := range args {
		n, err := strconv.ParseInt(arg, 10, 32)
		if err != nil {
			return ""
		}
		numbers[i] = int(n)
	}
	first, step := 1, 1
	switch len(numbers) {
	case 1:
	case 3:
		step = numbers[1]
		fallthrough
	case 2:
		first = numbers[0]
	default:
		return ""
	}
	var text []byte
	for n, i := first, 0; step > 0 && n <= numbers[len(numbers)-1] && i <= maxRounds; n, i = n+step, i+1 {
		text = append(strconv.AppendInt(text, int64(n), 10), '\n')
	}
	return string(text)
}

// content returns what the script has written to a file, or else unknownOutput.
func (b *sandbox) content(name string) string {
	if text := b.files[name]; text != nil {
		return text.String()
	}
	return unknownOutput
}

func (b *sandbox) file(name string, mode int) *bytes.Buffer {
	if b.files[name] == nil || mode&os.O_TRUNC != 0 {
		b.files[name] = new(bytes.Buffer)
	}
	return b.files[name]
}

type memoryFile struct{ *bytes.Buffer }

func (memoryFile) Close() error { return nil }

func (b *sandbox) open(_ context.Context, name string, mode int, _ os.FileMode) (io.ReadWriteCloser, error) {
	if mode&os.O_WRONLY != 0 {
		return memoryFile{b.file(name, mode)}, nil
	}
	text := b.content(name)
	return memoryFile{bytes.NewBufferString(text)}, b.halting(b.spend(len(text)))
}

func (b *sandbox) stat(context.Context, string, bool) (fs.FileInfo, error) {
	b.note("the script tests for files, which are taken to be absent")
	return nil, fs.ErrNotExist
}
