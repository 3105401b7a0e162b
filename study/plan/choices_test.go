package plan

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"moesim/engine"
	"moesim/scenarios"
)

// shallow is a model with an MTP layer and latent attention that simulates quickly.
const shallow = "model.name=deepseek-v3 model.layers=6 model.experts=64 "

func hasSetting(c *Candidate, prefix string) bool {
	return slices.ContainsFunc(c.Settings, func(s string) bool { return strings.HasPrefix(s, prefix) })
}

func TestSpeculationIsSearchedUnlessItIsSet(t *testing.T) {
	const tight = shallow + "workload.input_tokens=200 workload.output_tokens=100 slo.ttft_p99=1s slo.tpot_p99=4ms"
	open, fixed := mustSearch(t, request(t, "h200", 1, tight)).Best, mustSearch(t, request(t, "h200", 1, tight+" engine.draft_tokens=0")).Best
	if !hasSetting(open, "engine.draft_tokens=") || hasSetting(fixed, "engine.draft_tokens=") || open.Rate <= fixed.Rate {
		t.Errorf("%v carries %g requests/s, and %v carries %g", open.Settings, open.Rate, fixed.Settings, fixed.Rate)
	}
}

// One GPU cannot hold the model, and without TP two must exchange tokens.
func TestALightLoadGetsAPlainDeployment(t *testing.T) {
	p, err := newPlanner(t.Context(), request(t, "h100", 2, "model.name=mixtral-8x7b workload.rate=1 workload.output_tokens=16"))
	if err != nil {
		t.Fatal(err)
	}
	if err := p.explore(t.Context()); err != nil {
		t.Fatal(err)
	}
	p.specs = slices.DeleteFunc(p.specs, func(s *replicaSpec) bool { return s.name != "dp2+ep" })
	for _, step := range []func(context.Context) error{p.findBest, p.simplifyExperts} {
		if err := step(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if first, best := p.confirmed[0], slices.MinFunc(p.confirmed, p.compare); !hasSetting(first, "layout.all2all") || hasSetting(best, "layout.") || hasSetting(best, "balance.") {
		t.Errorf("%v became %v", first.Settings, best.Settings)
	}
}

func TestLiveSessionsKeepTheirPrefixes(t *testing.T) {
	r := request(t, "h100", 4, "model.name=llama-3.1-8b workload.sessions=agentic-coding workload.concurrency=48 workload.duration=10m slo.ttft_p99=20s slo.tpot_p99=80ms")
	r.Aggregated, r.MaxPP = true, 1
	best := mustSearch(t, r).Best
	if best == nil || best.Sessions != 48 || !best.Result.SLO.Met {
		t.Fatalf("the pick does not carry the sessions: %+v", best)
	}
	if cache := best.Result.Cache; cache.GPUHitRate+cache.HostHitRate < 0.8*cache.IdealHitRate {
		t.Errorf("%s %v: %+v", best.Layout, best.Settings, cache)
	}
}

func TestWholeNodesSparesAndPowerArePaidFor(t *testing.T) {
	r := request(t, "h100", 16, small+"workload.rate=150 cluster.gpus_per_node=4")
	r.Spares, r.Aggregated = 1, true
	plan := mustSearch(t, r)
	for _, c := range plan.Candidates {
		gpu, spare := &c.Resolved.Config.Serve.GPU, c.Resolved.Config.Serve.Layout.ReplicaGPUs()
		if c.BoughtGPUs%4 != 0 || c.BoughtGPUs < c.GPUs+spare || math.Abs(*c.USDPerHour-float64(c.BoughtGPUs)*gpu.PricePerHour) > 1e-9 {
			t.Errorf("%s buys %d GPUs for %g dollars", c.Layout, c.BoughtGPUs, *c.USDPerHour)
		}
	}
	r.MaxKW = 0.6 * *plan.Best.KW
	if capped := mustSearch(t, r).Best; capped != nil {
		t.Errorf("%s takes %g kW, within %g, and yet was not the cheapest", capped.Layout, *capped.KW, r.MaxKW)
	}
}

func TestEachRoleMayHaveItsOwnGPU(t *testing.T) {
	p, err := newPlanner(t.Context(), request(t, "h100,h200,mi300x", 16, small+"cluster.price_per_hour=3"))
	if err != nil {
		t.Fatal(err)
	}
	if err := p.explore(t.Context()); err != nil {
		t.Fatal(err)
	}
	mixed := slices.DeleteFunc(sizer{p.newSearch(p.specs, p.slo), possible}.designs(), func(d design) bool { return !d.mixed() })
	if len(mixed) == 0 {
		t.Fatal("no design has two types of GPU")
	}
	for _, d := range mixed {
		resolved, err := p.scenario(&d)
		if err != nil {
			t.Fatal(err)
		}
		c := &resolved.Config
		if c.Prefill.GPU != *d.prefill.gpu() || c.Serve.GPU != *d.serve.gpu() || c.Prefill.GPU.AMD() != c.Serve.GPU.AMD() || d.hourly() != 3*16 {
			t.Fatalf("%s has %+v before %+v, for %g dollars", d.layoutName(), c.Prefill.GPU, c.Serve.GPU, d.hourly())
		}
	}
}

func TestOptionsArePricedUnlessTheyAreSearched(t *testing.T) {
	// Its cache holds few such requests, so an FP8 cache is a clear gain.
	r := request(t, "h100", 1, "model.name=qwen3-30b-a3b workload.input_tokens=6000 workload.output_tokens=300 slo.ttft_p99=5s slo.tpot_p99=100ms")
	plain := mustSearch(t, r)
	i := slices.IndexFunc(plain.Alternatives, func(a Alternative) bool { return a.Option == FP8KV })
	if i < 0 || hasSetting(plain.Best, "model.kv") || plain.Best.Resolved.Config.Serve.Engine.Tuning != engine.Tuned {
		t.Fatalf("the pick has %v, and the alternatives are %+v", plain.Best.Settings, plain.Alternatives)
	}
	r.Options = []Option{FP8KV}
	wider := mustSearch(t, r).Best
	if priced, found := plain.Alternatives[i].CostOverBest, plain.Best.Rate/wider.Rate; !hasSetting(wider, "model.kv=fp8") || math.Abs(priced/found-1) > 0.2 {
		t.Errorf("an FP8 cache was priced at %.2f of the pick, and a search finds %v at %.2f", priced, wider.Settings, found)
	}
}

func TestAnSLOWithoutTTFTStillBoundsTheQueue(t *testing.T) {
	best := mustSearch(t, request(t, "h100", 1, "model.name=mixtral-8x7b model.weights=fp8 workload.output_tokens=16 slo.tpot_p99=1s")).Best
	if slo := best.Resolved.Config.SLO; slo.TTFTP99 == 0 || best.Rate*(1+DefaultMargin) > 1.001**best.Result.CapacityPerS {
		t.Errorf("%g requests/s of a capacity of %g, within %+v", best.Rate, *best.Result.CapacityPerS, slo)
	}
}

func TestEachClassKeepsItsOwnSLO(t *testing.T) {
	rate := func(chatTTFT string) float64 {
		classes := `workload.classes=[{name="chat",share=1,input_tokens=200,slo={ttft_p99="` + chatTTFT + `"}},` +
			`{name="batch",share=1,input_tokens=4000,slo={ttft_p99="20s"}}]`
		best := mustSearch(t, request(t, "h100", 1, "model.name=mixtral-8x7b model.weights=fp8 workload.output_tokens=16 "+classes)).Best
		for _, class := range best.Result.Classes {
			if class.SLO == nil || !class.SLO.Met {
				t.Errorf("with %s for chats, %s has %+v", chatTTFT, class.Name, class.SLO)
			}
		}
		return best.Rate
	}
	if tight, loose := rate("600ms"), rate("20s"); tight > 0.8*loose {
		t.Errorf("%g requests/s with a tight limit for chats, and %g with a loose one", tight, loose)
	}
}

func TestRequestsBeyondTheContextEndTheSearchAtOnce(t *testing.T) {
	rows := []byte("arrival_s,input_tokens,output_tokens\n")
	for i := range 100 {
		rows = fmt.Appendf(rows, "%d,%d,16\n", i, 500+i/90*100_000)
	}
	path := filepath.Join(t.TempDir(), "long.csv")
	if err := os.WriteFile(path, rows, 0o600); err != nil {
		t.Fatal(err)
	}
	r := request(t, "h100", 64, small)
	r.Scenarios[0] = r.Scenarios[0].Without("workload").With("", scenarios.Setting{Key: "workload.trace", Value: path})
	if plan := mustSearch(t, r); plan.Best != nil || plan.Runs > 0 || !strings.HasPrefix(plan.Obstacle, "10 of 100 requests exceed") {
		t.Errorf("after %d runs: %q", plan.Runs, plan.Obstacle)
	}
}
