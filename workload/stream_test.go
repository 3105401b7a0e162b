package workload

import (
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"gonum.org/v1/gonum/stat"

	"moesim/input"
	"moesim/internal/trace"
	"moesim/units"
)

func poisson(requests int, rate float64) Config {
	return Config{Requests: requests, Rate: rate, Input: Uniform(819, 1024), Output: Fixed(256)}
}

func seconds(n time.Duration) units.Duration { return units.Duration(n * time.Second) }

func near(got, want, tolerance float64) bool { return math.Abs(got-want) <= tolerance*want }

// drain returns a workload's requests and warnings, and checks what holds for every stream.
func drain(t *testing.T, c Config, seed uint64) (requests []Request, warnings string, err error) {
	t.Helper()
	s, err := Open(c, seed)
	if err != nil {
		return nil, "", err
	}
	defer s.Close()
	var r, last Request
	for s.Next(&r) {
		if r.Arrival < last.Arrival || r.Input < 1 || r.Output < 1 || len(r.Prefix) > 0 && r.Prefix[len(r.Prefix)-1].End > r.Input {
			t.Fatalf("%+v follows %+v", r, last)
		}
		if p := s.Progress(); !((p > 0 || r.Arrival == 0 && c.Duration > 0) && p <= 1) {
			t.Fatalf("progress is %v", p)
		}
		requests, last = append(requests, r), r
	}
	if s.Err() == nil && c.Trace == "" && c.Duration == 0 && len(requests) != c.Requests {
		t.Fatalf("got %d requests of %d", len(requests), c.Requests)
	}
	return requests, strings.Join(s.Warnings(), "\n"), s.Err()
}

func collect(t *testing.T, c Config) []Request {
	t.Helper()
	requests, _, err := drain(t, c, 1)
	if err != nil {
		t.Fatal(err)
	}
	return requests
}

// hitRate returns the share of input tokens that an unbounded prefix cache would serve.
func hitRate(requests []Request) float64 {
	seen := map[uint64]int{}
	var hits, total int
	for _, r := range requests {
		cached := 0
		for _, span := range r.Prefix {
			if seen[span.ID] > 0 {
				cached = min(span.End, seen[span.ID])
			}
			seen[span.ID] = max(seen[span.ID], span.End)
		}
		hits, total = hits+min(cached, r.Input), total+r.Input
	}
	return float64(hits) / float64(total)
}

func TestGapsAreGamma(t *testing.T) {
	for _, burstiness := range []float64{0.1, 1, 4} {
		c := poisson(100_000, 50)
		c.Burstiness = burstiness
		var gaps []float64
		var last time.Duration
		for _, r := range collect(t, c) {
			gaps, last = append(gaps, (r.Arrival-last).Seconds()), r.Arrival
		}
		mean, stdDev := stat.MeanStdDev(gaps, nil)
		if cv := stdDev / mean; !near(cv, 1/math.Sqrt(burstiness), 0.03) || last.Round(time.Microsecond) != 2000*time.Second {
			t.Errorf("burstiness %v: gaps vary by %.3f of their mean, and end at %v", burstiness, cv, last)
		}
	}
}

func TestScheduleSetsEachRate(t *testing.T) {
	c := poisson(60_000, 100)
	c.Schedule = []RateStep{{seconds(100), 0}, {seconds(200), 400}, {seconds(300), 200}}
	counts := make([]float64, 4)
	requests := collect(t, c)
	for _, r := range requests {
		counts[r.Arrival/(100*time.Second)]++
	}
	for i, want := range []float64{10_000, 0, 40_000, 10_000} {
		if !near(counts[i], want, 0.04) {
			t.Errorf("step %d has %v requests, want %v", i, counts[i], want)
		}
	}
	if end := requests[len(requests)-1].Arrival.Round(time.Microsecond); end != 350*time.Second {
		t.Errorf("the last request arrives at %v", end)
	}
}

func TestRandomStreamsAreSeparate(t *testing.T) {
	base := collect(t, poisson(100, 10))
	if !reflect.DeepEqual(base, collect(t, poisson(100, 10))) {
		t.Error("one seed gave two workloads")
	}
	if other, _, _ := drain(t, poisson(100, 10), 2); reflect.DeepEqual(base, other) {
		t.Error("two seeds gave one workload")
	}
	closed, longer := poisson(100, 0), poisson(100, 10)
	closed.Concurrency, longer.Output = 8, Uniform(1, 9)
	if !slices.EqualFunc(base, collect(t, closed), func(a, b Request) bool { return a.Input == b.Input && b.Arrival == 0 }) {
		t.Error("a closed loop changed the lengths, or has arrival times")
	}
	if !slices.EqualFunc(base, collect(t, longer), func(a, b Request) bool { return a.Input == b.Input && a.Arrival == b.Arrival }) {
		t.Error("the outputs changed the inputs or arrivals")
	}
}

