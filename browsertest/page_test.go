package browsertest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// drawings returns the figures of latency, idle ranks and hot experts.
func (b *tab) drawings() []string {
	return get(b, chromedp.Evaluate[[]string](`["latency-histogram", "rank-time", "expert-load"].map(n => document.querySelector("[data-name=" + n + "] svg").innerHTML)`))
}

func TestDraggingTheSkew(t *testing.T) {
	b := newTab(t)
	address := b.openPage("skew-example").address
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
	b.choose("start", "tp-vs-ep")
	b.await("start", "tp-vs-ep")
	b.wantText("header", "tp8 vs dp8+ep", "deepseek-v3", "concurrency 256")
	b.checkLayouts("page-compare")

	b.press("load", "32") // with no Enter
	b.await("load", "32")
	b.do(chromedp.Reload())
	b.await("load", "32")
	b.wantText("header", "tp8 vs dp8+ep", "concurrency 32")

	b.press("layouts", "tp8"+kb.Enter)
	b.choose("model", "qwen3-32b")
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

// download presses a button, and returns the path of the file that it saves.
func (b *tab) download(button, name string) string {
	folder := b.TempDir()
	behaviour := cdpbrowser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: folder}
	if _, err := chromedp.CallBrowser(b.ctx, cdpbrowser.SetDownloadBehavior, behaviour); err != nil {
		b.Fatal(err)
	}
	b.do(chromedp.Click(chromedp.CSS(button)))
	path := filepath.Join(folder, name)
	for _, err := os.Stat(path); err != nil; _, err = os.Stat(path) {
		b.do(chromedp.Sleep(20 * time.Millisecond)) // this fails at the tab's deadline
	}
	return path
}

// figures returns the words and numbers of the report.
func (b *tab) figures() []string { return b.texts("h1, .subtitle, #verdict, table") }

func TestADownloadRepeatsThePagesFigures(t *testing.T) {
	for _, c := range []struct{ command, start, query, field, keys, value string }{
		{"run", "skew-example", "gpu=h200&set=model.kv=fp8", "strength", strings.Repeat(kb.ArrowLeft, 4), "0.8"},
		{"compare", "tp-vs-ep", "output=64", "load", "32, 256, 2048" + kb.Enter, "32, 256, 2048"},
	} {
		t.Run(c.command, func(t *testing.T) {
			b := newTab(t)
			b.openPage(c.start, c.query)
			b.press(c.field, c.keys)
			b.await(c.field, c.value)
			shown := b.figures()
			scenario, report := b.download("#download-scenario", "scenario.toml"), b.download("#download-report", "report.html")

			b.openReport(c.command, scenario)
			if again := b.figures(); !slices.Equal(again, shown) {
				t.Errorf("the page showed\n%q\nand the scenario gives\n%q", shown, again)
			}
			b.do(chromedp.Navigate("file://" + report))
			if again := b.figures(); !slices.Equal(again, shown) {
				t.Errorf("the page showed\n%q\nand its report\n%q", shown, again)
			}
		})
	}
}

func TestBackAndForwardRestoreResults(t *testing.T) {
	b := newTab(t)
	b.openPage("skew-example", "requests=600")
	type step struct {
		field, value string
		shown        []string
	}
	var steps []step
	view := func() []string {
		const controls = `[document.title, ...[...document.forms.scenario.elements].map(e => e.value ?? "")]`
		return append(b.figures(), get(b, chromedp.Evaluate[[]string](controls))...)
	}
	reached := func(field, value string) {
		b.await(field, value)
		steps = append(steps, step{field, value, view()})
	}
	reached("load", "256")
	b.choose("load", "32")
	reached("load", "32")
	b.wantText("title", "mixtral-8x7b", "dp8+ep", "concurrency 32")
	b.choose("start", "outage")
	reached("start", "outage")
	b.click("Remove faults")
	reached("unset", "faults")

	move := func(by, to int) {
		b.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf("history.go(%d)", by)))
		b.until(fmt.Sprintf(`navigation.currentEntry.index === navigation.entries().length - %d`, len(steps)-to))
		b.until(`location.search === "?" + document.querySelector("[data-state]").dataset.state`)
		b.await(steps[to].field, steps[to].value)
		if shown := view(); !slices.Equal(shown, steps[to].shown) {
			t.Errorf("step %d showed\n%q\nand now\n%q", to, steps[to].shown, shown)
		}
	}
	for to := len(steps) - 2; to >= 0; to-- {
		move(-1, to)
	}
	for to := 1; to < len(steps); to++ {
		move(1, to)
	}
}

func TestABuiltInsOtherSettingsCanBeRemoved(t *testing.T) {
	b := newTab(t)
	b.openPage("eplb-static", "gpu=h200", "load=64", "requests=200", "colour=red")
	b.wantText("#settings", "colour", "layout.all2all = nvl-one-sided", "Only decode is simulated")
	b.checkLayouts("page-settings")
	b.click("Remove layout.all2all")
	b.await("unset", "layout.all2all")
	b.wantText(".subtitle", "decode only")

	b.click("Simulate whole requests")
	b.until(`!document.querySelector(".subtitle").textContent.includes("decode only")`)
	b.click("balance.redundant_experts")
	b.press("assignment", "balance.redundant_experts=64"+kb.Enter)
	b.await("set", "balance.redundant_experts=64")
	b.wantText(".subtitle", "64 redundant experts")
}

func TestAPhoneShowsAProblemAtItsField(t *testing.T) {
	b := newTab(t)
	b.do(chromedp.EmulateViewport(390, 844))
	b.openPage("skew-example", "requests=1600")
	b.press("load", "1,500"+kb.Enter)
	b.await("load", "1,500")
	b.wantText("#scenario .problem", "thousands")
	if !b.inSight("#scenario .problem") || !b.inSight("#status.failure") {
		t.Error("the problem is out of sight")
	}
	b.click("Use 1500")
	b.await("load", "1500")
	b.wantText(".subtitle", "concurrency 1,500")
	if b.inSight("#scenario .problem") {
		t.Error("the problem is still shown")
	}
}

func TestAResultIsMarkedStaleWhileTheServerIsGone(t *testing.T) {
	b := newTab(t)
	b.expected = "net::ERR_"
	s := b.openPage("skew-example", "requests=600")
	s.stop(t)
	b.press("load", "32"+kb.Enter)
	b.until(`getComputedStyle(document.querySelector("#answer")).opacity < 0.5 && document.querySelector("#answer").ariaBusy === "false"`)
	if !b.inSight("#gone") || len(b.texts(".downloads :enabled")) > 0 {
		t.Error("the page does not say that the server is gone")
	}

	startServer(t, "skew-example", strings.Trim(strings.Split(s.address, ":")[2], "/"))
	b.click("Try again")
	b.await("load", "32")
	b.wantText("body:not(.stale) .subtitle", "concurrency 32")
}
