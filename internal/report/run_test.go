package report_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"moesim/internal/report"
	"moesim/scenarios"
	"moesim/sim"
)

func builtinWith(t *testing.T, name, sets string) *scenarios.Resolved {
	t.Helper()
	s, err := scenarios.Load(name)
	for set := range strings.FieldsSeq(sets) {
		if err == nil {
			s, err = s.Set(set)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	r, err := s.Resolve()
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func runDocument(t *testing.T, r *scenarios.Resolved) *report.Run {
	t.Helper()
	result, err := r.Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return report.NewRun(r, result)
}

var garbled = regexp.MustCompile(`NaN|\bInf\b|%!|<nil>|\x1b`)

// checkSummary wants a summary to fit a screen, and to have a pattern however it is wrapped.
func checkSummary(t *testing.T, summary, pattern string) {
	t.Helper()
	lines := strings.Split(summary, "\n")
	tooWide := slices.ContainsFunc(lines, func(line string) bool { return len([]rune(line)) > 100 })
	if len(lines) > 45 || tooWide || garbled.MatchString(summary) || !regexp.MustCompile(pattern).MatchString(strings.Join(strings.Fields(summary), " ")) {
		t.Errorf("want one clean screen with %q, got\n%s", pattern, summary)
	}
}

func TestRunSummaries(t *testing.T) {
	for _, c := range []struct{ name, sets, want string }{
		{"skew-example", "workload.requests=600", `rank 0's experts, the last .* expert 0, at 2\.5.* on rank 0, and costs .* Limited by skew[^.]*\.$`},
		{"skew-example", "", `Steady state from .* Opening burst, left out: the first 256 requests`},
		{"skew-example", "skew.kind=uniform workload.requests=600", "No expert is overloaded"},
		{"skew-example", "workload.input_tokens=40000", "4,000 rejected of 4,000 .* no request could run"},
		{"skew-example", "workload.rate=0.1 workload.requests=20", "too few for a steady state.* with no request to run.* too short to show that it holds"},
		{"skew-example", "workload.rate=1 workload.requests=300", "It keeps up: the load is 3% of its capacity"},
		{"skew-example", "workload.rate=9000 workload.requests=2000 workload.output_tokens=8", "Overloaded: the load is .* times its capacity .* Limited by skew"},
		{"skew-example", "engine.kv_tokens=4096 workload.requests=300", "Limited by KV cache space: requests wait"},
		{"skew-example", "engine.max_running_requests=2 workload.requests=300", "Limited by the batch limit"},
		{"disaggregated", "workload.requests=50", "Decode gives .* prefill takes .* 7 prefill .* side"},
		{"outage", "", `retried Ranks 2 and 3 down for 20\.0 s.* SLO missed \(p99 TTFT.* idle down 0 `},
		{"outage", "faults.0.retry=false", `outage of rank 3's replica at 30s, for 20s .* SLO missed \(\d+ failed of 2,400 requests`},
		{"slow-link", "faults.0.rank=13", "links of rank 13 are slow"},
		{"eplb-too-often", "", "deepep-ll backend; periodic EPLB.* Limited by EPLB's weight moves"},
		{"eplb-static", "", "decode only.* costs next to nothing, as EPLB"},
		{"prefix-routing", "workload.requests=300", "The prefix cache serves"},
		{"popularity-shift", "workload.requests=2000", `10 more .* EPLB rebalances: \d+`},
		{"request-mix", `workload.requests=50 workload.classes.0.name="对话\u001b"`, "TTFT, 对话"},
		{"skew-example", "layout.ep=1 workload.requests=300", "Overloaded [^:]*: expert 0, at .* That costs nothing"},
		{"skew-example", "measure.from=5s workload.requests=600", `Window from 5\.00 to`},
		{"skew-example", "measure.phase=prefill workload.requests=300", `prefill only.*: [\d,]+ input tokens/s a GPU, \$0\.\d+ a million [a-z' ]* Latency`},
		{"skew-example", "workload.rate=0.1 workload.requests=200 slo.ttft_p99=1ms", "The SLO is missed, though on average it keeps up"},
		{"slow-rank", "workload.requests=300", "waiting for rank 3, which a fault slows"},
		{"offload", "model.name=qwen3-32b workload.requests=20", "attention MLP comms .* No rank idles much"},
		{"skew-example", "workload.concurrency=100000 workload.requests=300", "vllm; 300 requests at once"},
		{"skew-example", "workload.rate=30 workload.requests=300 workload.output_tokens=8 measure.phase=decode", "vllm; 30 requests/s.* Decode alone keeps up"},
		{"offload", "workload.requests=20", "with the fetching of offloaded weights"},
		{"elastic-ep", "", `Rank 5 down .* goes from 16 to 15 .* A step's time: .* changes of the expert group \d+%`},
		{"agents", "workload.concurrency=4 workload.requests=100", "nine turns in ten reach .* with the session router, as an unlimited one would"},
	} {
		checkSummary(t, runDocument(t, builtinWith(t, c.name, c.sets)).Summary(), c.want)
	}
}

func TestIdlenessNamesOnlyRanksThatAreUsuallyLast(t *testing.T) {
	doc := runDocument(t, builtinWith(t, "skew-example", "workload.requests=300"))
	for want, shares := range map[string][]float64{
		"rank 2's experts, the last in 60% of layers":     {0.1, 0.1, 0.6, 0.1, 0.1, 0, 0, 0},
		"ranks 1 to 3, one of which is last in 90% of la": {0.1, 0.3, 0.3, 0.3, 0, 0, 0, 0},
		"ranks 0, 7, one of which is last in 80% of laye": {0.4, 0.1, 0.1, 0, 0, 0, 0, 0.4},
		"whose rank varies by layer":                      {0.3, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1},
	} {
		for i, share := range shares {
			doc.Ranks[i].StragglerShare = share
		}
		if got := doc.Idleness(); !strings.Contains(got, want) {
			t.Errorf("shares of %v give %q", shares, got)
		}
	}
}

func TestAVerdictSaysIfAFixedFleetWouldMeetTheSLO(t *testing.T) {
	doc := runDocument(t, builtinWith(t, "autoscaling", "workload.requests=6000"))
	var err error
	if doc.FixedFleets, err = sim.FixedFleets(t.Context(), doc.Resolved.Config, doc.Result); err != nil {
		t.Fatal(err)
	}
	checkSummary(t, doc.Summary(), `up to 20 requests/s.* Fixed (\d+) .* met .* mostly starting up.* A fixed fleet of \d+ replicas would meet`)
}

func TestPlaceAndLayerSummaries(t *testing.T) {
	for _, c := range []struct{ name, place, layer string }{
		{"skew-example", `1 in each layer, whole .* \{0\} \{1\} \{2\} \.\.\. \{7\} .* Fits`, `max/mean 2\.50 .*: expert 0 Rank 0 is the straggler`},
		{"mixtral-80gib", "Does not fit.* These layouts would: tp2", "No rank straggles"},
		{"disaggregated", "On each prefill GPU .* each a 1/2 slice .* On each decode GPU", `Overloaded .*: experts \d.* more`},
		{"decode-unit", `\{0\.\.143\}`, "128 more"},
	} {
		r := builtinWith(t, c.name, "")
		placement, err := sim.Place(r.Config, sim.DefaultTokens)
		if err != nil {
			t.Fatal(err)
		}
		checkSummary(t, (&report.Place{Placement: placement, Resolved: r}).Summary(), c.place)
		layer, err := sim.Layer(r.Config, 0)
		if err != nil {
			t.Fatal(err)
		}
		checkSummary(t, (&report.Layer{LayerResult: layer, Resolved: r}).Summary(), c.layer)
	}
}

func TestCatalogListsOnlyWhatIsAskedFor(t *testing.T) {
	summary := report.NewCatalog([]string{"models"}).Summary()
	if !regexp.MustCompile(`mixtral-8x7b +46\.7B, 12\.9B active, top-2 of 8`).MatchString(summary) || strings.Contains(summary, "h100") {
		t.Error(summary)
	}
}

func TestRequestsAgreeWithTheResultAndReplayAsATrace(t *testing.T) {
	r := builtinWith(t, "request-mix", "workload.requests=200 workload.classes.0.name==cmd()")
	var file bytes.Buffer
	requests := report.NewRequests(&file, r.Config.Workload.Classes)
	r.Config.OnRequest = requests.Add
	doc, path := runDocument(t, r), filepath.Join(t.TempDir(), "requests.csv")
	if err := requests.Close(); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, file.Bytes(), 0o644); err != nil {
		t.Fatal(err)
	}
	rows, err := csv.NewReader(&file).ReadAll()
	if err != nil || len(rows) != 201 {
		t.Fatalf("%d rows: %v", len(rows), err)
	}
	var sum float64
	for _, row := range rows[1:] {
		ttft, _ := strconv.ParseFloat(row[slices.Index(rows[0], "ttft_ms")], 64)
		sum += ttft
		if class := row[slices.Index(rows[0], "class")]; class != "'=cmd()" && class != "summary" {
			t.Fatalf("a class is written %q", class)
		}
	}
	replay := runDocument(t, builtinWith(t, "request-mix", "workload.trace="+path))
	for what, mean := range map[string]float64{"rows": sum / 200, "replay": *replay.TTFT.Mean} {
		if math.Abs(mean / *doc.TTFT.Mean - 1) > 0.01 {
			t.Errorf("mean TTFT is %g ms in the %s, and %g ms in the result", mean, what, *doc.TTFT.Mean)
		}
	}
}

func TestTimelineHasATrackForEachRankWithoutOverlaps(t *testing.T) {
	r := builtinWith(t, "skew-example", "workload.requests=300")
	r.Config.TimelineSteps = []int64{20, 21}
	var file bytes.Buffer
	if err := report.WriteTimeline(&file, runDocument(t, r).Timeline); err != nil {
		t.Fatal(err)
	}
	var trace struct {
		TraceEvents []struct {
			Name, Ph string
			Tid      int
			Ts, Dur  float64
		}
	}
	if err := json.Unmarshal(file.Bytes(), &trace); err != nil {
		t.Fatal(err)
	}
	ends, seen := map[int]float64{}, map[string]bool{}
	for _, e := range trace.TraceEvents {
		if e.Ph == "X" {
			if e.Ts < ends[e.Tid]-0.002 {
				t.Fatalf("%+v starts before %g", e, ends[e.Tid])
			}
			ends[e.Tid], seen[e.Name] = e.Ts+e.Dur, true
		}
	}
	if len(ends) != 8 || !seen["attention"] || !seen["dispatch"] || !seen["gemms"] || !seen["wait"] || !seen["combine"] {
		t.Errorf("%d tracks, with %v", len(ends), seen)
	}
}
