package sim_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"moesim/input"
	"moesim/internal/calibration"
	"moesim/internal/collective"
	"moesim/internal/kernel"
	"moesim/scenarios"
	"moesim/sim"
)

// Each scenario differs from the first in one thing that a kept sample might depend on.
func TestSharedPoolsLeaveResultsAlone(t *testing.T) {
	const base = "model.name=deepseek-v2-lite layout=dp4+ep balance.eplb=static workload.requests=60 workload.output_tokens=20 "
	pools := new(sim.Pools)
	for _, change := range []string{
		"", "workload.concurrency=7", "layout.replicas=2", "engine.max_batched_tokens=1024", "seed=2", "skew.kind=zipf",
		"cluster.hbm_bandwidth=1TB/s", "layout.all2all=deepep", "balance.redundant_experts=4", "balance.capacity_factor=1.1", "model.expert_width=1024",
		"layout=tp2xdp2+ep", "layout=tp4+ep", "layout=dp4xpp2+ep", "engine.name=sglang", "engine.moe_kernel=cutlass", "cluster.gpu=b200 layout.all2all=deepep",
	} {
		var s scenarios.Scenario
		for assignment := range strings.FieldsSeq(base + change) {
			s, _ = s.Set(assignment)
		}
		r, err := s.Resolve()
		if err != nil {
			t.Fatal(err)
		}
		var texts []string
		for _, r.Config.Pools = range []*sim.Pools{nil, pools} {
			result, err := r.Run(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			text, _ := json.Marshal(result)
			texts = append(texts, string(text))
		}
		if texts[0] != texts[1] {
			t.Errorf("with %q, sharing changes the result", change)
		}
	}
}

func TestSharedPoolsLeaveSessionsAlone(t *testing.T) {
	pools := new(sim.Pools)
	for _, change := range []string{"", "workload.concurrency=7", "seed=2", "workload.sessions.turns=3"} {
		c := configure(t, smallMixtral, "layout=tp2 workload.sessions=chat workload.concurrency=4 workload.duration=5m", change)
		alone := marshal(t, simulate(t, c))
		c.Pools = pools
		if marshal(t, simulate(t, c)) != alone {
			t.Errorf("with %q, sharing changes the result", change)
		}
	}
}

// Whatever terms there are, none may be answered from what was cached under its other value.
func TestSharedPoolsFollowEveryTerm(t *testing.T) {
	c := configure(t, smallMixtral, "layout=dp4+ep layout.all2all=deepep workload.concurrency=16 workload.requests=16", lengths(300, 10))
	pools := new(sim.Pools)
	shipped := calibration.Shipped().Terms(c.Serve.Engine.Name, c.Serve.GPU.Generation)
	for i, name := range calibration.TermNames() {
		values := shipped.Values()
		values[i] *= 2
		profile := calibration.Profile{Engine: c.Serve.Engine.Name, Generation: c.Serve.GPU.Generation, Terms: calibration.TermsOf(values)}
		c.Calibration = &calibration.Calibration{Profiles: []calibration.Profile{profile}, Kernels: kernel.Shipped(), Collectives: collective.Shipped()}
		c.Pools = nil
		alone := simulate(t, c)
		c.Pools = pools
		equal(t, "the mean time with twice the "+name, *simulate(t, c).E2E.Mean, *alone.E2E.Mean)
	}
}

func TestARunOpensNoRecording(t *testing.T) {
	path := writeFile(t, "loads.json", "[160, 64, 64, 64, 48, 40, 40, 32]")
	c := configure(t, smallMixtral, "layout=dp8+ep workload.requests=100 skew.file="+path)
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	near(t, "the hot expert's load", *simulate(t, c).Skew.ExpertMaxOverMean, 2.5, 0.05)
	c.Skew.File = "another.json"
	if _, err := sim.Run(t.Context(), c); !input.IsProblem(err) {
		t.Errorf("a file that was never read gives %v", err)
	}
}
