package validate

import (
	"bytes"
	"cmp"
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
	"strings"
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
	Prompts      int       `json:"num_prompts"`
	Completed    int       `json:"completed"`
	Failed       int       `json:"failed"`
	CountAssumed bool      `json:"count_assumed"`
	UnknownLoad  bool      `json:"unknown_load"`
	RampUp       string    `json:"ramp_up_strategy"`
	Rate         any       `json:"request_rate"` // a number, "inf" or "trace"
	Burstiness   float64   `json:"burstiness"`
	Concurrency  int       `json:"max_concurrency"`
	Input        float64   `json:"total_input_tokens"`
	Output       float64   `json:"total_output_tokens"`
	InputLens    []float64 `json:"input_lens"`
	OutputLens   []float64 `json:"output_lens"`
	// History is the prefix that all requests share, in the benchmarks that package launch writes for sessions.
	History int `json:"history_tokens,string"`
}

// benchTimes is what it measured for each request, in seconds, with --save-detailed.
type benchTimes struct {
	TTFTs  []float64   `json:"ttfts"`
	ITLs   [][]float64 `json:"itls"`
	Errors []string    `json:"errors"`
}

// A bench is one result, with the keys of vllm bench serve.
type bench struct {
	benchLoad
	benchTimes
	benchServer
}

// summaryMark is on the first line of figures that vLLM's and SGLang's clients print.
const summaryMark = "Successful requests:"

// IsBenchResult reports whether a file holds JSON or a printed summary, and so is not a table.
func IsBenchResult(path string) bool {
	const longestLog = 16 << 20
	f, err := textfile.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	head, _ := io.ReadAll(io.LimitReader(f, longestLog)) // whoever reads the file reports the fault
	return isJSON(head) || bytes.Contains(head, []byte(summaryMark))
}

func isJSON(text []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) }

// ReadBench reads the results that the benchmark clients of vLLM or SGLang, AIPerf or GuideLLM saved, appended or
// printed. The scenario describes the server, and each result its own load. One that contradicts the scenario has its Err set.
func ReadBench(ctx context.Context, path string, server scenarios.Scenario) ([]Run, error) {
	text, err := textfile.ReadFile(path, maxBenchBytes)
	if err != nil {
		return nil, err
	}
	notResult := func(err error) error {
		return input.Problemf("", "it is not a result of vllm bench serve, sglang.bench_serving, AIPerf or GuideLLM: %v", err).
			Try("save one with vllm bench serve --save-result").At(path, 0)
	}
	results, err := benchResults(text)
	if err != nil {
		return nil, notResult(err)
	}
	var runs []Run
	for i, raw := range results {
		var b bench
		var all object
		err := cmp.Or(json.Unmarshal(raw, &b), json.Unmarshal(raw, &all))
		if err == nil && (b.Completed <= 0 || b.Input <= 0 || b.Output <= 0) {
			err = errors.New("it lacks completed requests, or their input or output tokens")
		}
		if err != nil {
			return nil, notResult(err)
		}
		run := b.run(ctx, path, all, server)
		if run.Err != nil && !input.IsProblem(run.Err) {
			return nil, run.Err
		}
		if i > 0 {
			run.ID += fmt.Sprintf("#%d", i+1)
		}
		runs = append(runs, run)
	}
	return runs, nil
}

// benchResults returns each of a file's results as JSON with the keys of vllm bench serve.
func benchResults(text []byte) (results []json.RawMessage, err error) {
	add := func(converted []object) {
		for _, result := range converted {
			raw, _ := json.Marshal(result) // a count that overflows leaves no result, which is then refused
			results = append(results, raw)
		}
	}
	if !isJSON(text) {
		add(fromSummaries(string(text)))
		text = nil
	}
	text = textfile.StrictJSON(text, "null", "null") // an unlimited rate, and a statistic without samples
	for decoder := json.NewDecoder(bytes.NewReader(text)); decoder.More(); {
		var raw json.RawMessage
		var kind struct{ Completed *json.RawMessage }
		var doc object
		if err := decoder.Decode(&raw); err != nil {
			return nil, err
		}
		if json.Unmarshal(raw, &kind) == nil && kind.Completed == nil && json.Unmarshal(raw, &doc) == nil {
			if converted := fromOtherClient(doc); converted != nil {
				add(converted)
				continue
			}
		}
		results = append(results, raw)
	}
	if len(results) == 0 || len(results) > MaxRuns {
		return nil, fmt.Errorf("it has %d results, and may have 1 to %d", len(results), MaxRuns)
	}
	return results, nil
}

