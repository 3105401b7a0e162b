package launch

import (
	"math"

	"moesim/sim"
	"moesim/workload"
)

// A workload without a number of requests is benchmarked with enough to outlast the ramp-up.
const usualPrompts, promptsPerClient = 2000, 10

// Benchmark returns the `vllm bench serve` command that offers a configuration's
// workload, and saves every request's times in resultFile. Comments say where
// the benchmark can only come near the workload. The text has no final newline.
func Benchmark(c *sim.Config, resultFile string) string {
	var s shell
	w := &c.Workload
	s.line("vllm", "bench", "serve", "--model", checkpoint(&c.Model))
	s.line("--port", dialectOf(c).port)
	writeLengths(&s, w)
	prompts := w.Requests
	if w.Endless() {
		prompts = max(usualPrompts, promptsPerClient*w.Concurrency)
	}
	s.number("--num-prompts", prompts)
	s.number("--max-concurrency", w.Concurrency)
	rate := w.Rate
	if len(w.Schedule) > 0 {
		s.comment("The benchmark keeps one rate, so this is the schedule's highest.")
		for _, step := range w.Schedule {
			rate = max(rate, step.Rate)
		}
	}
	s.number("--request-rate", rate)
	s.number("--burstiness", w.Burstiness)
	s.line("--ignore-eos", "--seed", c.Seed)
	s.line("--percentile-metrics", "ttft,tpot,itl,e2el", "--metric-percentiles", "50,90,99")
	s.line("--save-result", "--save-detailed", "--result-filename", notAFlag(resultFile))
	return s.String()
}

func writeLengths(s *shell, w *workload.Config) {
	lengths, err := w.Lengths()
	if err != nil {
		s.comment("The workload's lengths are unknown: %v", err)
	}
	input, output := int(math.Round(lengths.MeanInput))-w.PrefixTokens, int(math.Round(lengths.MeanOutput))
	ratio := min(spread(w.Input), spread(w.Output))
	exact := len(w.Classes) == 0 && ratio >= 0 && math.Abs(spread(w.Input)-spread(w.Output)) < 0.005
	switch {
	case w.Trace != "":
		s.comment("The benchmark cannot replay the trace. These are its mean lengths; add its --request-rate.")
	case !exact || w.Prefixes > 1 && ratio > 0:
		s.comment("The benchmark cannot draw these lengths. It has their means, so its tails will be shorter.")
	}
	if w.Prefixes > 1 {
		s.line("--dataset-name", "prefix_repetition", "--prefix-repetition-num-prefixes", w.Prefixes)
		s.line("--prefix-repetition-prefix-len", w.PrefixTokens, "--prefix-repetition-suffix-len", input, "--prefix-repetition-output-len", output)
		return
	}
	s.line("--dataset-name", "random", "--random-input-len", input, "--random-output-len", output)
	s.number("--random-prefix-len", w.PrefixTokens)
	s.number("--random-range-ratio", math.Round(max(ratio, 0)*1000)/1000)
}

// spread returns r for a length that is uniform from (1-r) to (1+r) times its mean, and -1 for other shapes.
func spread(l workload.Length) float64 {
	if l.Mean+l.Median > 0 || l == (workload.Length{}) {
		return -1
	}
	return float64(l.Greatest())/l.Average() - 1
}
