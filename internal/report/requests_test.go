package report_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"moesim/internal/report"
	"moesim/scenarios"
)

// saveRequests runs a small model, and returns its requests.csv and its hit rate.
func saveRequests(t *testing.T, settings ...string) (path string, share float64) {
	t.Helper()
	s, err := scenarios.Parse("small.toml", []byte("model.layers = 4\n"+strings.Join(settings, "\n")))
	if err != nil {
		t.Fatal(err)
	}
	r, err := s.Resolve()
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	requests := report.NewRequests(&text, r.Config.Workload.Classes)
	r.Config.OnRequest = requests.Add
	result, err := r.Run(t.Context())
	if err != nil || requests.Close() != nil {
		t.Fatal(err)
	}
	for i, row := range strings.Split(strings.TrimSpace(text.String()), "\n")[1:] {
		if !strings.HasPrefix(row, strconv.Itoa(i)+",") {
			t.Fatalf("row %d is %s", i, row)
		}
	}
	path = filepath.Join(t.TempDir(), "requests.csv")
	if err := os.WriteFile(path, []byte(text.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	return path, *result.PrefixHitRate
}

func TestAReplayKeepsThePrefixes(t *testing.T) {
	path, want := saveRequests(t, "measure.steady = false", "[workload]", "rate = 20", "requests = 400", `output_tokens = "1..200"`,
		`classes = [{name = "a", input_tokens = "900..3000", prefix_tokens = 2000, prefixes = 9},
		{name = "b", input_tokens = 500, prefix_tokens = 300}, {name = "c", input_tokens = 100}]`)
	for range 2 { // the second replays what a trace gave
		var got float64
		path, got = saveRequests(t, "workload.trace = '"+path+"'")
		if want < 0.5 || got < want-0.002 || got > want+0.002 {
			t.Errorf("the hit rate is %v, and was %v", got, want)
		}
	}
}