func (b *bench) run(ctx context.Context, path string, all object, server scenarios.Scenario) Run {
	run := Run{ID: filepath.Base(path), Scenario: server, Samples: b.distributions(b.OutputLens)}
	given, err := server.Resolve()
	if err != nil {
		run.Err = err
		return run
	}
	run.Measured = takeFigures(all, given.Config.GPUs())
	server, notes, err := b.agree(path, given)
	for _, note := range notes {
		run.notes = append(run.notes, path+": "+note)
	}
	run.notes = append(run.notes, ignoredNote(path, "key", unreadKeys(all, run.Samples != nil))...)
	switch {
	case err != nil:
		run.Err = err
	case len(run.Measured) == 0:
		run.Err = input.Problemf("", "it has no latency or throughput that is read").Try("save figures such as mean_ttft_ms and output_throughput")
	case b.Rate == "trace":
		run.Scenario = server.Without("measure", "compare").With(path, scenarios.Setting{Key: "measure.steady", Value: false})
	default:
		run.Scenario, run.Err = b.scenario(ctx, path, server, &given.Config.Workload)
	}
	return run
}

// unreadKeys returns the keys that have values and describe neither the load
// nor, if they could be used, the requests' times.
func unreadKeys(all map[string]any, timesUsed bool) []string {
	read := []reflect.Type{reflect.TypeFor[benchLoad](), reflect.TypeFor[benchServer]()}
	if timesUsed {
		read = append(read, reflect.TypeFor[benchTimes]())
	}
	unread := maps.Clone(all)
	for _, t := range read {
		for field := range t.Fields() {
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			delete(unread, key)
		}
	}
	maps.DeleteFunc(unread, func(_ string, value any) bool { return value == nil })
	return slices.Sorted(maps.Keys(unread))
}

// takeFigures moves the measured figures out of a result's keys.
func takeFigures(all map[string]any, gpus int) Figures {
	f := Figures{}
	take := func(name, key string, scale float64) {
		if value, _ := all[key].(float64); value > 0 {
			f[name] = value * scale
			delete(all, key)
		}
	}
	for _, key := range []string{"ttft", "tpot", "itl", "e2el", "e2e_latency"} { // the last is SGLang's
		latency := key
		if strings.HasPrefix(key, "e2e") {
			latency = "e2e"
		}
		for _, statistic := range statistics {
			take(Column(latency, statistic), statistic+"_"+key, milliseconds["s"]) // as InferenceX keeps them
			take(Column(latency, statistic), statistic+"_"+key+"_ms", 1)
		}
	}
	share := 1 / float64(gpus)
	take(Throughput, "output_throughput", share)
	take(TotalThroughput, "total_token_throughput", share)
	take(TotalThroughput, "total_throughput", share)
	return f
}

// scenario puts the benchmark's load on the server, in place of the workload that it was given.
func (b *benchLoad) scenario(ctx context.Context, origin string, server scenarios.Scenario, w *workload.Config) (scenarios.Scenario, error) {
	requests := max(b.Prompts, b.Completed+b.Failed)
	load := settings{{Key: "measure.steady", Value: false}}
	load.set("workload.requests", requests)
	load.set("workload.prompts", string(w.Prompts))
	load.set("workload.input_tokens", describe(w.Input, b.Input/float64(b.Completed), b.InputLens))
	load.set("workload.output_tokens", describe(w.Output, b.Output/float64(b.Completed), b.OutputLens))
	s := server.Without("workload", "measure", "compare").With(origin, load...)
	if b.History > 0 {
		s = s.With(origin, scenarios.Setting{Key: "workload.prefix_tokens", Value: b.History})
	} else if w.PrefixTokens > 0 {
		s = s.With(origin, scenarios.Setting{Key: "workload.prefix_tokens", Value: w.PrefixTokens}, scenarios.Setting{Key: "workload.prefixes", Value: w.Prefixes})
	}
	clients := requests
	if b.Concurrency > 0 {
		clients = min(b.Concurrency, requests)
	}
	closed := s.With(origin, scenarios.Setting{Key: "workload.concurrency", Value: clients})
	rate, _ := b.Rate.(float64)
	if rate == 0 {
		return closed, nil
	}
	if clients < requests { // with both limits, the one that would be reached first applies
		resolved, err := closed.Resolve()
		if err != nil {
			return closed, err
		}
		if result, err := resolved.Run(ctx); err != nil || result.RequestsPerS == nil || *result.RequestsPerS < rate {
			return closed, err
		}
	}
	var open settings
	open.set("workload.rate", rate)
	open.set("workload.burstiness", b.Burstiness)
	return s.With(origin, open...), nil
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
