package launch

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"

	"moesim/input"
)

// A call is one command that starts an engine or a router.
type call struct {
	dialect  *dialect
	options  options
	replicas int    // as its comment gives them, or 0
	version  string // of the engine, from its comment or its image, or ""
	disk     disk
}

// A script is what pasted shell text would start.
type script struct {
	calls   []call
	routers []call
	notes   []string
	disk    disk

	unknown []string // variables that conditions test, and whose values the text does not give
	version string   // of the last image that was named
	heading string   // the last comment that says what the next command starts
}

var (
	headingComment = regexp.MustCompile(`^ (?:\w+: )?(\d+) replicas? of (?:.*, for \w+ ([\d.]+)\.$)?`)
	imageTag       = regexp.MustCompile(`(?:vllm-openai|sglang|tensorrt-llm/release):v?(\d+\.\d+\.\d+)`)
	shellName      = regexp.MustCompile(`(^|/)(ba|da|z)?sh$`)
	shellFlag      = regexp.MustCompile(`^-[a-z]*c$`)
	assignment     = regexp.MustCompile(`^(?:--env=)?([A-Za-z_]\w*=(?s:.*))$`)
)

// remoteShells take a line of shell as their last argument.
var remoteShells = []string{"ssh", "tmux", "screen", "su"}

// readScript follows a text as a shell would. If that starts no engine, it takes every branch that may.
func readScript(text string, disk disk) (s *script, err error) {
	defer func() {
		if fault := recover(); fault != nil { // the interpreter panics on some forms that it does not have
			err = input.Problemf("", "it has shell syntax that cannot be followed: %.80v", fault).Try("paste the engine's command alone")
		}
	}()
	ctx, cancel := context.WithTimeoutCause(context.Background(), patience, tooMuchWork())
	defer cancel()
	ctx, halt := context.WithCancelCause(ctx)
	defer halt(nil)
	for _, everyBranch := range []bool{false, true} {
		s = &script{disk: disk}
		b := &sandbox{
			script: s, everyBranch: everyBranch, halt: halt,
			files: map[string]*bytes.Buffer{}, functions: map[string]bool{}, evalBody: &syntax.Stmt{},
		}
		if everyBranch {
			s.note("no branch that would run starts an engine, so all that could are read")
		}
		err = b.run(ctx, text, nil)
		if err != nil || len(s.calls) > 0 {
			break
		}
	}
	if len(s.unknown) > 0 {
		slices.Sort(s.unknown)
		s.note(fmt.Sprintf("the script tests %s without a value that is known here, so it may take another branch; set that on a line above",
			strings.Join(s.unknown, ", ")))
	}
	return s, err
}

func (s *script) note(text string) {
	if !slices.Contains(s.notes, text) {
		s.notes = append(s.notes, text)
	}
}

// start looks for an engine among a program's words, behind any wrapper such as docker, srun or sh -c.
func (b *sandbox) start(ctx context.Context, args []string) error {
	shell := interp.HandlerCtx(ctx)
	if text, at := b.innerScript(shell, args); text != "" {
		b.nested++
		b.readImage(args[:at])
		return b.run(ctx, text, b.environment(shell, args[:at]))
	}
	found, at := findLauncher(args)
	if found == nil || at == len(args) && args[0] != "vllm" { // pkill -f and docker pull only name one
		return nil
	}
	if len(b.calls)+len(b.routers) == maxServers {
		return input.Problemf("", "it starts more than %d servers", maxServers).Try("start one, and set layout.replicas")
	}
	options, err := b.options(found, args[at:], b.environment(shell, args[:at]))
	if found == &router {
		b.routers = append(b.routers, call{dialect: found, options: options})
		return err
	}
	b.readImage(args[:at])
	c := call{dialect: found, options: options, version: b.version, disk: b.disk}
	if m := headingComment.FindStringSubmatch(b.heading); m != nil {
		c.replicas, _ = strconv.Atoi(m[1]) // too many is refused later
		c.version = cmp.Or(m[2], c.version)
	}
	b.calls, b.heading, b.version = append(b.calls, c), "", ""
	return err
}

func (s *script) readImage(words []string) {
	if m := imageTag.FindStringSubmatch(strings.Join(words, " ")); m != nil {
		s.version = m[1]
	}
}

// innerScript returns the shell text that a program would run, if it has any, and how many words come before that.
func (b *sandbox) innerScript(shell interp.HandlerContext, args []string) (text string, at int) {
	first, last := slices.IndexFunc(args, shellName.MatchString), len(args)-1
	if first >= 0 {
		for i := first + 1; i < last; i++ {
			if shellFlag.MatchString(args[i]) {
				return args[i+1], i
			}
		}
		if first == last {
			return standardInput(shell), last
		}
	}
	if written := b.files[args[last]]; written != nil && (first >= 0 || last == 0) {
		return written.String(), last
	}
	if slices.Contains(remoteShells, path.Base(args[0])) && strings.Contains(args[last], " ") {
		return args[last], last
	}
	return "", 0
}

// environment returns, as NAME=value, the exported variables and then those that a wrapper's words set.
func (b *sandbox) environment(shell interp.HandlerContext, wrapper []string) (env []string) {
	var hidden []string
	for _, name := range slices.Sorted(maps.Keys(maps.Collect(shell.Env.Each))) {
		switch v := shell.Env.Get(name); {
		case v.Exported && v.IsSet():
			env = append(env, name+"="+v.String())
		case v.IsSet() && engineEnv.MatchString(name+"="):
			hidden = append(hidden, name)
		}
	}
	if hidden != nil {
		b.note("the script does not export " + strings.Join(hidden, ", ") + ", so the engine does not see that")
	}
	for _, word := range wrapper {
		if m := assignment.FindStringSubmatch(word); m != nil {
			env = append(env, m[1])
		}
	}
	return env
}

// findLauncher returns the engine or router that a command starts, and where its arguments
// begin. The last launcher counts, since an image's name may come before it.
func findLauncher(args []string) (found *dialect, at int) {
	for i, arg := range args {
		if (arg == "serve" || arg == "disaggregated") && i > 0 {
			arg = args[i-1] + " " + arg
		}
		for _, d := range slices.Concat(dialects, []*dialect{&router}) {
			if d.launcher.MatchString(arg) {
				found, at = d, i+1
			}
		}
	}
	return found, at
}
