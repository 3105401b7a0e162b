package launch

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"moesim/sim"
	"moesim/units"
	"moesim/workload"
)

// A workload without a number of requests is benchmarked with enough to outlast the ramp-up.
const usualPrompts, promptsPerClient, usualSeconds = 2000, 10, 120

const (
	// warmUpsPerClient is what InferenceX's benchmarks send first, so that kernels are compiled and tuned.
	warmUpsPerClient = 2
	// warmClientsPerRank keeps every DP rank busy while an open loop warms up.
	warmClientsPerRank = 8
	// moveSteps allows for experts that move in the background, a layer in every few steps.
	moveSteps = 250
)

// Benchmark returns the `vllm bench serve` command that offers a configuration's
// workload, and saves every request's times in resultFile. Under EPLB, others
// come before it to warm up. Comments say where
// the benchmark can only come near the workload. The text has no final newline.
func Benchmark(c *sim.Config, resultFile string) string {
	var s shell
	var marks []any
	if c.Workload.HasSessions() {
		if requests, err := asRequests(&c.Workload); err == nil { // or else writeLengths gives the reason
			c = new(*c)
			c.Workload, marks = requests, append(marks, fmt.Sprint(historyMark, requests.PrefixTokens))
			s.comment("The benchmark cannot send sessions, which AIPerf can. It sends their mean turn on one shared history, so it checks speed and not cache space.")
			if requests.Rate == 0 && requests.Concurrency == 0 {
				s.comment("Add the turns' --request-rate.")
			}
		}
	}
	w := &c.Workload
	if c.Measure.Phase == sim.PrefillOnly || c.Measure.Phase == sim.DecodeOnly {
		s.comment("A %s side serves no client alone. Start the other side and a router too, and aim this at the router.", c.Measure.Phase)
	}
	startBenchmark(&s, c)
	writeLengths(&s, w)
	prompts := w.Requests
	if w.Endless() || w.Duration > 0 {
		prompts = max(usualPrompts, promptsPerClient*w.Concurrency, int(usualSeconds*w.Rate))
	}
	s.line("--num-warmups", warmUpsPerClient*warmClients(c))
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
	s.line("--ignore-eos", "--temperature", 0, "--seed", c.Seed)
	warmUps := rebalancingRuns(c)
	if warmUps != nil {
		marks = append(marks, rebalancedMark)
	}
	s.lineIf(marks != nil, append([]any{"--metadata"}, marks...)...)
	s.line("--percentile-metrics", "ttft,tpot,itl,e2el", "--metric-percentiles", "50,90,99")
	s.line("--save-result", "--save-detailed", "--result-filename", notAFlag(resultFile))
	return strings.Join(append(warmUps, s.String()), "\n")
}

// rebalancedMark tells validate, through a benchmark's result, that EPLB had placed the experts before it began.
const rebalancedMark = "rebalanced=true"

// historyMark tells it, likewise, how many tokens the requests that stand in for turns share.
const historyMark = "history_tokens="

func startBenchmark(s *shell, c *sim.Config) {
	s.line("vllm", "bench", "serve", "--model", checkpoint(&c.Model))
	s.lineIf(needsRemoteCode(&c.Model), "--trust-remote-code")
	port := dialectOf(c).port
	if needsRouter(c) {
		port = routerPort
	}
	s.line("--port", port)
}

func warmClients(c *sim.Config) int {
	l := c.Serve.Layout.WithDefaults()
	return cmp.Or(c.Workload.Concurrency, warmClientsPerRank*l.DP*l.Replicas)
}

// rebalancingRuns returns the benchmarks that take each side past its first rebalance. The client's own
// warm-up cannot, since it repeats one prompt. They are closed loops, whose steps can be counted.
func rebalancingRuns(c *sim.Config) (runs []string) {
	lengths, _ := c.Workload.Lengths() // the measured run says so if they are unknown
	input, output := max(int(lengths.MeanInput), 1), max(int(lengths.MeanOutput), 2)
	for role, side := range c.Sides() {
		f, err := side.FitLaunched(&c.Model, role)
		if err != nil || !rebalances(side) {
			continue
		}
		steps := moveSteps + int(f.Profile.FirstRebalance(int64(cmp.Or(side.Balance.Interval, sim.DefaultInterval))))
		clients, each, tokens := warmClients(c), float64(output-1)/f.Profile.TokensPerStep(), output
		if role == sim.Prefill { // one prompt at a time on each replica
			clients, each, tokens = f.Plan.Replicas, float64(units.CeilDiv(input, f.Profile.MaxBatchedTokens)), 1
		}
		var s shell
		s.comment("Warm up: EPLB needs about %d steps to place the %s experts.", steps, role)
		startBenchmark(&s, c)
		s.line("--dataset-name", "random", "--random-input-len", max(input-c.Workload.PrefixTokens, 1), "--random-output-len", tokens)
		s.number("--random-prefix-len", c.Workload.PrefixTokens)
		s.line("--num-prompts", clients*int(math.Ceil(float64(steps)/each)), "--max-concurrency", clients)
		s.line("--ignore-eos", "--temperature", 0, "--seed", c.Seed+uint64(len(runs))+1)
		runs = slices.Insert(runs, 0, s.String()) // in the order that a request passes the sides
	}
	return runs
}

// rebalances reports whether a side's command has periodic EPLB, which is the only kind that vLLM has.
func rebalances(side *sim.Side) bool {
	return side.Balance.EPLB == sim.PeriodicEPLB || side.Balance.EPLB == sim.StaticEPLB && side.Engine.Name == vllm.engine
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