func TestClassesAndPrefixes(t *testing.T) {
	c := Config{Requests: 40_000, Concurrency: 1, Output: Fixed(10), Classes: []Class{
		{Name: "chat", Share: 3, Input: Fixed(1000), PrefixTokens: 500, Prefixes: 400},
		{Name: "code", Share: 1, Input: Fixed(5000), Output: Fixed(50)},
	}}
	requests := collect(t, c)
	var perClass [2]float64
	for _, r := range requests {
		if perClass[r.Class]++; r.Input != c.Classes[r.Class].Input.Value || r.Output != []int{10, 50}[r.Class] {
			t.Fatalf("got %+v", r)
		}
	}
	if !near(perClass[1], 10_000, 0.03) {
		t.Errorf("the classes have %v requests", perClass)
	}
	// Each prefix misses once.
	if got, want := hitRate(requests), (perClass[0]-400)*500/(perClass[0]*1000+perClass[1]*5000); !near(got, want, 1e-9) {
		t.Errorf("hit rate %v, want %v", got, want)
	}
	if got, err := c.Lengths(); got != (Lengths{2000, 20, 5050, 50}) || err != nil {
		t.Errorf("Lengths gave %v, %v", got, err)
	}
}

func TestAPromptMayEndWithinItsPrefix(t *testing.T) {
	c := poisson(1000, 1)
	c.PrefixTokens = 1024 // longer than most prompts
	if got := hitRate(collect(t, c)); got < 0.99 {
		t.Errorf("hit rate %v", got)
	}
}

func traceFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "trace.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestReplay(t *testing.T) {
	timed := traceFile(t, "arrival_s,input,output\n100,1,5\n110,2,5\n120,3,5\n130,4,5\n")
	untimed := traceFile(t, "input,output\n1,5\n2,5\n")
	for i, test := range []struct {
		config  Config
		want    []int  // the input and arrival in seconds of each request
		message string // in the warnings, or in the error if there are no requests
	}{
		{Config{Trace: timed, Reading: trace.File(timed)}, []int{1, 0, 2, 10, 3, 20, 4, 30}, ""},
		{Config{Trace: timed, Reading: trace.File(timed), Requests: 2}, []int{1, 0, 2, 10}, ""},
		{Config{Trace: timed, Reading: trace.File(timed), TraceStart: seconds(5), TraceEnd: seconds(30), Speedup: 5}, []int{2, 1, 3, 3}, ""},
		{Config{Trace: timed, Reading: trace.File(timed), Concurrency: 2, TraceStart: seconds(20)}, []int{3, 0, 4, 0}, "replaces the trace's arrival times"},
		{Config{Trace: untimed, Reading: trace.File(untimed), Rate: 0.5, Burstiness: 1e9}, []int{1, 2, 2, 4}, ""},
		{Config{Trace: untimed, Reading: trace.File(untimed), Concurrency: 1, Requests: 9}, []int{1, 0, 2, 0}, "only 2 of the 9"},
		{Config{Trace: untimed, Reading: trace.File(untimed)}, nil, "no arrival times"},
		{Config{Trace: untimed, Reading: trace.File(untimed), Rate: 1e-30}, nil, "ten years"},
		{Config{Trace: untimed, Reading: trace.File(untimed), Rate: 1, TraceEnd: 1}, nil, "only to a trace with arrival times"},
		{Config{Trace: timed, Reading: trace.File(timed), TraceStart: seconds(31)}, nil, "the last is at 30s"},
		{Config{Trace: timed + "x", Reading: trace.File(timed + "x")}, nil, "no such file"},
	} {
		requests, message, err := drain(t, test.config, 1)
		if input.IsProblem(err) {
			message = err.Error()
		}
		var got []int
		for _, r := range requests {
			got = append(got, r.Input, int(math.Round(r.Arrival.Seconds())))
		}
		if !slices.Equal(got, test.want) || !strings.Contains(message, test.message) || test.message == "" && message != "" {
			t.Errorf("case %d: got %v, %q; want %v, %q", i, got, message, test.want, test.message)
		}
	}
	if got, err := (Config{Trace: timed, Reading: trace.File(timed), Requests: 3}).Lengths(); got.MeanInput != 2 || got.MeanOutput != 5 || got.Longest != 8 || err != nil {
		t.Errorf("Lengths gave %v, %v", got, err)
	}
}

func TestMooncakeReuse(t *testing.T) {
	data := os.Getenv("MOESIM_DATA")
	if data == "" {
		t.Skip("MOESIM_DATA is not set")
	}
	path := filepath.Join(data, "inputs/traces/mooncake_conversation.jsonl")
	got := hitRate(collect(t, Config{Trace: path, Reading: trace.File(path)}))
	if t.Logf("hit rate %.4f", got); math.Round(100*got) != 32 {
		t.Errorf("hit rate %.4f, want 0.32", got)
	}
}

func BenchmarkStream(b *testing.B) {
	const requests = 1_000_000
	mixed := poisson(requests, 1000)
	mixed.Output, mixed.PrefixTokens, mixed.Prefixes = Length{Dist: lognormal, Mean: 256, Sigma: 1}, 512, 100
	for name, c := range map[string]Config{"poisson": poisson(requests, 1000), "lognormal-prefixes": mixed} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				s, err := Open(c, 1)
				if err != nil {
					b.Fatal(err)
				}
				for r := new(Request); s.Next(r); {
					continue
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*requests), "ns/request")
		})
	}
}
