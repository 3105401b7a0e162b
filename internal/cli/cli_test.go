package cli_test

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"moesim/internal/cli"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"moesim": func() { os.Exit(cli.Main(os.Args[1:], os.Stdout, os.Stderr)) },
	})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:  "testdata/script",
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "fields": fields},
	})
}

// exits STATUS ARGS... runs moesim, and checks its exit status. A refusal prints no answer.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status, err := 0, ts.Exec("moesim", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] || status != 0 && ts.ReadFile("stdout") != "" {
		ts.Fatalf("the exit status is %d, want %s and, unless that is 0, no output", status, args[0])
	}
}

// fields FILE PATH[=JSON]... checks that a document has dotted paths, with lists indexed from 0.
func fields(ts *testscript.TestScript, _ bool, args []string) {
	var doc any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile(args[0])), &doc))
	for _, arg := range args[1:] {
		path, want, compare := strings.Cut(arg, "=")
		value := doc
		for name := range strings.SplitSeq(path, ".") {
			table, _ := value.(map[string]any)
			list, _ := value.([]any)
			if i, err := strconv.Atoi(name); err == nil && i < len(list) {
				value = list[i]
			} else if inner, ok := table[name]; ok {
				value = inner
			} else {
				ts.Fatalf("%s is missing", path)
			}
		}
		if got, _ := json.Marshal(value); compare && string(got) != want {
			ts.Fatalf("%s is %s, want %s", path, got, want)
		}
	}
}

func TestAClosedPipeEndsQuietlyAfterTheFilesAreWritten(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there is no SIGPIPE")
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	reader.Close()
	defer writer.Close()
	var stderr strings.Builder
	folder := t.TempDir()
	cmd := exec.Command("moesim", "place", "toy-ep8", "--out", folder)
	cmd.Stdout, cmd.Stderr = writer, &stderr
	if err := cmd.Run(); err == nil || stderr.String() != "Files are in "+folder+"\n" {
		t.Errorf("it ends with %v and prints %q", err, stderr.String())
	}
}

func TestAFullDiskIsAFailure(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Skip(err)
	}
	defer full.Close()
	for _, command := range []string{"run skew-example --requests 600", "place toy-ep8 --json", "layer", "list", "show h100", "init", "schema"} {
		var stderr strings.Builder
		if status := cli.Main(strings.Fields(command), full, &stderr); status != 1 || !strings.Contains(stderr.String(), "no space left") {
			t.Errorf("%s ends with %d and prints %q", command, status, stderr.String())
		}
	}
}
