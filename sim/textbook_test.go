package sim_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"moesim/input"
	"moesim/sim"
)

// The figures in this file are textbook arithmetic. Sizes hold within this many GiB.
const gibTolerance = 0.01

func TestMixtralOnOneGPU(t *testing.T) {
	for _, reserve := range []int{12, 20, 24} {
		for weights, idealGiB := range map[string]float64{"bf16": 86.99, "fp8": 43.49} {
			p := place(t, "mixtral-80gib", fmt.Sprintf("model.weights=%s engine.reserve=%dGiB", weights, reserve))
			near(t, "total parameters", float64(p.TotalParams), 46.7e9, 0.05e9)
			near(t, "active parameters", float64(p.ActiveParams), 12.9e9, 0.05e9)
			near(t, weights+" ideal weights", p.IdealWeightsGiB, idealGiB, gibTolerance)
			near(t, weights+" required", p.RequiredGiB, p.WeightsGiB+float64(reserve), gibTolerance)
			equal(t, weights+" fitting", p.Fits, weights == "fp8")
			if weights == "fp8" {
				between(t, "a real FP8 checkpoint", p.WeightsGiB, idealGiB+0.1, idealGiB+1)
			}
		}
	}
	if p := place(t, "mixtral-80gib"); !slices.Contains(p.Alternatives, "tp2") {
		t.Errorf("the layouts that fit are %v, without tp2", p.Alternatives)
	}
	equal(t, "fitting with a batch of one", place(t, "mixtral-80gib engine.max_running_requests=1 workload.input_tokens=1").Fits, false)
	for _, way := range []string{"layout=tp2", "cluster.gpu=h200", "layout.offload=30GiB"} {
		equal(t, "fitting with "+way, place(t, "mixtral-80gib", way).Fits, true)
	}
	_, err := sim.Run(t.Context(), configure(t, "mixtral-80gib"))
	if !input.IsProblem(err) || !strings.Contains(err.Error(), "+ reserve 20.00 = 106.9") || !strings.Contains(err.Error(), "tp2") {
		t.Errorf("running it gives %v; want the sum and a layout that fits", err)
	}
}

func TestToyModel(t *testing.T) {
	for _, c := range []struct {
		layout            string
		experts           int
		weights, required float64
	}{{"dp8+ep", 1, 29.80, 49.80}, {"dp4+ep", 2, 44.70, 64.70}} {
		p := place(t, "toy-ep8 layout="+c.layout)
		equal(t, "total and active parameters", [2]int64{p.TotalParams, p.ActiveParams}, [2]int64{72e9, 24e9})
		equal(t, "experts a rank", p.ExpertsPerRank, c.experts)
		near(t, "weights", p.WeightsGiB, c.weights, gibTolerance)
		near(t, "required", p.RequiredGiB, c.required, gibTolerance)
	}
	for _, c := range []struct {
		topK        int
		assignments float64
		bytes       int64
	}{{1, 32, 262_144}, {2, 64, 524_288}, {4, 128, 1_048_576}} {
		p := place(t, "toy-ep8", fmt.Sprint("model.top_k=", c.topK))
		equal(t, "assignments an expert", p.AssignmentsPerExpert, c.assignments)
		equal(t, "logical dispatch bytes", p.LogicalDispatchBytes, c.bytes)
	}
	for _, topK := range []string{"0", "9"} {
		if _, err := resolve("toy-ep8 model.top_k=" + topK); !input.IsProblem(err) {
			t.Errorf("top-%s gives %v", topK, err)
		}
	}
	p := place(t, "toy-ep8 layout=tp2xdp4+ep")
	equal(t, "attention groups", fmt.Sprint(p.AttentionGroups), "[[0 1] [2 3] [4 5] [6 7]]")
	equal(t, "expert groups", fmt.Sprint(p.ExpertGroups), "[[0 1 2 3 4 5 6 7]]")
}

func TestBuddyGPT(t *testing.T) {
	const expert, shared = 1_179_648, 2_359_296
	p := place(t, "model.name=buddygpt-0.7b")
	equal(t, "a layer's parameters", p.MoELayer.Total, 21_233_664)
	equal(t, "its active parameters", p.MoELayer.Active, 4_718_592)
	near(t, "the active share", float64(p.MoELayer.Active)/float64(p.MoELayer.Total), 0.22, 0.005)
	near(t, "total parameters", float64(p.TotalParams), 0.80e9, 0.005e9)
	equal(t, "a routed expert", p.MoELayer.Active-place(t, "model.name=buddygpt-0.7b model.top_k=1").MoELayer.Active, expert)
	equal(t, "the shared experts", p.MoELayer.Total-16*expert, shared)
}

