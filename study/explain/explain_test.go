package explain

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"moesim/scenarios"
	"moesim/sim"
)

func resolve(t *testing.T, start string, settings ...string) *scenarios.Resolved {
	t.Helper()
	var s scenarios.Scenario
	var err error
	if start != "" {
		s, err = scenarios.Load(start)
	}
	for setting := range strings.FieldsSeq(strings.Join(settings, " ")) {
		if err == nil {
			s, err = s.Set(setting)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	r, err := s.Resolve()
	if err != nil {
		t.Fatal(settings, err)
	}
	return r
}

func explain(t *testing.T, r *scenarios.Resolved) *Explanation {
	t.Helper()
	e, err := Run(t.Context(), r, nil)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// plant returns a scenario that has one cause made large.
func plant(cause sim.Resource, rng *rand.Rand) string {
	pick := func(choices ...string) string { return choices[rng.IntN(len(choices))] }
	ep := pick("model.name=mixtral-8x7b layout=dp8+ep", "model.name=qwen3-30b-a3b layout=dp4+ep", "model.name=deepseek-v3 cluster.gpu=h200 layout=dp8+ep")
	tp := pick("model.name=mixtral-8x7b layout=tp4", "model.name=qwen3-30b-a3b layout=tp2", "model.name=gpt-oss-120b cluster.gpu=h200 layout=tp4")
	either := pick(ep, tp)
	load := fmt.Sprintf(" seed=%d workload.concurrency=%s ", rng.IntN(1000), pick("64", "128", "256"))
	return load + map[sim.Resource]string{
		sim.Skew: "model.name=mixtral-8x7b layout=" + pick("dp8+ep", "tp8+ep") + " workload.concurrency=" + pick("256", "512") +
			" skew.loads=" + pick("200,60,50,50,40,40,40,32", "30,30,30,240,60,40,40,42"),
		sim.DPImbalance: ep + " skew.kind=uniform workload.concurrency=" + pick("16", "32") + " workload.input_tokens=1k..24k workload.output_tokens=" + pick("32..96", "64..192"),
		sim.SlowRank:    either + " faults.0.rank=1 faults.0.slowdown=" + pick("1.6", "2", "3"),
		sim.Links:       either + pick(" faults.0.rank=1 faults.0.link_slowdown=10", " cluster.scale_up_bandwidth=10GB/s"),
		sim.KVSpace:     tp + " engine.kv_tokens=" + pick("20000", "40000"),
		sim.PrefillInterference: tp + " workload.concurrency=" + pick("16", "32") + " workload.input_tokens=" + pick("4k..12k", "8k..16k") +
			" workload.output_tokens=" + pick("64..192", "128..384"),
		sim.Host:        either + " engine.graphs=off workload.concurrency=" + pick("8", "32"),
		sim.BatchLimit:  tp + " engine.max_running_requests=" + pick("16", "32"),
		sim.TokenBudget: tp + " engine.name=trtllm workload.concurrency=8 workload.input_tokens=8192 workload.output_tokens=64..192",
	}[cause]
}

// MOESIM_THOROUGH gives the sample that docs/explain.md reports.
func TestThePlantedCauseRanksFirst(t *testing.T) {
	each := 2
	if os.Getenv("MOESIM_THOROUGH") != "" {
		each = 20
	}
	var cases, first, agreed int
	rng := rand.New(rand.NewPCG(1, 2))
	for _, cause := range sim.Causes()[:9] {
		for range each {
			settings := plant(cause, rng)
			r := resolve(t, "", settings)
			r.Config.Pools = new(sim.Pools)
			result, err := r.Run(t.Context())
			if err != nil {
				t.Fatal(settings, err)
			}
			pairs := newPairs(r.Config, result)
			if err := runAll(t.Context(), pairs.jobs(), nil); err != nil {
				t.Fatal(settings, err)
			}
			causes := pairs.causes()
			cases++
			if causes[0].Resource == cause {
				first++
			}
			if result.Limit.Resource == cause {
				agreed++
			}
			if causes[0].Resource != cause || result.Limit.Resource != cause {
				t.Logf("%s: planted %s; explain has %s %.2f, then %s %.2f; run has %s",
					settings, cause, causes[0].Name, causes[0].weight, causes[1].Name, causes[1].weight, result.Limit.Resource)
			}
		}
	}
	t.Logf("of %d cases, explain is right in %d and run in %d", cases, first, agreed)
	if 100*first < 95*cases || 100*agreed < 90*cases {
		t.Fail()
	}
}

func TestRemediesRepeatTheirFigures(t *testing.T) {
	for _, c := range []struct{ start, settings string }{
		{"skew-example", ""},
		{"", "model.name=mixtral-8x7b layout=dp4+ep workload.rate=15"},
	} {
		e := explain(t, resolve(t, c.start, c.settings))
		if len(e.Remedies) == 0 {
			t.Errorf("%v has no remedy", c)
		}
		for _, remedy := range e.Remedies {
			again, err := resolve(t, c.start, c.settings, strings.Join(remedy.Set, " ")).Run(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			if got := ratiosOf(again, e.Result); got != remedy.Ratios {
				t.Errorf("%v gives %v, and was said to give %v", remedy.Set, got, remedy.Ratios)
			}
		}
	}
}

func TestSkewExampleNamesItsRankAndExpert(t *testing.T) {
	e := explain(t, resolve(t, "skew-example"))
	top := e.Causes[0]
	if top.Name != "expert_skew" || top.Throughput < 1.3 || !slices.Equal(top.Ranks, []int{0}) || top.Experts[0].Expert != 0 {
		t.Errorf("the first cause is %+v", top)
	}
	if e.Limit.Resource != sim.Skew || e.Result.Limit.Resource != sim.Skew {
		t.Errorf("explain is limited by %s, and run by %s", e.Limit.Resource, e.Result.Limit.Resource)
	}
	if slow := e.Causes[slices.IndexFunc(e.Causes, func(c Cause) bool { return c.Name == "slow_rank" })]; slow.Ratios != unchanged {
		t.Errorf("with no fault, a slow GPU has %v", slow.Ratios)
	}
}

func TestRemediesAreThoseThatTheEngineAllows(t *testing.T) {
	const deployment = "model.name=gpt-oss-120b cluster.gpu=h200 layout=dp4+ep skew.sigma=1.5 workload.concurrency=512 workload.requests=3200 "
	tries := func(engine string) bool {
		e := explain(t, resolve(t, "", deployment+engine))
		names := e.Tried
		for _, r := range e.Remedies {
			names = append(names, r.Name)
		}
		return strings.Contains(strings.Join(names, " "), "EPLB")
	}
	if tries("engine.name=vllm") || !tries("engine.name=sglang") {
		t.Error("EPLB on MXFP4 experts is to be tried in SGLang, and not in vLLM")
	}
}
