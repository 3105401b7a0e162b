package sim_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"moesim/scenarios"
	"moesim/sim"
)

// Models cut down to a few layers, which keep their shapes and run quickly.
const (
	smallMixtral  = "model.name=mixtral-8x7b model.layers=4"
	smallDeepSeek = "model.name=deepseek-v3 model.layers=4 model.dense_layers=1 model.vocab=4096"
)

// resolve reads words in order: key=value as after --set, or a built-in scenario's name.
func resolve(settings ...string) (sim.Config, error) {
	var s scenarios.Scenario
	var err error
	for word := range strings.FieldsSeq(strings.Join(settings, " ")) {
		if strings.Contains(word, "=") {
			s, err = s.Set(word)
		} else {
			s, err = scenarios.Load(word)
		}
		if err != nil {
			return sim.Config{}, err
		}
	}
	r, err := s.Resolve()
	if err != nil {
		return sim.Config{}, err
	}
	return r.Config, nil
}

func configure(tb testing.TB, settings ...string) sim.Config {
	tb.Helper()
	c, err := resolve(settings...)
	if err != nil {
		tb.Fatal(err)
	}
	return c
}

func simulate(tb testing.TB, c sim.Config) *sim.Result {
	tb.Helper()
	r, err := sim.Run(tb.Context(), c)
	if err != nil {
		tb.Fatal(err)
	}
	return r
}

func run(tb testing.TB, settings ...string) *sim.Result {
	tb.Helper()
	return simulate(tb, configure(tb, settings...))
}

// recorded also returns the requests, in the order in which they ended.
func recorded(tb testing.TB, c sim.Config) (r *sim.Result, records []sim.Record) {
	tb.Helper()
	c.OnRequest = func(record sim.Record) { records = append(records, record) }
	r = simulate(tb, c)
	return r, records
}

func place(t *testing.T, settings ...string) *sim.Placement {
	t.Helper()
	p, err := sim.Place(configure(t, settings...), sim.DefaultTokens)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func layer(t *testing.T, settings ...string) *sim.LayerResult {
	t.Helper()
	l, err := sim.Layer(configure(t, settings...), 0)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// closedLoop has lengths that vary, so that requests do not move in waves.
func closedLoop(clients, requests, input, output int) string {
	return fmt.Sprintf("workload.concurrency=%d workload.requests=%d %s", clients, requests, lengths(input, output))
}

func lengths(input, output int) string {
	return fmt.Sprintf(`workload.input_tokens={dist="uniform",min=%d,max=%d} workload.output_tokens={dist="uniform",min=%d,max=%d}`,
		(input+1)/2, 3*input/2, (output+1)/2, 3*output/2)
}

func marshal(t *testing.T, v any) string {
	t.Helper()
	text, err := json.Marshal(v) // fails on NaN and infinity
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func dataFile(t testing.TB, name string) string {
	t.Helper()
	folder := os.Getenv("MOESIM_DATA")
	if folder == "" {
		t.Skip("MOESIM_DATA is not set")
	}
	return filepath.Join(folder, "inputs", name)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func between(t *testing.T, what string, got, low, high float64) {
	t.Helper()
	if !(got >= low && got <= high) {
		t.Errorf("%s is %.6g, want %.6g to %.6g", what, got, low, high)
	}
}

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	between(t, what, got, want-tolerance, want+tolerance)
}

// within takes its tolerance as a share of the wanted value, and logs the gap.
func within(t *testing.T, what string, got, want, share float64) {
	t.Helper()
	t.Logf("%s: %.6g against %.6g (%+.2f%%)", what, got, want, 100*(got/want-1))
	near(t, what, got, want, share*math.Abs(want))
}
