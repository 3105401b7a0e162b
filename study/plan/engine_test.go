package plan

import (
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"moesim/engine"
	"moesim/scenarios"
	"moesim/scenarios/launch"
)

// Each of these engines refuses something that would otherwise be among the best choices.
func TestNoDesignIsRefusedByItsEngine(t *testing.T) {
	for gpu, settings := range map[string]string{
		"h100":      "engine.name=vllm model.name=gpt-oss-20b",
		"mi300x":    "engine.name=vllm model.name=qwen3-30b-a3b",
		"h200":      "engine.name=sglang model.name=qwen3-30b-a3b",
		"b200":      "engine.name=trtllm model.name=qwen3-30b-a3b workload.sessions=chat",
		"h100,b200": "engine.name=trtllm model.name=qwen3-30b-a3b workload.prefix_tokens=500 workload.prefixes=100",
	} {
		p, err := newPlanner(t.Context(), request(t, gpu, 4, settings))
		if err != nil {
			t.Fatal(err)
		}
		if err := p.explore(t.Context()); err != nil {
			t.Fatal(err)
		}
		designs := sizer{p.newSearch(p.specs, p.slo), possible}.designs()
		if len(designs) == 0 {
			t.Errorf("%s: no designs", settings)
		}
		for _, d := range designs {
			resolved, err := p.scenario(&d)
			if err != nil {
				t.Fatal(err)
			}
			if err := resolved.Config.Launchable(); err != nil {
				t.Errorf("%s: %s with %v: %v", settings, d.layoutName(), d.settings(), err)
			}
		}
	}
}

// generatedSearches has one for each engine and maker of GPUs. MOESIM_THOROUGH adds larger ones.
func generatedSearches(t *testing.T) map[string]Request {
	rng, searches := rand.New(rand.NewPCG(1, 2)), map[string]Request{}
	one := func(choices ...string) string { return choices[rng.IntN(len(choices))] }
	models, most := []string{"deepseek-v2-lite"}, 2
	if os.Getenv("MOESIM_THOROUGH") != "" {
		models, most = []string{"deepseek-v3", "qwen3-235b-a22b-fp8", "gpt-oss-120b", "glm-5.2"}, 32
	}
	for _, model := range models {
		for _, on := range [][2]string{{"vllm", "h200"}, {"vllm", "mi355x"}, {"sglang", "b200"}, {"sglang", "mi325x"}, {"trtllm", "gb200"}} {
			settings := fmt.Sprintf("model.name=%s engine.name=%s workload.input_tokens=%s workload.output_tokens=%s workload.rate=%s",
				model, on[0], one("500..1500", "3000"), one("20..60", "100"), one("5", "15"))
			searches[on[1]+" "+settings] = request(t, on[1], most, settings)
		}
	}
	if most > 2 { // picks with EPLB, drafts, two sides, waiting, routers and a host tier
		for _, name := range engine.Presets() {
			for _, settings := range []string{
				"model.name=deepseek-v3", "model.name=qwen3-235b-a22b-fp8 workload.rate=60",
				"model.name=qwen3-235b-a22b-fp8 workload.sessions=agentic-coding workload.concurrency=400",
			} {
				searches[name+" "+settings] = request(t, "h200", most, "engine.name="+name+" "+settings)
			}
		}
	}
	return searches
}

func TestCommandsStartAndGiveTheSameFiguresWhenPastedBack(t *testing.T) {
	for name, r := range generatedSearches(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			plan := mustSearch(t, r)
			if plan.Best == nil {
				t.Fatal("nothing meets the SLO")
			}
			for _, b := range plan.Benchmarks {
				c := b.Candidate
				if err := c.Resolved.Config.Launchable(); err != nil {
					t.Errorf("%s %v: %v", c.Layout, c.Settings, err)
				}
				got, err := pasteBack(t, c).Run(t.Context())
				if err != nil {
					t.Fatal(err)
				}
				for figure, pair := range map[string][2]*float64{
					"mean TPOT": {got.TPOT.Mean, c.Result.TPOT.Mean}, "mean TTFT": {got.TTFT.Mean, c.Result.TTFT.Mean},
					"throughput": {got.OutputTokensPerS, c.Result.OutputTokensPerS},
				} {
					if ratio := *pair[0] / *pair[1]; ratio < 0.99 || ratio > 1.01 {
						t.Errorf("%s %v: %s is %.4g pasted back, and was %.4g", c.Layout, c.Settings, figure, *pair[0], *pair[1])
					}
				}
			}
		})
	}
}

// pasteBack returns a candidate's traffic on the servers that its command starts. One command starts one replica.
func pasteBack(t *testing.T, c *Candidate) *scenarios.Resolved {
	t.Helper()
	pasted, err := launch.Parse(c.LaunchCommand)
	if err != nil {
		t.Fatal(err)
	}
	s, err := pasted.Apply(c.Resolved.Scenario.Without("model", "engine", "layout", "prefill", "balance", "cache"))
	if err != nil {
		t.Fatal(err)
	}
	var replicas settings
	replicas.add(true, "layout.replicas", c.design.serve.replicas)
	replicas.add(c.Kind == Disaggregated, "prefill.replicas", c.design.prefill.replicas)
	r, err := s.With("test", replicas...).Resolve()
	if err != nil {
		t.Fatal(err)
	}
	return r
}
