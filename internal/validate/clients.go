package validate

import (
	"cmp"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// An object is one of JSON. Each client's result is turned into one with the keys of vllm bench serve.
type object = map[string]any

// fromOtherClient returns the results in a document of AIPerf or GuideLLM, or nil if it is neither.
func fromOtherClient(doc object) (results []object) {
	if benchmarks, ok := doc["benchmarks"].([]any); ok {
		for _, one := range benchmarks {
			benchmark, _ := one.(object)
			results = append(results, fromGuideLLM(benchmark, doc["args"]))
		}
	} else if _, ok := doc["input_sequence_length"].(object); ok {
		results = append(results, fromAIPerf(doc))
	}
	return results
}

// find returns the value of the first of some keys that has one, at the least depth. Clients move their settings between releases.
func find(root any, keys ...string) any {
	for level := []any{root}; len(level) > 0; {
		var next []any
		for _, node := range level {
			list, _ := node.([]any)
			table, _ := node.(object)
			for _, key := range keys {
				if table[key] != nil {
					return table[key]
				}
			}
			for _, key := range slices.Sorted(maps.Keys(table)) {
				next = append(next, table[key])
			}
			next = append(next, list...)
		}
		level = next
	}
	return nil
}

// findNumber returns 0 if there is none.
func findNumber(root any, keys ...string) float64 {
	value, _ := find(root, keys...).(float64)
	return value
}

// findName returns a text, or the first of a list of them, or "".
func findName(root any, keys ...string) string {
	value := find(root, keys...)
	if list, _ := value.([]any); len(list) > 0 {
		value = list[0]
	}
	name, _ := value.(string)
	return name
}

// statisticNames are the keys under which AIPerf and GuideLLM give each of [statistics].
var statisticNames = map[string][]string{
	"mean": {"avg", "mean"}, "median": {"p50", "median"}, "p90": {"p90"}, "p99": {"p99"}, "std": {"std", "std_dev"},
}

// A conversion moves a client's metrics into a result. Those that are left are named as ignored.
type conversion struct{ metrics, result object }

func (c conversion) take(metric string) any {
	value := c.metrics[metric]
	delete(c.metrics, metric)
	if successful := find(value, "successful"); successful != nil {
		return successful
	}
	return value
}

func (c conversion) mean(metric string) float64 {
	return findNumber(c.take(metric), statisticNames["mean"]...)
}

var milliseconds = map[string]float64{"ns": 1e-6, "us": 1e-3, "ms": 1, "s": 1e3, "sec": 1e3}

// latency takes a metric in the unit that it names, or else in a usual one. It stays if its unit is not known.
func (c conversion) latency(name, metric, usualUnit string) {
	scale := milliseconds[cmp.Or(findName(c.metrics[metric], "unit"), usualUnit)]
	if scale == 0 {
		return
	}
	values := c.take(metric)
	for statistic, keys := range statisticNames {
		if value := findNumber(values, keys...); value > 0 {
			c.result[statistic+"_"+name+"_ms"] = scale * value
		}
	}
}

// finish adds the counts of requests and tokens. Without a count, each client is taken to have sent the usual number.
func (c conversion) finish(completed, failed, input, output float64) object {
	if clients, _ := c.result["max_concurrency"].(float64); completed+failed == 0 {
		completed, c.result["count_assumed"] = requestsPerClient*clients, true
	}
	maps.Copy(c.result, object{
		"completed": completed, "failed": failed, "total_input_tokens": completed * input, "total_output_tokens": completed * output,
	})
	for metric, value := range c.metrics {
		if _, isMetric := value.(object); isMetric && c.result[metric] == nil {
			c.result[metric] = true
		}
	}
	return c.result
}

// fromAIPerf reads profile_export_aiperf.json, or GenAI-Perf's like it. Its ITL is each request's mean, which is TPOT.
func fromAIPerf(doc object) object {
	config := doc["input_config"]
	delete(doc, "input_config")
	c := conversion{doc, object{
		"model_id": findName(config, "model_names", "model"), "max_concurrency": findNumber(config, "concurrency"),
		"request_rate": findNumber(config, "request_rate"),
	}}
	if findName(config, "arrival_pattern", "request_rate_mode") == "constant" {
		c.result["burstiness"] = evenGaps
	}
	c.latency("ttft", "time_to_first_token", "ms")
	c.latency("tpot", "inter_token_latency", "ms")
	c.latency("itl", "inter_chunk_latency", "ms")
	c.latency("e2el", "request_latency", "ms")
	c.result["output_throughput"] = c.mean("output_token_throughput")
	output := cmp.Or(c.mean("output_sequence_length"), c.mean("output_token_count"))
	return c.finish(c.mean("request_count"), c.mean("error_request_count"), c.mean("input_sequence_length"), output)
}

// fromGuideLLM reads one of a file's benchmarks. Its ITL is TPOT, while its own TPOT includes the first token.
func fromGuideLLM(benchmark object, arguments any) object {
	delete(benchmark, "requests") // each has settings of its own, which are not the benchmark's
	metrics, _ := benchmark["metrics"].(object)
	strategy, totals := find(benchmark, "strategy"), find(benchmark, "request_totals")
	delete(metrics, "request_totals")
	c := conversion{metrics, object{"model_id": cmp.Or(findName(benchmark, "model", "backend_model"), findName(arguments, "model"))}}
	c.result["max_concurrency"], c.result["request_rate"] = findNumber(strategy, "streams", "max_concurrency"), findNumber(strategy, "rate")
	switch findName(strategy, "type_", "type") {
	case "concurrent", "throughput", "poisson":
	case "synchronous":
		c.result["max_concurrency"] = 1.0
	case "constant":
		c.result["burstiness"] = evenGaps
	default:
		c.result["unknown_load"] = true
	}
	c.latency("ttft", "time_to_first_token_ms", "ms")
	c.latency("tpot", "inter_token_latency_ms", "ms")
	c.latency("e2el", "request_latency", "s")
	c.result["output_throughput"] = c.mean("output_tokens_per_second")
	return c.finish(findNumber(totals, "successful"), findNumber(totals, "errored"), c.mean("prompt_token_count"), c.mean("output_token_count"))
}

var (
	// summaryLine matches a line that vLLM's or SGLang's client prints, after whatever a log puts before it.
	summaryLine   = regexp.MustCompile(`(?m)([A-Za-z][\w ()/]*):[ \t]+([\w.+-]+)(?:[ \t]+\(.*\))?[ \t\r]*$`)
	summaryFigure = regexp.MustCompile(`^(mean|median|std|p\d+) (ttft|tpot|itl|e2el|e2e latency) \(ms\)$`)
)

// summaryLoad has the printed names of what a summary gives before its figures, and summaryTotals of the rest.
var (
	summaryLoad = map[string]string{
		"backend": "backend", "traffic request rate": "request_rate", "request rate configured (rps)": "request_rate",
		"burstiness factor": "burstiness", "maximum request concurrency": "max_concurrency", "max request concurrency": "max_concurrency",
		"successful requests": "completed", "failed requests": "failed",
	}
	summaryTotals = map[string]string{
		"total input tokens": "total_input_tokens", "total generated tokens": "total_output_tokens",
		"output token throughput (tok/s)": "output_throughput", "total token throughput (tok/s)": "total_token_throughput",
		"accept length": "accept_length", "acceptance length": "accept_length",
	}
)

// fromSummaries reads each summary in what a benchmark printed.
func fromSummaries(text string) (results []object) {
	ended := true // the last result has its totals, so a line about the load begins another
	for _, match := range summaryLine.FindAllStringSubmatch(text, -1) {
		label := strings.ToLower(match[1])
		key := cmp.Or(summaryLoad[label], summaryTotals[label])
		if figure := summaryFigure.FindStringSubmatch(label); figure != nil {
			key = figure[1] + "_" + strings.ReplaceAll(figure[2], " ", "_") + "_ms"
		}
		if summaryLoad[label] != "" && ended {
			results, ended = append(results, object{}), false
		}
		if key == "" || results == nil {
			continue
		}
		ended = ended || summaryLoad[label] == ""
		if value, err := strconv.ParseFloat(match[2], 64); err == nil && !math.IsInf(value, 0) && !math.IsNaN(value) {
			results[len(results)-1][key] = value
		} else if key == "backend" || match[2] == "trace" {
			results[len(results)-1][key] = match[2]
		}
	}
	return results
}