func TestDeepSeekV3Size(t *testing.T) {
	p := place(t, "model.name=deepseek-v3 cluster.gpu=h200 layout=dp8+ep")
	within(t, "total parameters", float64(p.TotalParams), 671e9, 0.001)
	within(t, "active parameters", float64(p.ActiveParams), 37e9, 0.02)
	equal(t, "experts a rank", p.ExpertsPerRank, 32)
}

func TestSkewExampleLayer(t *testing.T) {
	l := layer(t, "skew-example")
	equal(t, "the loads", fmt.Sprint(l.Loads), "[160 64 64 64 48 40 40 32]")
	equal(t, "tokens, mean load and max/mean", [3]float64{float64(l.Tokens), l.MeanLoad, l.MaxOverMean}, [3]float64{256, 64, 2.5})
	equal(t, "the straggler", l.StragglerRank, 0)
	equal(t, "the overloaded experts", fmt.Sprint(l.OverloadedExperts), "[0]")
	between(t, "the hot rank's time over a mean rank's", l.Ranks[0].ExpertsUS/l.Ranks[1].ExpertsUS, 1.1, 1.5)
	for i, r := range l.Ranks {
		equal(t, "a rank's assignments", r.Assignments, l.Loads[i])
		equal(t, "a rank never idling", r.IdleUS == 0, i == 0)
		near(t, "a rank's phases", r.DispatchUS+r.ExpertsUS+r.IdleUS+r.CombineUS, l.LayerUS, 1e-6)
	}
}

func TestLargeLoadsSlowWholeExpertsAndNotSlicedOnes(t *testing.T) {
	const loads = "skew.loads=[10240,4096,4096,4096,3072,2560,2560,2048]"
	whole, sliced := layer(t, "skew-example", loads), layer(t, "skew-example layout=tp8", loads)
	equal(t, "the regime", whole.Regime, sim.Compute)
	between(t, "the hot rank's time over a mean rank's", whole.Ranks[0].ExpertsUS/whole.Ranks[1].ExpertsUS, 2.2, 2.55)
	between(t, "the slowing of whole experts", whole.LayerUS/whole.BalancedLayerUS, 2, 2.5)
	between(t, "the slowing of sliced experts", sliced.LayerUS/sliced.BalancedLayerUS, 0.99, 1.1)
	equal(t, "the regime at a quarter of the example's loads", layer(t, "skew-example skew.loads=[40,16,16,16,12,10,10,8]").Regime, sim.HBM)
}

func TestSkewExampleRun(t *testing.T) {
	r := run(t, "skew-example")
	within(t, "expert max/mean", *r.Skew.ExpertMaxOverMean, 2.5, 0.02)
	within(t, "rank max/mean", *r.Skew.RankMaxOverMean, 2.5, 0.02)
	for _, rank := range r.Ranks[1:] {
		if rank.IdleFraction <= r.Ranks[0].IdleFraction || rank.StragglerShare >= r.Ranks[0].StragglerShare {
			t.Errorf("rank 0 is %+v, and rank %d is %+v", r.Ranks[0], rank.Rank, rank)
		}
	}
	equal(t, "the number of overloaded experts", len(r.Skew.OverloadedExperts), 32)
	for _, e := range r.Skew.OverloadedExperts {
		equal(t, "an overloaded expert and its rank", [2]int{e.Expert, e.Rank}, [2]int{0, 0})
	}
}

func TestUniformRoutingOverloadsNoExpert(t *testing.T) {
	for _, clients := range []int{1, 256} {
		r := run(t, "model.name=deepseek-v3 cluster.gpu=h200 layout=dp8+ep skew.kind=uniform", closedLoop(clients, 100+2*clients, 200, 100))
		equal(t, "the number of overloaded experts", len(r.Skew.OverloadedExperts), 0)
		between(t, "rank max/mean", *r.Skew.RankMaxOverMean, 1, 1.02)
	}
}
