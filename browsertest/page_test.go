package browsertest

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// openPage starts moesim serve and opens its page. When the test ends, Ctrl-C
// must stop the server cleanly although the browser is still connected.
func (b *tab) openPage(start string) (address string) {
	b.Helper()
	server := exec.Command(moesim, "serve", start, "--port", "0")
	server.Stderr = os.Stderr
	stdout, err := server.StdoutPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		if err := errors.Join(server.Process.Signal(os.Interrupt), server.Wait()); server.ProcessState.ExitCode() != 130 {
			b.Error("after Ctrl-C, want status 130:", err)
		}
	})
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	if address = regexp.MustCompile(`http://127\.0\.0\.1:\d+/`).FindString(line); address == "" {
		b.Fatalf("serve printed %q", line)
	}
	b.do(chromedp.Navigate(address))
	b.await("start", start)
	return address
}

// await waits until the answer for a field's value is shown.
func (b *tab) await(field, value string) {
	b.Helper()
	const shown = `new URLSearchParams(location.search).get(%q) === %q && document.querySelector("#answer").ariaBusy === "false"`
	b.do(chromedp.Poll[chromedp.Void](fmt.Sprintf(shown, field, value), chromedp.WithPollingInterval(20*time.Millisecond)))
}

// press sends keys to a control, over any text that it has.
func (b *tab) press(field, keys string) {
	b.Helper()
	b.do(chromedp.Focus(chromedp.CSS("#"+field)), chromedp.Evaluate[chromedp.Void](`document.activeElement.select?.()`), chromedp.KeyEvent(keys))
}

// drawings returns the figures of latency, idle ranks and hot experts.
func (b *tab) drawings() []string {
	return get(b, chromedp.Evaluate[[]string](`["latency-histogram", "rank-time", "expert-load"].map(n => document.querySelector("[data-name=" + n + "] svg").innerHTML)`))
}

func TestDraggingTheSkew(t *testing.T) {
	b := newTab(t)
	address := b.openPage("skew-example")
	b.wantText("#verdict", "expert 0, at 2.50x")
	b.checkLayouts("page")
	skewed := b.drawings()

	track := get(b, chromedp.Evaluate[struct{ Left, Right, Y float64 }](
		`(r => ({Left: r.left, Right: r.right, Y: r.top + r.height / 2}))(document.querySelector("#strength").getBoundingClientRect())`))
	b.do(chromedp.DragAndDropXY((track.Left+track.Right)/2, track.Y, track.Left, track.Y))
	b.await("strength", "0")
	b.wantText("#verdict", "No expert is overloaded")
	for i, drawing := range b.drawings() {
		if drawing == skewed[i] {
			t.Errorf("figure %d did not follow the skew", i)
		}
	}

	b.press("strength", strings.Repeat(kb.ArrowRight, 20))
	b.await("strength", "1")
	if !slices.Equal(b.drawings(), skewed) {
		t.Error("the same skew gave other figures")
	}
	for _, url := range b.requested() {
		if !strings.HasPrefix(url, address) {
			t.Error("the page loads", url)
		}
	}
}

func TestChoosingAScenario(t *testing.T) {
	b := newTab(t)
	b.openPage("skew-example")
	b.press("start", "tp-vs")
	b.await("start", "tp-vs-ep")
	b.wantText("header", "tp8 vs dp8+ep", "deepseek-v3", "concurrency 256")
	b.checkLayouts("page-compare")

	b.press("load", "32") // with no Enter
	b.await("load", "32")
	b.do(chromedp.Reload())
	b.await("load", "32")
	b.wantText("header", "tp8 vs dp8+ep", "concurrency 32")

	b.press("layouts", "tp8"+kb.Enter)
	b.press("model", "qwen3-32b")
	b.await("model", "qwen3-32b")
	b.wantText("h1", "qwen3-32b on 8 x h200")
	if len(b.texts("#strength:disabled")) == 0 {
		t.Error("a dense model's skew can be dragged")
	}
}

func TestALayoutThatFailsOffersOthers(t *testing.T) {
	b := newTab(t)
	b.openPage("mixtral-80gib")
	b.wantText("[role=alert]", "Layouts", "does not fit")
	b.checkLayouts("page-problem")

	b.press("layouts", "tp3"+kb.Enter)
	b.await("layouts", "tp3")
	b.wantText("[role=alert]", "heads")
	if len(b.texts("#layouts[aria-invalid=true]")) == 0 {
		t.Error("the field at fault is not marked")
	}

	b.do(chromedp.Click(chromedp.CSS(`.fitting [value="dp4+ep"]`)))
	b.await("layouts", "dp4+ep")
	b.wantText("h1", "as dp4+ep")
	if len(b.texts("[aria-invalid=true], [role=alert]")) > 0 {
		t.Error("the problem is still shown")
	}
}

func TestTheDownloadedScenarioGivesThePagesAnswer(t *testing.T) {
	b := newTab(t)
	b.openPage("skew-example")
	b.press("gpu", "h200")
	b.press("strength", strings.Repeat(kb.ArrowLeft, 4))
	b.await("strength", "0.8")

	folder := t.TempDir()
	behaviour := cdpbrowser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: folder}
	if _, err := chromedp.CallBrowser(b.ctx, cdpbrowser.SetDownloadBehavior, behaviour); err != nil {
		t.Fatal(err)
	}
	b.do(chromedp.Click(chromedp.CSS("#download-scenario")))
	scenario := filepath.Join(folder, "scenario.toml")
	for _, err := os.Stat(scenario); err != nil; _, err = os.Stat(scenario) {
		b.do(chromedp.Sleep(20 * time.Millisecond)) // this fails at the tab's deadline
	}

	shown := b.texts("h1, #verdict, table")
	b.openReport("run", scenario)
	if again := b.texts("h1, #verdict, table"); !slices.Equal(again, shown) {
		t.Errorf("the page showed\n%q\nand the scenario gives\n%q", shown, again)
	}
}
