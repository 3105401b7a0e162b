package cli

import (
	"context"
	"sync"

	"github.com/spf13/cobra"

	"moesim/internal/outdir"
)

// commandFiles is what one command reads, and the folder that it writes to.
// The flags that name inputs add them here, so every command protects them.
type commandFiles struct {
	inputs outdir.Inputs

	mu     sync.Mutex
	dir    *outdir.Dir
	closed bool
}

type filesKey struct{}

func withFiles(ctx context.Context) (context.Context, *commandFiles) {
	files := &commandFiles{inputs: outdir.Inputs{}}
	return context.WithValue(ctx, filesKey{}, files), files
}

func filesOf(cmd *cobra.Command) *commandFiles {
	return cmd.Context().Value(filesKey{}).(*commandFiles)
}

// reads keeps a command from replacing or removing some files. Call it before [output.open].
func reads(cmd *cobra.Command, paths ...string) { filesOf(cmd).inputs.Add(paths...) }

func (f *commandFiles) open(folder string, names []string) (_ *outdir.Dir, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return nil, context.Canceled
	}
	f.dir, err = outdir.Open(folder, names, f.inputs)
	return f.dir, err
}

// close leaves no part of a file, even if the command is still at work.
func (f *commandFiles) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	if f.dir != nil {
		f.dir.Close()
	}
}
