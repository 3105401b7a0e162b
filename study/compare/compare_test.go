package compare

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"moesim/input"
	"moesim/scenarios"
)

const quick = "workload.requests=60 workload.output_tokens=10..30 "

func scenario(t *testing.T, s scenarios.Scenario, settings string) scenarios.Scenario {
	t.Helper()
	for assignment := range strings.FieldsSeq(settings) {
		var err error
		if s, err = s.Set(assignment); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func compare(t *testing.T, settings string, sweeps ...Axis) *Comparison {
	t.Helper()
	c, err := Run(t.Context(), Request{Scenario: scenario(t, scenarios.Scenario{}, settings), Sweeps: sweeps})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestTPWinsAtLowLoadAndEPAtHigh(t *testing.T) {
	s, err := scenarios.Load("tp-vs-ep")
	if err != nil {
		t.Fatal(err)
	}
	c, err := Run(t.Context(), Request{Scenario: s, Seeds: 1})
	if err != nil {
		t.Fatal(err)
	}
	low, high := c.Cells[0], c.Cells[len(c.Cells)-1]
	if tpot, throughput := low.Verdicts[MeanTPOT].Winner(), high.Verdicts[Throughput].Winner(); tpot != "tp8" || throughput != "dp8+ep" {
		t.Fatalf("%q has the lower TPOT at low load, and %q the higher throughput at high load", tpot, throughput)
	}
	i := slices.IndexFunc(c.Crossovers, func(x Crossover) bool { return x.Metric == Throughput })
	if i < 0 {
		t.Fatal("no crossover in throughput")
	}
	if x := c.Crossovers[i]; x.To != "dp8+ep" || *x.Near <= float64(x.Before.Concurrency) || *x.Near >= float64(x.After.Concurrency) {
		t.Errorf("the crossover is %+v, near %v", x, *x.Near)
	}
}

func TestEveryLayoutGetsTheSameRequestsAndSeedsDiffer(t *testing.T) {
	c := compare(t, quick+"compare.layouts=tp2,dp2+ep,2xtp2 compare.rate=5,50")
	for _, p := range c.Points {
		if got, want := p.Result.OutputTokens, c.Points[0].Result.OutputTokens; got != want {
			t.Errorf("%s gave %d tokens, and the first point %d", c.Name(p), got, want)
		}
		if e := p.Estimates[Throughput]; len(e.Samples) != DefaultSeeds || e.Samples[0] != *p.Result.OutputTokensPerSPerGPU || e.Low >= e.High {
			t.Errorf("%s has the estimate %+v", c.Name(p), e)
		}
	}
	// Under a light open loop all keep up, so only the number of GPUs tells them apart.
	if v := c.Cells[0].Verdicts[Throughput]; !v.Tie || len(v.Best) != 2 || slices.Contains(v.Best, "2xtp2") {
		t.Errorf("the best at a low rate are %v", v.Best)
	}
	if unreliable := strings.Count(strings.Join(c.Warnings, "\n"), "unreliable"); unreliable != 1 {
		t.Errorf("warnings: %q", c.Warnings)
	}
}

func TestSweepsReachEachPointAndFailuresStayLocal(t *testing.T) {
	c := compare(t, quick+"compare.layouts=tp2,dp2+ep,tp3 compare.concurrency=4",
		Axis{"cluster.gpu", []string{"h100", "h200"}}, Axis{"balance.eplb", []string{"off", "static"}})
	if len(c.Points) != 12 || len(c.Lines(1)) != 2 || len(c.Lines(2)) != 2 {
		t.Fatalf("%d points", len(c.Points))
	}
	for _, p := range c.Points {
		if (p.Layout == "tp3") != (p.Error != "" && p.Result == nil) {
			t.Fatalf("%s has the error %q", c.Name(p), p.Error)
		}
		side := p.Resolved.Config.Serve
		if side.GPU.Name != p.Swept["cluster.gpu"] || (side.Balance.EPLB == "static") != (p.Swept["balance.eplb"] == "static" && p.Layout == "dp2+ep") {
			t.Errorf("%s ran on %s with EPLB %q", c.Name(p), side.GPU.Name, side.Balance.EPLB)
		}
	}
}

func TestOnlyTwoSidedNamesAreDisaggregated(t *testing.T) {
	c := compare(t, quick+"prefill=tp4 compare.layouts=tp2/tp2,tp4")
	for _, p := range c.Points {
		if p.Result.Layout != p.Layout {
			t.Errorf("%s ran as %s", p.Layout, p.Result.Layout)
		}
	}
}

func TestDefaultLayoutsKeepTheGPUCount(t *testing.T) {
	c := compare(t, quick+"layout=tp4")
	if want := []string{"tp4", "2xtp2", "tp4+ep", "dp4+ep"}; !slices.Equal(c.Layouts, want) {
		t.Errorf("got %v, want %v", c.Layouts, want)
	}
}

func TestLoadsKeepATracesLengths(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace.csv")
	if err := os.WriteFile(path, []byte("arrival_s,input_tokens,output_tokens\n0,10,7\n1,10,7\n2,10,7\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	s := scenarios.Scenario{}.With("", scenarios.Setting{Key: "workload.trace", Value: path})
	c, err := Run(t.Context(), Request{Scenario: scenario(t, s, "workload.requests=2 compare.layouts=tp2 compare.concurrency=1,2")})
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range c.Points {
		if p.Result.OutputTokens != 14 || p.Resolved.Config.Workload.Concurrency != p.Concurrency {
			t.Errorf("%s gave %d tokens", c.Name(p), p.Result.OutputTokens)
		}
	}
}

func TestSameBytesOnAnyCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	var texts []string
	for _, cores := range []int{1, 5} {
		runtime.GOMAXPROCS(cores)
		text, err := json.Marshal(compare(t, quick+"compare.concurrency=2,16"))
		if err != nil {
			t.Fatal(err)
		}
		texts = append(texts, string(text))
	}
	if texts[0] != texts[1] {
		t.Error("the comparisons differ")
	}
}

func TestRootIsTakenOnALogScale(t *testing.T) {
	if got := root([]float64{1, 10, 1000}, []float64{-2, -1, 1}); math.Abs(*got-100) > 1e-9 {
		t.Errorf("got %v", *got)
	}
}

func TestBadRequests(t *testing.T) {
	many := Axis{Key: "seed"}
	for i := range maxPoints {
		many.Values = append(many.Values, strings.Repeat("1", i+1))
	}
	two := []string{"1", "2"}
	for want, sweeps := range map[string][]Axis{
		"limit of 1000 points": {many},
		"3 keys vary":          {{"seed", two}, {"skew.sigma", two}},
		"swept twice":          {{"seed", two}, {"seed", two}},
		"no values":            {{"seed", nil}},
		"unknown key":          {{"skew.sigmo", two}},
		"use --layouts":        {{"layout", two}},
	} {
		_, err := Run(t.Context(), Request{Scenario: scenario(t, scenarios.Scenario{}, quick+"compare.concurrency=1,2"), Sweeps: sweeps})
		if !input.IsProblem(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("want a problem with %q, got %v", want, err)
		}
	}
}

// One GPU's KV cache is too small for the longer prompts, which are also the slowest.
func TestALayoutThatRejectsRequestsCannotWin(t *testing.T) {
	c := compare(t, "model.name=qwen3-30b-a3b model.max_context=262144 compare.layouts=tp2,2xtp1 workload.concurrency=2 workload.requests=60 "+
		"workload.output_tokens=10 workload.input_tokens=1k..250k")
	whole, rejecting := c.Points[0], c.Points[1]
	if whole.Requests.Lost() > 0 || whole.Forfeits || rejecting.Requests.Rejected == 0 || !rejecting.Forfeits {
		t.Fatalf("tp2 has %+v, and 2xtp1 %+v", whole.Requests, rejecting.Requests)
	}
	if rejecting.Estimates[P99TTFT].Mean > whole.Estimates[P99TTFT].Mean {
		t.Error("rejecting the long prompts was meant to flatter the tail")
	}
	for m, v := range c.Cells[0].Verdicts {
		if v.Winner() != "tp2" {
			t.Errorf("%s goes to %v", m, v.Best)
		}
	}
}

func TestALargeComparisonKeepsOnlyItsLastResultsWhole(t *testing.T) {
	loads := Axis{Key: "seed"}
	for i := range detailedPoints/2 + 1 {
		loads.Values = append(loads.Values, strconv.Itoa(1+i))
	}
	s := scenario(t, scenarios.Scenario{}, "model.name=deepseek-v2-lite model.layers=3 compare.layouts=tp2,dp2+ep workload.requests=8 workload.output_tokens=4")
	c, err := Run(t.Context(), Request{Scenario: s, Sweeps: []Axis{loads}, Seeds: 1})
	if err != nil {
		t.Fatal(err)
	}
	for i, cell := range c.Cells {
		r, last := cell.Points[1].Result, i == len(c.Cells)-1
		if whole := len(r.Series) > 0 && r.Skew.ExpertLoads != nil; whole != last || r.TPOT.Mean == nil {
			t.Errorf("setting %d of %d: kept whole is %v", i+1, len(c.Cells), whole)
		}
	}
}

// Sessions of about 5,000 tokens that take turns evict each other once they outgrow the cache.
func TestTheCliffFollowsTheSizeOfTheCache(t *testing.T) {
	c := compare(t, "model.layers=4 compare.layouts=tp1 compare.concurrency=6,12,24,48,96 workload.duration=20s "+
		`workload.sessions={turns=20,first_input_tokens=5000,new_tokens=1,output_tokens=8,pause="2s"}`,
		Axis{"engine.kv_tokens", []string{"20000", "80000", "320000", "1000000"}})
	if first, last := c.Cliffs[0], c.Cliffs[3]; [4]int{first.Holds, first.Thrashes, last.Holds, last.Thrashes} != [4]int{0, 6, 96, 0} {
		t.Errorf("the smallest cache has %+v, and the largest %+v", first, last)
	}
	for i, tokens := range []float64{80_000, 320_000} {
		cliff := c.Cliffs[i+1]
		holds, thrashes, near := float64(cliff.Holds), float64(cliff.Thrashes), *cliff.Near
		filled := near * 5090 / tokens // sessions that have ended take some of the rest
		if near < holds || near > thrashes || thrashes > 1.25*holds || filled < 0.7 || filled > 1 {
			t.Errorf("%v tokens hold %v sessions: %+v", tokens, near, cliff)
		}
	}
}
