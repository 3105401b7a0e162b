package browsertest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/chromedp/cdproto/performance"
	"github.com/chromedp/chromedp"
)

// timeChange sets a control, and leaves in "took" the milliseconds until its answer has been painted.
const timeChange = `{
	window.took = 0;

	const began = performance.now();
	new MutationObserver((_, observer) => {
		observer.disconnect();
		requestAnimationFrame(() => setTimeout(() => (window.took = performance.now() - began)));
	}).observe(document.querySelector("#answer"), { childList: true });
}` + setValue

// cpuSeconds returns the CPU time of the page's own thread, which unlike the clock does not grow on a busy machine.
func (b *tab) cpuSeconds() float64 {
	_, err := chromedp.Call(b.ctx, performance.Enable, performance.EnableParams{})
	if err != nil {
		b.Fatal(err)
	}
	result, err := chromedp.Call(b.ctx, performance.GetMetrics, struct{}{})
	if err != nil {
		b.Fatal(err)
	}
	return result.Metrics[slices.IndexFunc(result.Metrics, func(m *performance.Metric) bool { return m.Name == "ThreadTime" })].Value
}

// BenchmarkChange times a change from its event until its answer is on the screen. The target is 300 ms.
// No skew or load comes twice within twenty changes, so the server has no routed samples for a new skew.
func BenchmarkChange(b *testing.B) {
	for _, start := range []string{"skew-example", "tp-vs-ep"} {
		for field, value := range map[string]func(i int) string{
			"strength": func(i int) string { return fmt.Sprintf("%.2f", 1.05+0.05*float64(i%20)) },
			"load":     func(i int) string { return fmt.Sprint(200 + 5*(i%20)) },
		} {
			b.Run(start+"/"+field, func(b *testing.B) {
				page := newTab(b)
				s := page.openPage(start)
				var times []float64
				before := page.cpuSeconds()
				for b.Loop() {
					page.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf(timeChange, field, value(len(times)))))
					page.until("took > 0")
					times = append(times, get(page, chromedp.Evaluate[float64]("took")))
				}
				b.ReportMetric(1000*(page.cpuSeconds()-before)/float64(len(times)), "page-cpu-ms")
				page.wantText("#status", "Simulated in")
				s.stop(b)
				slices.Sort(times)
				b.ReportMetric(times[len(times)/2], "median-ms")
				b.ReportMetric(times[len(times)-1], "worst-ms")
				// The server has also started, and answered the page as it opened.
				cpu := s.ProcessState.UserTime() + s.ProcessState.SystemTime()
				b.ReportMetric(float64(cpu.Milliseconds())/float64(len(times)+1), "server-cpu-ms")
			})
		}
	}
}
