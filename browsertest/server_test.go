package browsertest

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// A server is a running moesim serve.
type server struct {
	*exec.Cmd
	address string
}

// startServer starts moesim serve, which stops when the test ends.
func startServer(t testing.TB, start, port string) *server {
	t.Helper()
	s := &server{Cmd: exec.Command(moesim, "serve", start, "--port", port)}
	s.Stderr = os.Stderr
	stdout, err := s.StdoutPipe()
	if err == nil {
		err = s.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.stop(t) })
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	s.address = regexp.MustCompile(`http://127\.0\.0\.1:\d+/`).FindString(line)
	if s.address == "" {
		t.Fatalf("serve printed %q", line)
	}
	return s
}

// stop presses Ctrl-C, which must end the server cleanly although a browser is still connected.
func (s *server) stop(t testing.TB) {
	if s.ProcessState != nil {
		return
	}
	err := errors.Join(s.Process.Signal(os.Interrupt), s.Wait())
	if s.ProcessState.ExitCode() != 130 {
		t.Error("after Ctrl-C, want status 130:", err)
	}
}

// openPage starts moesim serve and opens its page, with any query.
func (b *tab) openPage(start string, query ...string) *server {
	b.Helper()
	s := startServer(b, start, "0")
	b.do(chromedp.Navigate(s.address + "?" + strings.Join(query, "&")))
	b.await("start", start)
	return s
}

// until waits for an expression to be true.
func (b *tab) until(expression string) {
	b.Helper()
	b.do(chromedp.Poll[chromedp.Void](expression, chromedp.WithPollingInterval(20*time.Millisecond)))
}

// click presses the first button that has some text, or that as its label, once there is one.
func (b *tab) click(text string) {
	b.Helper()
	const find = `[...document.querySelectorAll("button")].find(e => e.checkVisibility() && !e.disabled && (e.ariaLabel ?? e.textContent).startsWith(%q))`
	button := fmt.Sprintf(find, text)
	b.until("!!" + button)
	b.do(chromedp.Evaluate[chromedp.Void](button + ".click()"))
}

// inSight reports whether an element is shown within the window.
func (b *tab) inSight(selector string) bool {
	const within = `(e => e?.checkVisibility() && e.getBoundingClientRect().top >= 0 && e.getBoundingClientRect().bottom <= innerHeight)`
	return get(b, chromedp.Evaluate[bool](fmt.Sprintf(`!!%s(document.querySelector(%q))`, within, selector)))
}

// await waits until the answer for a field's value is shown.
func (b *tab) await(field, value string) {
	b.Helper()
	const shown = `new URLSearchParams(location.search).get(%q) === %q && document.querySelector("#answer").ariaBusy === "false"`
	b.until(fmt.Sprintf(shown, field, value))
}

// press sends keys to a control, over any text that it has.
func (b *tab) press(field, keys string) {
	b.Helper()
	b.do(chromedp.Focus(chromedp.CSS("#"+field)), chromedp.Evaluate[chromedp.Void](`document.activeElement.select?.()`), chromedp.KeyEvent(keys))
}

// setValue is a statement that gives a control a value, as one choice or one paste does.
const setValue = `{
	const control = document.getElementById(%q);
	control.value = %q;
	for (const type of ["input", "change"]) control.dispatchEvent(new Event(type, { bubbles: true }));
}`

// choose sets a control in one step. On a busy machine, keys come slowly enough for each to be a change of its own.
func (b *tab) choose(field, value string) {
	b.Helper()
	b.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf(setValue, field, value) + "; undefined"))
}
