package launch_test

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"moesim/internal/collective"
	"moesim/internal/layout"
	"moesim/scenarios"
	"moesim/scenarios/launch"
	"moesim/sim"
)

func resolve(s scenarios.Scenario, sets ...string) (_ *scenarios.Resolved, err error) {
	for _, set := range sets {
		if s, err = s.Set(set); err != nil {
			return nil, err
		}
	}
	return s.Resolve()
}

func paste(text string, sets ...string) (*scenarios.Resolved, error) {
	pasted, err := launch.Parse(text)
	if err != nil {
		return nil, err
	}
	s, err := pasted.Apply(scenarios.Scenario{})
	if err != nil {
		return nil, err
	}
	return resolve(s, sets...)
}

// deployed describes what a command must carry of a side.
func deployed(c *sim.Config, side *sim.Side) (string, error) {
	if side == nil {
		return "", nil
	}
	f, err := side.Fit(&c.Model)
	if err != nil {
		return "", err
	}
	if side == c.Prefill { // a scenario has one kernel for both sides
		f.Profile.MoEKernel = ""
	}
	b := side.Balance
	if side.Layout.AllToAll != collective.DeepEPLL { // only the other side has a use for it
		f.Profile.LowLatencyTokens = 0
	}
	return fmt.Sprintf("%s %s/%d %#v %+v %s %d %t", c.Model.Name, c.Model.Weights, c.Model.KV.Bits(), side.Layout, f.Profile, b.EPLB, b.RedundantExperts, b.Blocking), nil
}

func TestCommandPastedBackIsTheSameDeployment(t *testing.T) {
	checked := 0
	rapid.Check(t, func(t *rapid.T) {
		pick := func(name string, from ...string) string { return rapid.SampledFrom(from).Draw(t, name) }
		drawLayout := func(name string) string {
			return pick(name+" replicas", "", "3x") + pick(name, "tp8", "tp8+ep", "dp8+ep", "dp16+ep", "tp2xdp4+ep", "tp8+ep4", "tp8xpp2", "dp8", "tp8xdcp2")
		}
		sets := []string{"cluster.gpu=b200", "model.name=" + pick("model", "deepseek-v3", "qwen3-235b-a22b"),
			"engine.name=" + pick("engine", "vllm", "sglang", "trtllm"), "layout=" + drawLayout("layout")}
		if rapid.Bool().Draw(t, "disaggregated") {
			sets = append(sets, "prefill="+drawLayout("prefill"), "prefill.max_batched_tokens="+pick("prefill budget", "0", "32768"))
		}
		if l, _ := layout.Parse(strings.TrimPrefix(sets[3], "layout=")); l.WholeExperts() {
			sets = append(sets, strings.Fields(pick("experts", "", "layout.all2all=deepep-ll engine.low_latency_tokens=64", "layout.all2all=deepep-ht layout.overlap=true",
				"layout.all2all=allgather", "layout.all2all=deepep-v2", "layout.all2all=mega-moe",
				"balance.eplb=periodic balance.redundant_experts=16", "balance.eplb=static"))...)
		}
		sets = append(sets, rapid.SliceOfNDistinct(rapid.SampledFrom([]string{
			"engine.max_batched_tokens=4096", "engine.max_running_requests=96", "engine.memory_fraction=0.83", "engine.block_tokens=64",
			"engine.prefix_caching=false", "engine.async_scheduling=false", "engine.graphs=off", "engine.draft_tokens=2", "engine.chunked_prefill=false",
			"engine.draft_method=eagle3", "engine.draft_method=dspark", "engine.draft_method=dflash", "engine.draft_method=mtp",
			"engine.moe_kernel=deepgemm", "model.kv=fp8", "model.weights=fp8", "layout.offload=4GiB",
		}), 0, 5, rapid.ID).Draw(t, "options")...)
		r, err := resolve(scenarios.Scenario{}, sets...)
		if err != nil {
			t.Fatal(err)
		}
		command := launch.Command(&r.Config)
		if len(r.Config.Refusals()) > 0 || strings.Contains(command, "Name a checkpoint") {
			return
		}
		back, err := paste(command, "cluster.gpu=b200")
		if err != nil {
			t.Fatalf("%v\n%s", err, command)
		}
		for _, pair := range [][2]*sim.Side{{&r.Config.Serve, &back.Config.Serve}, {r.Config.Prefill, back.Config.Prefill}} {
			want, illegal := deployed(&r.Config, pair[0])
			if got, err := deployed(&back.Config, pair[1]); illegal == nil && got != want {
				t.Fatalf("%s\n got %s %v\nwant %s", command, got, err, want)
			}
		}
		if notes := strings.Join(back.Notes, "\n"); strings.Contains(notes, "not used") && !strings.HasSuffix(notes, " (prefill)") {
			t.Fatalf("%s\n%s", command, notes)
		}
		checked++
	})
	if checked < 20 {
		t.Errorf("only %d commands could be compared", checked)
	}
}
