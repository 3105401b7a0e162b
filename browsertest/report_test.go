package browsertest

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"
)

// openReport runs a command with --out, and opens the report that it writes.
func (b *tab) openReport(args ...string) {
	b.Helper()
	folder := b.TempDir()
	if output, err := exec.Command(moesim, append(args, "--out", folder, "--format", "svg")...).CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	b.do(chromedp.Navigate("file://" + filepath.Join(folder, "report.html")))
}

func TestReports(t *testing.T) {
	for _, c := range []struct {
		name           string
		args           []string
		verdict, holds []string
	}{
		{"run", []string{"run", "skew-example"}, []string{"Limited by", "expert 0, at 2.50x"}, []string{"attention 7", "1 expert"}},
		{"one-gpu", []string{"run", "--model", "llama-3.1-8b", "--requests", "200"}, []string{"200 requests"}, []string{"1 × h100 as tp1"}},
		{
			"two-sides",
			[]string{"run", "--model", "deepseek-v3", "--gpu", "h200", "--layout", "4xtp8xpp2/dp256+ep", "--concurrency", "512", "--requests", "600", "--output", "32"},
			[]string{"output tokens/s a GPU"},
			[]string{"Prefill: 64 × h200", "Decode: 256 × h200", "GPU 255", "3 more replicas", "1 more pipeline stage"},
		},
		{
			"compare",
			[]string{"compare", "tp-vs-ep", "--seeds", "2", "--concurrency", "8,64,1024", "--requests", "1100"},
			[]string{"Throughput", "tp8 wins", "dp8+ep wins"},
			[]string{"as tp8", "1/8 of 256 experts", "as dp8+ep", "32 experts"},
		},
		{
			"outage",
			[]string{"run", "outage", "--requests", "1600"},
			[]string{"Ranks 2 and 3 down for 20.0 s", "and down"},
			[]string{"replica 3"},
		},
		{
			"explain",
			[]string{"explain", "skew-example", "--requests", "300", "--concurrency", "32", "--output", "16"},
			[]string{"Limited by"},
			[]string{"1 expert"},
		},
		{
			"plan",
			[]string{"plan", "--gpus", "h100,h200", "--max-gpus", "2", "--rate", "4", "--output", "16", "--tpot", "100ms"},
			[]string{"to be measured"},
			[]string{"KV cache"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := newTab(t)
			b.openReport(c.args...)
			b.wantText(".report > section:first-of-type", c.verdict...)
			b.wantText("#gpus", c.holds...)
			b.wantText("#assumptions", "[workload]", "Unverified")
			if headings := b.texts("h2"); !slices.Equal(headings[len(headings)-3:], []string{"What each GPU holds", "How far to trust it", "Assumptions"}) {
				t.Errorf("the sections are %q", headings)
			}
			if len(b.texts("figure svg")) == 0 {
				t.Error("there are no figures")
			}
			b.checkLayouts(c.name)
			pdf := get(b, chromedp.PrintToPDF(chromedp.PDFPaper(chromedp.PaperA4)))
			b.keep(c.name+".pdf", pdf)
			if pages := bytes.Count(pdf, []byte("/Type /Page\n")); pages < 2 || pages > 10 {
				t.Errorf("it prints on %d pages", pages)
			}
			if urls := b.requested(); len(urls) != 1 {
				t.Errorf("it loads more than itself: %q", urls)
			}
		})
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const name = `<i id="marked">R&D</i>`
	b := newTab(t)
	b.openReport("run", "--requests", "100", "--gpu", name,
		"--set", "cluster.hbm=200GiB", "--set", "cluster.hbm_bandwidth=4TB/s", "--set", "cluster.bf16_flops=1000TFLOP/s")
	b.wantText("h1", name)
	b.wantText("#gpus", name)
	if len(b.texts("#marked")) > 0 {
		t.Error("a GPU's name became an element")
	}
}
