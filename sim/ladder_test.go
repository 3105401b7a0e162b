package sim_test

import (
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"moesim/sim"
)

// A rung is one stage of a published ladder of rates, and what was measured in it.
type rung struct{ rate, seconds, ttftS, tokensPerS float64 }

// agenticTable reads a table of measured agent runs, with its header.
func agenticTable(t *testing.T, name string) [][]string {
	t.Helper()
	text, err := os.ReadFile(dataFile(t, filepath.Join("..", "agentic", name)))
	if err != nil {
		t.Fatal(err)
	}
	rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	return rows
}

// ladder reads the rows of agentic/runs.csv whose columns begin as given.
func ladder(t *testing.T, columns map[string]string) (rungs []rung) {
	t.Helper()
	rows := agenticTable(t, "runs.csv")
	for _, row := range rows[1:] {
		cell := func(name string) string { return row[slices.Index(rows[0], name)] }
		number := func(name string) float64 {
			v, _ := strconv.ParseFloat(cell(name), 64) // a blank is 0
			return v
		}
		matches := true
		for name, start := range columns {
			matches = matches && strings.HasPrefix(cell(name), start)
		}
		if matches {
			rungs = append(rungs, rung{number("rate_rps"), number("duration_s"), number("ttft_mean_s"), number("total_tps")})
		}
	}
	return rungs
}

// sharedPrefixes is llm-d's workload: groups of five prompts, each a prefix and a question. Lengths are in tokens.
type sharedPrefixes struct{ groups, prefix, question, output, block int }

// period is the time from one rung's start to the next's, which lets the queues drain.
const period = 1000 * time.Second

// trace sends prompts chosen at random, in Poisson arrivals at each rung's rate.
func (w sharedPrefixes) trace(rungs []rung) string {
	const prompts = 5
	rng := rand.New(rand.NewPCG(1, 1))
	var text strings.Builder
	text.WriteString("arrival_s,input_tokens,output_tokens,block_size,hash_ids\n")
	for i, r := range rungs {
		for at := 0.0; at < r.seconds; at += rng.ExpFloat64() / r.rate {
			fmt.Fprintf(&text, "%f,%d,%d,%d,%d*%d %d*%d\n", float64(i)*period.Seconds()+at, w.prefix+w.question, w.output, w.block,
				prompts+rng.IntN(w.groups), w.prefix/w.block, rng.IntN(prompts), w.question/w.block)
		}
	}
	return text.String()
}

// climb runs the rungs one after another, and returns each as simulated.
func climb(t *testing.T, settings string, w sharedPrefixes, rungs []rung) []rung {
	t.Helper()
	c := configure(t, settings, "workload.trace="+writeFile(t, "ladder.csv", w.trace(rungs)))
	_, records := recorded(t, c)
	simulated := slices.Clone(rungs)
	for i := range simulated {
		var n, ttft, tokens float64
		var end time.Duration
		for _, r := range slices.DeleteFunc(slices.Clone(records), func(r sim.Record) bool { return int(r.Arrival/period) != i }) {
			n, ttft, tokens, end = n+1, ttft+r.TTFT.Seconds(), tokens+float64(r.Input+r.Output), max(end, r.Arrival%period+r.E2E)
		}
		simulated[i].ttftS, simulated[i].tokensPerS = ttft/n, tokens/end.Seconds()
		t.Logf("%g a second: TTFT %.3g s against %.3g; %.0f tokens/s against %.0f",
			rungs[i].rate, simulated[i].ttftS, rungs[i].ttftS, simulated[i].tokensPerS, rungs[i].tokensPerS)
	}
	return simulated
}

// llm-d's router is taken as prefix-aware. The source does not say how long a rung lasts, and a minute is assumed.
func TestQwenLadderSaturatesAsMeasured(t *testing.T) {
	const settings = "model.name=qwen3-32b layout=8xtp2 workload.prompts=random engine.request_router=prefix-aware cache.host="
	w := sharedPrefixes{groups: 250, prefix: 16000, question: 256, output: 256, block: 128}
	for offload, host := range map[string]string{"none": "0GiB", "200 GiB": "100GiB"} {
		t.Run(offload, func(t *testing.T) {
			rungs := ladder(t, map[string]string{"model": "Qwen3-32B", "offload": offload})
			for i := range rungs {
				rungs[i].seconds = 60
			}
			top := len(rungs) - 1
			within(t, "tokens a second", climb(t, settings+host, w, rungs)[top].tokensPerS, rungs[top].tokensPerS, 0.2)
		})
	}
}

// The source gives no flag but the memory fraction. Its client, inference-perf, makes prompts of random tokens.
func TestGPTOSSLadderHasTheMeasuredTTFT(t *testing.T) {
	const settings = "model.name=gpt-oss-120b layout=16xtp1 engine.memory_fraction=0.95 workload.prompts=random engine.request_router="
	w := sharedPrefixes{groups: 150, prefix: 6000, question: 500, output: 500, block: 500}
	for published, router := range map[string]string{"round-robin": "round-robin", "llm-d": "prefix-aware"} {
		t.Run(router, func(t *testing.T) {
			rungs := ladder(t, map[string]string{"model": "gpt-oss-120b", "router": published})
			rungs = slices.DeleteFunc(rungs, func(r rung) bool { return r.rate >= 30 })
			warmUp := rung{rate: 15, seconds: 50}
			within(t, "mean TTFT", meanTTFT(climb(t, settings+router, w, append([]rung{warmUp}, rungs...))[1:]), meanTTFT(rungs), 0.3)
		})
	}
}

// meanTTFT is over the requests of all rungs.
func meanTTFT(rungs []rung) float64 {
	var sum, requests float64
	for _, r := range rungs {
		sum, requests = sum+r.ttftS*r.rate*r.seconds, requests+r.rate*r.seconds
	}
	return sum / requests
}
