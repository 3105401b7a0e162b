package validate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"

	"moesim/input"
	"moesim/internal/chart"
	"moesim/internal/metrics"
	"moesim/internal/textfile"
	"moesim/scenarios"
	"moesim/workload"
)

const (
	maxBenchBytes = 1 << 30
	// sameLength is how far a distribution's mean may be from a benchmark's and still describe it.
	sameLength = 0.04
)

// benchLoad is what a vllm bench serve result says about the load that it sent.
type benchLoad struct {
	Prompts     int       `json:"num_prompts"`
	Completed   int       `json:"completed"`
	Rate        any       `json:"request_rate"` // a number, or "inf"
	Burstiness  float64   `json:"burstiness"`
	Concurrency int       `json:"max_concurrency"`
	Input       float64   `json:"total_input_tokens"`
	Output      float64   `json:"total_output_tokens"`
	InputLens   []float64 `json:"input_lens"`
	OutputLens  []float64 `json:"output_lens"`
}

// benchTimes is what it measured for each request, in seconds, with --save-detailed.
type benchTimes struct {
	TTFTs  []float64   `json:"ttfts"`
	ITLs   [][]float64 `json:"itls"`
	Errors []string    `json:"errors"`
}

// IsBenchResult reports whether a file holds JSON, and so is not a table.
func IsBenchResult(path string) bool {
	f, err := textfile.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	head, _ := io.ReadAll(io.LimitReader(f, 256)) // whoever reads the file reports the fault
	return bytes.HasPrefix(bytes.TrimSpace(head), []byte("{"))
}

// ReadBench reads the results that vllm bench serve saved or appended to a
// file. The scenario describes the server, and each result its own load.
func ReadBench(ctx context.Context, path string, server scenarios.Scenario) ([]Run, error) {
	text, err := textfile.ReadFile(path, maxBenchBytes)
	if err != nil {
		return nil, err
	}
	// Python writes an unlimited rate as Infinity, which JSON lacks.
	decoder := json.NewDecoder(bytes.NewReader(bytes.ReplaceAll(text, []byte(": Infinity"), []byte(`: "inf"`))))
	var runs []Run
	for decoder.More() {
		var raw json.RawMessage
		var load benchLoad
		var times benchTimes
		var all map[string]any
		err := decoder.Decode(&raw)
		if err == nil {
			err = errors.Join(json.Unmarshal(raw, &load), json.Unmarshal(raw, &times), json.Unmarshal(raw, &all))
		}
		if err == nil && (load.Completed <= 0 || load.Input <= 0 || load.Output <= 0) {
			err = errors.New("it lacks completed, total_input_tokens or total_output_tokens above 0")
		}
		if err != nil {
			return nil, input.Problemf("", "it is not a result of vllm bench serve: %v", err).Try("save one with --save-result").At(path, 0)
		}
		run := Run{ID: filepath.Base(path), Samples: times.distributions(load.OutputLens)}
		if len(runs) > 0 {
			run.ID += fmt.Sprintf("#%d", len(runs)+1)
		}
		var gpus int
		run.Scenario, gpus, run.Err = load.scenario(ctx, path, server)
		if run.Err != nil && !input.IsProblem(run.Err) {
			return nil, run.Err
		}
		run.Measured = takeFigures(all, gpus)
		run.notes = ignoredNote(path, "key", unreadKeys(all, run.Samples != nil))
		runs = append(runs, run)
	}
	return runs, nil
}

// unreadKeys returns the keys that have values and describe neither the load
// nor, if they could be used, the requests' times.
func unreadKeys(all map[string]any, timesUsed bool) []string {
	read := []reflect.Type{reflect.TypeFor[benchLoad]()}
	if timesUsed {
		read = append(read, reflect.TypeFor[benchTimes]())
	}
	unread := maps.Clone(all)
	for _, t := range read {
		for field := range t.Fields() {
			delete(unread, field.Tag.Get("json"))
		}
	}
	maps.DeleteFunc(unread, func(_ string, value any) bool { return value == nil })
	return slices.Sorted(maps.Keys(unread))
}

// takeFigures moves the measured figures out of a result's keys.
func takeFigures(all map[string]any, gpus int) Figures {
	f := Figures{}
	take := func(name, key string, divisor int) {
		if value, _ := all[key].(float64); value > 0 && divisor > 0 {
			f[name] = value / float64(divisor)
			delete(all, key)
		}
	}
	for i, key := range []string{"ttft", "tpot", "itl", "e2el"} {
		for _, statistic := range statistics {
			take(column(latencies[i], statistic), statistic+"_"+key+"_ms", 1)
		}
	}
	take(Throughput, "output_throughput", gpus)
	take(totalThroughput, "total_token_throughput", gpus)
	return f
}

