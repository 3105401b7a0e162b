package browsertest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestEditingTheLoadsRedrawsTheLayer(t *testing.T) {
	b := newTab(t)
	b.openPage("skew-example", "requests=600", "skew=zipf")
	b.click("Edit expert loads")
	const loads = "64, 32, 32, 32, 32, 192, 64, 64"
	b.press("experts", loads)
	b.await("experts", loads)
	b.until(`document.querySelector("#layer").textContent.includes("Rank 5 is the straggler")`)
	b.wantText("#verdict", "expert 5, at 3.00x")
	b.checkLayouts("page-layer")
}

func TestPinningAndRemedies(t *testing.T) {
	b := newTab(t)
	b.openPage("skew-example", "requests=300", "load=64", "output=32")
	before := b.texts(".tiles b")[0]
	b.click("Pin this result")
	b.until(`document.querySelector(".pinned")?.textContent.includes("is pinned")`)

	b.click("Find remedies")
	b.until(`!!document.querySelector(".remedy")`)
	b.checkLayouts("page-remedies")
	promised := strings.TrimSuffix(strings.Fields(b.texts(".gains")[0])[1], ",")
	b.click("Try ")
	b.until(`!!document.querySelector(".pinned dl")`)
	b.wantText(".pinned", fmt.Sprintf("%s → %s %s", before, b.texts(".tiles b")[0], promised))
	b.checkLayouts("page-pinned")

	b.click("Unpin")
	b.until(`!document.querySelector(".pinned")`)
}

func TestComparingWithAnotherDesign(t *testing.T) {
	b := newTab(t)
	b.openPage("skew-example", "requests=300", "engine=sglang")
	b.click("Compare layouts")
	b.click("dwdp8")
	b.await("layouts", "dp8+ep, dwdp8")
	b.wantText("h1", "dp8+ep vs dwdp8")
}

func TestAgentsWithAHostTier(t *testing.T) {
	b := newTab(t)
	b.openPage("tp-vs-ep", "layouts=dp8%2Bep", "load=48", "requests=400")
	b.choose("sessions", "agentic-coding")
	b.await("sessions", "agentic-coding")
	b.wantText(".subtitle", "48 live agentic-coding sessions")
	if len(b.texts("#input:disabled, #output:disabled")) != 2 {
		t.Error("sessions' lengths can be typed")
	}
	b.press("host", "200 GiB")
	b.await("host", "200 GiB")
	b.wantText("#verdict", "host")
	b.checkLayouts("page-agents")
}

func TestPastingACommand(t *testing.T) {
	b := newTab(t)
	b.openPage("skew-example", "requests=300")
	b.click("Paste")
	const command = "vllm serve Qwen/Qwen3-30B-A3B -tp 4 \\\n --max-num-seqs 32 '--x<u>y</u>'"
	b.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf(`void (document.querySelector("#pasted").value = %q)`, command)))
	b.click("Read it")
	b.await("layouts", "tp4")
	b.wantText("h1", "qwen3-30b-a3b on 4 x h100")
	b.wantText("#settings", "engine.max_running_requests = 32")
	b.wantText("#reading", "--x<u>y</u>")
	b.checkLayouts("page-paste")
}
