package cli

import (
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// barDelay is how long work may take before a bar appears.
const barDelay = 500 * time.Millisecond

// progress draws a bar on standard error, if that is a terminal and the work is long.
type progress struct {
	terminal *os.File // nil if there is none
	label    string
	start    time.Time

	mu  sync.Mutex
	bar *progressbar.ProgressBar
}

func newProgress(cmd *cobra.Command, label string) *progress {
	p := &progress{label: label, start: time.Now()}
	if f, ok := cmd.ErrOrStderr().(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		p.terminal = f
	}
	return p
}

// set shows the share of the work that is done. It is safe for concurrent use.
func (p *progress) set(fraction float64) {
	if p.terminal == nil || time.Since(p.start) < barDelay {
		return
	}
	const steps = 1000
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar == nil {
		p.bar = progressbar.NewOptions(steps, progressbar.OptionSetWriter(p.terminal), progressbar.OptionSetDescription(p.label),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetPredictTime(false))
	}
	_ = p.bar.Set(min(int(fraction*steps), steps-1)) // a terminal that has gone needs no bar
}

// clear removes the bar.
func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
