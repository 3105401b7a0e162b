package cli

import (
	"context"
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

// execute runs a command line, and stops waiting for it soon after ctx ends.
func execute(ctx context.Context, root *cobra.Command, args []string) error {
	wait := grace
	if cmd, _, err := root.Find(args); err == nil && cmd.Annotations[answersInterrupt] != "" {
		wait = answerGrace
	}
	root.SetArgs(args)
	done := make(chan error, 1)
	go func() { done <- root.ExecuteContext(ctx) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(wait):
		return ctx.Err()
	}
}
