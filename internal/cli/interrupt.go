package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

// After Ctrl-C a command has this long to return. Work that cannot look up,
// such as a blocked read or one enormous step, is then left behind.
const (
	grace       = 500 * time.Millisecond
	answerGrace = 5 * time.Second // for a command that still prints and saves what it has
)

// answersInterrupt is the annotation of a command that gets answerGrace.
const answersInterrupt = "answers-interrupt"

// notifyInterrupts catches Ctrl-C, a request to terminate, and the loss of the terminal.
func notifyInterrupts(signals chan<- os.Signal) {
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
}

// execute runs a command line. After a signal it stops waiting for the command
// soon, and after a second one at once. Either way no part of a file is left.
func execute(root *cobra.Command, args []string, signals <-chan os.Signal) (signalled bool, err error) {
	wait := grace
	if cmd, _, err := root.Find(args); err == nil && cmd.Annotations[answersInterrupt] != "" {
		wait = answerGrace
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	ctx, files := withFiles(ctx)
	defer files.close()
	root.SetArgs(args)
	done := make(chan error, 1)
	go func() { done <- root.ExecuteContext(ctx) }()
	select {
	case err := <-done:
		return false, err
	case <-signals:
		cancel()
	}
	select {
	case err := <-done:
		return true, err
	case <-signals:
	case <-time.After(wait):
	}
	return true, ctx.Err()
}