// scenario puts the benchmark's load on the server, and returns its GPUs too.
func (b *benchLoad) scenario(ctx context.Context, origin string, server scenarios.Scenario) (scenarios.Scenario, int, error) {
	given, err := server.Resolve()
	if err != nil {
		return server, 0, err
	}
	requests, w := max(b.Prompts, b.Completed), &given.Config.Workload
	load := settings{{Key: "measure.steady", Value: false}}
	load.set("workload.requests", requests)
	load.set("workload.prompts", string(w.Prompts))
	load.set("workload.input_tokens", describe(w.Input, b.Input/float64(b.Completed), b.InputLens))
	load.set("workload.output_tokens", describe(w.Output, b.Output/float64(b.Completed), b.OutputLens))
	s := server.Without("workload", "measure", "compare").With(origin, load...)
	if w.PrefixTokens > 0 {
		s = s.With(origin, scenarios.Setting{Key: "workload.prefix_tokens", Value: w.PrefixTokens}, scenarios.Setting{Key: "workload.prefixes", Value: w.Prefixes})
	}
	clients := requests
	if b.Concurrency > 0 {
		clients = min(b.Concurrency, requests)
	}
	closed := s.With(origin, scenarios.Setting{Key: "workload.concurrency", Value: clients})
	rate, _ := b.Rate.(float64)
	if rate == 0 {
		return closed, given.Config.GPUs(), nil
	}
	if clients < requests { // with both limits, the one that would be reached first applies
		resolved, err := closed.Resolve()
		if err != nil {
			return closed, 0, err
		}
		if result, err := resolved.Run(ctx); err != nil || result.RequestsPerS == nil || *result.RequestsPerS < rate {
			return closed, given.Config.GPUs(), err
		}
	}
	var open settings
	open.set("workload.rate", rate)
	open.set("workload.burstiness", b.Burstiness)
	return s.With(origin, open...), given.Config.GPUs(), nil
}

// describe returns a distribution for a benchmark's lengths: from the lengths
// themselves if they were saved, or else the scenario's if it has their mean.
func describe(given workload.Length, mean float64, lengths []float64) workload.Length {
	near := func(l workload.Length) bool { return math.Abs(l.Average()/mean-1) < sameLength }
	lengths = slices.DeleteFunc(slices.Clone(lengths), func(n float64) bool { return n < 1 || n > workload.MaxTokens })
	if len(lengths) < 2 {
		if given != (workload.Length{}) && near(given) {
			return given
		}
		return workload.Fixed(max(int(math.Round(mean)), 1))
	}
	least, most := int(slices.Min(lengths)), int(slices.Max(lengths))
	if least == most {
		return workload.Fixed(most)
	}
	if uniform := workload.Uniform(least, most); near(uniform) {
		return uniform
	}
	for i, n := range lengths {
		lengths[i] = math.Log(n)
	}
	return workload.Length{Dist: "lognormal", Mean: mean, Sigma: stat.StdDev(lengths, nil), Min: least, Max: most}
}

// distributions returns nil unless each request's times were saved.
func (b *benchTimes) distributions(outputs []float64) *chart.Latencies {
	if len(b.TTFTs) == 0 || len(b.ITLs) != len(b.TTFTs) || len(outputs) != len(b.TTFTs) {
		return nil
	}
	const longest = 1e8 // seconds
	span := func(seconds float64) time.Duration { return time.Duration(min(max(seconds, 0), longest) * 1e9) }
	ttft, tpot, itl, e2e := metrics.NewHistogram(), metrics.NewHistogram(), metrics.NewHistogram(), metrics.NewHistogram()
	for i, first := range b.TTFTs {
		if outputs[i] < 1 || i < len(b.Errors) && b.Errors[i] != "" {
			continue
		}
		var decoding float64
		for _, gap := range b.ITLs[i] {
			decoding += gap
			itl.Add(span(gap), 1)
		}
		ttft.Add(span(first), 1)
		e2e.Add(span(first+decoding), 1)
		if outputs[i] > 1 {
			tpot.Add(span(decoding/(outputs[i]-1)), 1)
		}
	}
	return &chart.Latencies{TTFT: ttft.Distribution(), TPOT: tpot.Distribution(), ITL: itl.Distribution(), E2E: e2e.Distribution()}
}
