package moesim_test

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"moesim/input"
	"moesim/internal/calibration"
	"moesim/internal/cli"
	"moesim/scenarios"
)

// A page is the text of a Markdown file.
type page string

var fence = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")

func readPage(t *testing.T, path string) page {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return page(strings.ReplaceAll(string(text), "\r\n", "\n"))
}

// eachPage runs a subtest for each page of the documentation.
func eachPage(t *testing.T, test func(t *testing.T, path string, p page)) {
	top, _ := filepath.Glob("*.md")
	manual, _ := filepath.Glob("docs/*.md")
	if len(top) == 0 || len(manual) == 0 {
		t.Fatal("the documentation is missing")
	}
	for _, path := range slices.Concat(top, manual) {
		t.Run(filepath.Base(path), func(t *testing.T) { test(t, path, readPage(t, path)) })
	}
}

// blocks returns the code blocks in one language.
func (p page) blocks(language string) (all []string) {
	for _, match := range fence.FindAllStringSubmatch(string(p), -1) {
		if match[1] == language {
			all = append(all, match[2])
		}
	}
	return all
}

func (p page) prose() string { return fence.ReplaceAllString(string(p), "") }

// anchors returns the names that GitHub gives the headings.
func (p page) anchors() (all []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, match := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(p.prose(), -1) {
		all = append(all, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return all
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A command is one use of moesim in a shell script.
type command struct {
	args   []string
	output string // the file after >, if any
	// flagsOnly marks a command that the tests cannot afford to run: serve, which
	// never ends, and any whose comment starts with "needs" (files) or "takes" (long).
	flagsOnly bool
}

// commandsIn returns a script's uses of moesim, however it is started.
func commandsIn(t *testing.T, script string) (all []command) {
	t.Helper()
	file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(script), "")
	must(t, err)
	excused := map[uint]bool{} // by line
	excuse := regexp.MustCompile(`^ *(needs|takes)\b`)
	for node := range syntax.Preorder(file) {
		if comment, ok := node.(*syntax.Comment); ok {
			excused[comment.Pos().Line()] = excuse.MatchString(comment.Text)
		}
	}
	for node := range syntax.Preorder(file) {
		if statement, ok := node.(*syntax.Stmt); ok {
			if c := commandOf(t, statement); len(c.args) > 0 {
				c.flagsOnly = c.args[0] == "serve" || excused[statement.End().Line()]
				all = append(all, c)
			}
		}
	}
	return all
}

func commandOf(t *testing.T, statement *syntax.Stmt) (c command) {
	t.Helper()
	call, ok := statement.Cmd.(*syntax.CallExpr)
	if !ok {
		return c
	}
	for _, program := range [][]string{{"moesim"}, {"./moesim"}, {"go", "run", "./cmd/moesim"}} {
		n := min(len(program), len(call.Args))
		if slices.EqualFunc(call.Args[:n], program, func(w *syntax.Word, s string) bool { return w.Lit() == s }) {
			args, err := expand.Fields(nil, call.Args[n:]...)
			must(t, err)
			c.args = args
		}
	}
	for _, redirect := range statement.Redirs {
		if redirect.Op == syntax.RdrOut && filepath.Base(redirect.Word.Lit()) == redirect.Word.Lit() {
			c.output = redirect.Word.Lit()
		}
	}
	return c
}

// run returns what the command prints, and wants it to succeed.
func (c command) run(t *testing.T) string {
	t.Helper()
	args := c.args
	if c.flagsOnly {
		args = append(slices.Clone(args), "--help") // which comes after the flags are parsed
	}
	var stdout, stderr strings.Builder
	if status := cli.Main(args, &stdout, &stderr); status != 0 {
		t.Errorf("moesim %s ends with status %d:\n%s", strings.Join(c.args, " "), status, &stderr)
	}
	if c.output != "" && !c.flagsOnly {
		must(t, os.WriteFile(c.output, []byte(stdout.String()), 0o644))
	}
	return stdout.String()
}

// A page's commands run in order, in a folder that holds only a copy of examples/.
func TestDocumentedCommandsRun(t *testing.T) {
	eachPage(t, func(t *testing.T, _ string, p page) {
		folder := t.TempDir()
		must(t, os.CopyFS(filepath.Join(folder, "examples"), os.DirFS("examples")))
		t.Chdir(folder)
		for _, script := range p.blocks("sh") {
			for _, c := range commandsIn(t, script) {
				c.run(t)
			}
		}
	})
}

// A block of TOML is a scenario, unless its first line names a calibration.
func TestDocumentedScenariosResolve(t *testing.T) {
	eachPage(t, func(t *testing.T, _ string, p page) {
		for _, text := range p.blocks("toml") {
			path := filepath.Join(t.TempDir(), "block.toml")
			must(t, os.WriteFile(path, []byte(text), 0o644))
			open := openScenario
			if strings.HasPrefix(text, "# calibration.toml") {
				open = openCalibration
			}
			if err := open(path); err != nil && !onlyMissingFiles(err) {
				t.Errorf("%v, in\n%s", err, text)
			}
		}
	})
}

// onlyMissingFiles reports whether a block lacks nothing but the reader's own files.
func onlyMissingFiles(err error) bool {
	problems := input.Problems(err)
	return len(problems) > 0 && !slices.ContainsFunc(problems, func(p *input.Problem) bool { return p.Msg != "no such file" })
}

func openScenario(path string) error {
	scenario, err := scenarios.Load(path)
	if err != nil {
		return err
	}
	resolved, err := scenario.Resolve()
	if err != nil {
		return err
	}
	return resolved.Config.Validate()
}

func openCalibration(path string) error {
	_, err := calibration.Read(path)
	return err
}

func TestRelativeLinksResolve(t *testing.T) {
	eachPage(t, func(t *testing.T, path string, p page) {
		for _, match := range regexp.MustCompile(`\]\(([^) ]+)\)`).FindAllStringSubmatch(p.prose(), -1) {
			link, err := url.Parse(match[1])
			must(t, err)
			if link.IsAbs() {
				continue
			}
			target := path
			if link.Path != "" {
				target = filepath.Join(filepath.Dir(path), link.Path)
			}
			if _, err := os.Stat(target); err != nil {
				t.Error(err)
			} else if link.Fragment != "" && !slices.Contains(readPage(t, target).anchors(), link.Fragment) {
				t.Errorf("%s has no heading for #%s", target, link.Fragment)
			}
		}
	})
}

func TestEveryCommandHasExamplesWithItsOwnFlags(t *testing.T) {
	help := command{args: []string{"--help"}}.run(t)
	_, list, _ := strings.Cut(help, "Available Commands:\n")
	list, _, found := strings.Cut(list, "  help ") // the rest are cobra's
	if !found {
		t.Fatalf("no commands in\n%s", help)
	}
	for line := range strings.Lines(list) {
		name := strings.Fields(line)[0]
		_, examples, _ := strings.Cut(command{args: []string{name, "--help"}}.run(t), "Examples:\n")
		examples, _, _ = strings.Cut(examples, "\n\n")
		commands := commandsIn(t, examples)
		if len(commands) == 0 {
			t.Errorf("%s has no examples", name)
		}
		for _, c := range commands {
			c.flagsOnly = true
			c.run(t)
		}
	}
}
