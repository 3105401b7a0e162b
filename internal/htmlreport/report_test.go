package htmlreport

import (
	"context"
	"errors"
	"fmt"
	"html"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"moesim/internal/layout"
	"moesim/internal/report"
	"moesim/internal/sensitivity"
	"moesim/plots"
	"moesim/scenarios"
	"moesim/sim"
	"moesim/study/compare"
	"moesim/study/plan"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func example(assignments ...string) scenarios.Scenario {
	s := must(scenarios.Load("skew-example"))
	for _, assignment := range append([]string{"workload.requests=300"}, assignments...) {
		s = must(s.Set(assignment))
	}
	return s
}

func runOf(t testing.TB, s scenarios.Scenario) *report.Run {
	r := must(s.Resolve())
	return report.NewRun(r, must(r.Run(t.Context())))
}

func written(t *testing.T, r *Report) string {
	t.Helper()
	var b strings.Builder
	if err := r.Write(t.Context(), &b); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

// wantInOrder checks that a document says some things, one after another.
func wantInOrder(t *testing.T, document string, parts ...string) {
	t.Helper()
	rest := html.UnescapeString(document)
	for _, part := range parts {
		_, after, found := strings.Cut(rest, part)
		if !found {
			t.Fatalf("%q is missing, or out of order", part)
		}
		rest = after
	}
}

func TestRunHasTheSummaryAndEveryFigureOnce(t *testing.T) {
	doc := runOf(t, example("balance.eplb=static", "balance.redundant_experts=8"))
	doc.Sensitivity = must(sensitivity.Of(t.Context(), doc.Resolved.Config, doc.Result))
	page := written(t, Run(doc))
	wantInOrder(t, page, "Limited by", doc.Totals()[0], doc.Idleness(), doc.SkewLines()[1], "<svg", doc.Sensitivity[0].Name, "What each GPU holds",
		doc.Trust.Summary, doc.Header.Warnings[0], doc.Resolved.TOML(), doc.Resolved.Config.Serve.GPU.Unverified, "<dt>hbm_bandwidth</dt>")
	for _, f := range plots.Run(doc.Result) {
		if n := strings.Count(page, `data-name="`+f.Name+`"`); n != 1 {
			t.Errorf("%s is drawn %d times", f.Name, n)
		}
	}
	if written(t, Run(doc)) != page {
		t.Error("a second report differs")
	}
}

func TestOnePhaseShowsOnlyWhatAppliesToIt(t *testing.T) {
	for phase, c := range map[string]struct{ has, lacks []string }{
		"prefill": {[]string{"input tokens/s a GPU", "TTFT p99", "a million input tokens"}, []string{"TPOT", "ITL", "output tokens"}},
		"decode":  {[]string{"output tokens/s a GPU", "TPOT p99", "ITL p99", "before prefill is paid for"}, []string{"TTFT", "<dt>Cost"}},
	} {
		s := example("measure.phase="+phase, "compare.layouts=tp8,dp8+ep", "workload.concurrency=16")
		run, _, _ := strings.Cut(written(t, Run(runOf(t, s))), `id="trust"`)
		wantInOrder(t, run, c.has...)
		comparison := report.NewCompare(must(compare.Run(t.Context(), compare.Request{Scenario: s, Seeds: 1})))
		sides, _, _ := strings.Cut(written(t, Compare(comparison)), `id="trust"`)
		for _, text := range c.lacks {
			if strings.Contains(run, text) || strings.Contains(sides, text) {
				t.Errorf("a report of %s alone has %q", phase, text)
			}
		}
	}
}

func TestPromptsArePricedByTheGPUsThatReadThem(t *testing.T) {
	doc := runOf(t, example("measure.phase=prefill", "cluster.price_per_hour=3600"))
	want := report.Dollars(new(1e6 / *doc.Sides[0].InputTokensPerSPerGPU)) // at a dollar a second
	if got := costTiles(doc.Result)[0].Value; got != want {
		t.Errorf("a million input tokens cost %s, want %s", got, want)
	}
}

func TestWhatARunWasMadeToShowComesFirst(t *testing.T) {
	for builtin, parts := range map[string][]string{
		"outage":         {"<dt>SLO", "and down", "Ranks 2 and 3 down for 20.0 s", "<h2>Over time"},
		"eplb-too-often": {"<h2>Over time", "EPLB rebalance"},
		"priorities":     {"priority scheduling", "<h2>Classes", `data-name="latency-by-class"`},
		"autoscaling":    {"<dt>GPU-hours", "<h2>Autoscaling", `data-name="replicas"`},
		"kv-offload":     {"in host memory", "<dt>Cache hits", "<h2>Prefix cache", "Host", `data-name="cache-tiers"`},
	} {
		s := must(must(scenarios.Load(builtin)).Set("workload.requests=1600"))
		wantInOrder(t, written(t, Run(runOf(t, s))), append(parts, "<h2>At a glance")...)
	}
}

func TestACardNamesItsRowAndEachFigure(t *testing.T) {
	got := newTable("", []string{"load", "layout", "p99"}, [][]string{{"8", "tp8", "*1"}, {"", "dp8", "2"}}).Rows[1]
	if want := []cell{{"8", "load", "name ditto"}, {"dp8", "layout", "name"}, {"2", "p99", "number"}}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestRunInWhichNoRequestFits(t *testing.T) {
	page := written(t, Run(runOf(t, example("engine.kv_tokens=64"))))
	wantInOrder(t, page, "no request could run", "300 rejected")
	for _, junk := range []string{"NaN", "ZgotmplZ"} {
		if strings.Contains(page, junk) {
			t.Errorf("the report has %s", junk)
		}
	}
}

func TestCompareOverTwoKeysWithALayoutThatFails(t *testing.T) {
	doc := report.NewCompare(must(compare.Run(t.Context(), compare.Request{
		Scenario: example("compare.layouts=tp8,dp8+ep,tp1", "compare.concurrency=8,64"),
		Sweeps:   []compare.Axis{{Key: "cluster.gpu", Values: []string{"h100", "a100"}}},
		Seeds:    1,
	})))
	wantInOrder(t, written(t, Compare(doc)), doc.Failures()[0], "Throughput", "Winners", doc.Caveat(), "<svg",
		"8 × a100 as tp8", "8 × a100 as dp8+ep", doc.TrustLines()[0], doc.TrustLines()[1], "GPU <b>h100</b>", "GPU <b>a100</b>")
}

func TestPlanWithAndWithoutAPick(t *testing.T) {
	search := func(gpus int, tpot string) *report.Plan {
		s := scenarios.Scenario{}.With("",
			scenarios.Setting{Key: "slo.tpot_p99", Value: tpot}, scenarios.Setting{Key: "workload.rate", Value: 4}, scenarios.Setting{Key: "workload.output_tokens", Value: 8})
		return report.NewPlan(must(plan.Search(t.Context(), plan.Request{Scenarios: []scenarios.Scenario{s}, MaxGPUs: gpus, MaxPP: 1, Aggregated: true})))
	}
	found := search(2, "100ms")
	wantInOrder(t, written(t, Plan(found)), found.Verdict()[0], found.Losers()[0], `data-name="frontier"`, found.Best.LaunchCommand,
		found.CalibrateCommand(), "2 × h100 as "+found.Best.Layout, "Scenario of the pick")
	for _, line := range found.TrustLines() {
		if !strings.HasPrefix(line, "2 x h100 as ") {
			t.Errorf("a line on trust names no deployment: %q", line)
		}
	}
	for _, c := range found.Candidates {
		c.Result.Trust.Validated = c == found.Best
	}
	if len(found.Candidates) < 2 || !Plan(found).content.Trust.Validated {
		t.Errorf("the badge goes by the losers among %d candidates", len(found.Candidates))
	}
	wantInOrder(t, written(t, Plan(found)), `data-name="frontier"`, "SLO: p99 TPOT 100ms")
	missed := search(2, "1ms")
	wantInOrder(t, written(t, Plan(missed)), missed.Verdict()[0], missed.Verdict()[1], "Scenario of the nearest miss")
	tooFew := search(1, "100ms")
	wantInOrder(t, written(t, Plan(tooFew)), tooFew.Verdict()[0])

	found.Partial, found.Best.Confirmed, found.Best.Result = true, false, nil // interrupted early
	found.Candidates, found.Frontier = found.Candidates[:1], nil
	wantInOrder(t, written(t, Plan(found)), "Partial", found.Best.LaunchCommand)
}

func TestBadgeNeedsEveryResultValidated(t *testing.T) {
	measured := &sim.Result{Trust: sim.Trust{Validated: true}}
	partly := &sim.Result{Trust: sim.Trust{Unvalidated: []string{"faults"}}}
	for want, results := range map[string][]*sim.Result{"yes": {measured}, "partly": {measured, partly}, "one of two": {{}, measured}, "none": nil} {
		if got := newTrust(nil, results...).Validated; got != (want == "yes") {
			t.Errorf("%s: validated is %v", want, got)
		}
	}
}

func TestWritingStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Run(runOf(t, example())).Write(ctx, io.Discard); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestDiagramNumbersGPUsAsTheResultDoes(t *testing.T) {
	doc := runOf(t, example("prefill=2xtp2"))
	for _, side := range must(deployments(Run(doc).configs))[0].Sides {
		_, numbers := census(side.Groups)
		for _, n := range numbers {
			if role := doc.Ranks[n].Role; !strings.EqualFold(string(role), side.Role) {
				t.Errorf("GPU %d is drawn under %s, and is a %s rank", n, side.Role, role)
			}
		}
		total := 0.0
		for _, s := range side.Memory {
			total += s.GiB
		}
		if hbm := doc.Resolved.Config.Serve.GPU.HBM.GiB(); math.Abs(total-hbm) > 1e-6 {
			t.Errorf("%s memory sums to %g GiB of %g", side.Role, total, hbm)
		}
	}
}

// census reads a diagram as a person would: the GPUs that it stands for, and the numbers that it shows.
func census(nodes []node) (gpus int, numbers []int) {
	each := 1
	for _, n := range nodes {
		var number int
		switch label := strings.ReplaceAll(n.Label, ",", ""); n.Kind {
		case "gpu":
			must(fmt.Sscanf(label, "GPU %d", &number))
			gpus, numbers = gpus+1, append(numbers, number)
		case "gap":
			must(fmt.Sscanf(label, "%d more", &number))
			gpus += number * each
		default:
			var inner []int
			each, inner = census(n.Children)
			gpus, numbers = gpus+each, append(numbers, inner...)
		}
	}
	return gpus, numbers
}

func TestDiagramAccountsForEveryGPU(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		degree := func(name string, most int) int { return rapid.IntRange(1, most).Draw(t, name) }
		l := layout.Layout{TP: degree("tp", 16), DP: degree("dp", 320), PP: degree("pp", 4), Replicas: degree("replicas", 40)}.WithDefaults()
		gpus, numbers := census(new(diagram).draw(levels(l, rapid.Bool().Draw(t, "moe")), 0))
		if gpus != l.GPUs() || len(numbers) > drawnGPUs || l.GPUs() <= drawnGPUs && len(numbers) != gpus {
			t.Fatalf("%s is drawn as %d GPUs, showing %v", l, gpus, numbers)
		}
	})
}

func BenchmarkWriteRun(b *testing.B) {
	doc := runOf(b, must(scenarios.Load("tp-vs-ep")))
	for b.Loop() {
		if err := Run(doc).Write(b.Context(), io.Discard); err != nil {
			b.Fatal(err)
		}
	}
}
