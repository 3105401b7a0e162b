package layout_test

import (
	"fmt"
	"strings"
	"testing"

	"moesim/input"
	"moesim/internal/collective"
	"moesim/internal/layout"
	"moesim/model"
	"moesim/topology"
	"moesim/units"
)

// newPlan takes a layout's name, which its backend may follow.
func newPlan(t *testing.T, modelName, name string, extras layout.Extras) (*layout.Plan, error) {
	t.Helper()
	name, backend, _ := strings.Cut(name, " ")
	l, err := layout.Parse(name)
	m, known := model.Preset(modelName)
	if err != nil || !known {
		t.Fatalf("%s on %s: %v", modelName, name, err)
	}
	gpu, _ := topology.Preset("h200")
	l.AllToAll = collective.Backend(backend)
	return layout.New(l, m, gpu.WithDefaults(), extras)
}

func plan(t *testing.T, modelName, name string) *layout.Plan {
	t.Helper()
	p, err := newPlan(t, modelName, name, layout.Extras{})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestIllegalLayoutNamesItsRule(t *testing.T) {
	for _, c := range []struct{ model, illegal, rule, legal string }{
		{"mixtral-8x7b", "tp3", "divide the query heads", "tp4"},
		{"mixtral-8x22b", "tp6+ep", "KV heads (8) must divide", "tp16"},
		{"mixtral-8x7b", "tp8xdcp2", "dcp must divide", "tp16xdcp2"},
		{"deepseek-v3", "tp8xdcp3", "dcp must divide", "tp8xdcp8"},
		{"deepseek-v4-flash", "tp16", "output groups", "tp8xdp2+ep"},
		{"deepseek-v4-pro", "tp8xdcp2", "keeps a window", "tp16"},
		{"minimax-m3", "tp8xdcp4", "dcp must divide", "tp8xdcp2"},
		{"nemotron-3-ultra", "tp3", "Mamba heads", "tp16"},
		{"step-3.5-flash", "tp64", "does not divide 96", "tp32"},
		{"mixtral-8x7b", "dp3", "divide the expert width", "dp3+ep"},
		{"qwen3-235b-a22b-fp8", "tp8", "multiple of 128", "tp8+ep2"},
		{"deepseek-v3", "tp32", "multiple of 128", "tp16"},
		{"mixtral-8x7b", "tp8+ep3", "ep must divide tp x dp", "tp8+ep4"},
		{"mixtral-8x7b", "dp16+ep", "above the 8 experts", "dp16+ep8"},
		{"mixtral-8x7b", "tp1xpp33", "as many layers", "tp1xpp32"},
		{"llama-3.1-8b", "tp2+ep", "dense", "tp2"},
		{"llama-3.1-8b", "dp2", "replicas", "2xtp1"},
		{"deepseek-v3", "dp72+ep deepep-ll", "redundant_experts = 32", "dp72+ep"},
		{"deepseek-v3", "tp8+ep deepep", "no all-to-all", "tp4xdp2+ep deepep"},
		{"deepseek-v3", "dp16+ep nvl-one-sided", "one scale-up domain", "dp8+ep nvl-one-sided"},
		{"deepseek-v3", "tp128xdp131072", "limit", "tp128xdp2+ep"},
		{"mixtral-8x7b", "131072xtp2", "limit", "65536xtp2"},
	} {
		if _, err := newPlan(t, c.model, c.illegal, layout.Extras{}); !input.IsProblem(err) || !strings.Contains(err.Error(), c.rule) {
			t.Errorf("%s on %s gives %v; want %q", c.model, c.illegal, err, c.rule)
		}
		plan(t, c.model, c.legal)
	}
}

func TestKVShrinksOnlyAsFarAsItsHeadsGo(t *testing.T) {
	const latent, qwenHead = 61 * (512 + 64) * 2, 94 * 2 * 128 * 2
	for _, c := range []struct {
		model, layout string
		want          units.Bytes
	}{
		{"deepseek-v3", "dp8+ep", latent}, {"deepseek-v3", "tp8", latent}, {"deepseek-v3", "tp16", latent}, {"deepseek-v3", "tp8xdcp8", latent / 8},
		{"qwen3-235b-a22b", "dp8+ep", 4 * qwenHead}, {"qwen3-235b-a22b", "tp2xdp4+ep", 2 * qwenHead}, {"qwen3-235b-a22b", "tp4", qwenHead},
		{"qwen3-235b-a22b", "tp8", qwenHead}, {"qwen3-235b-a22b", "tp8xdcp2", qwenHead / 2}, {"qwen3-235b-a22b", "tp4xpp2", qwenHead / 2},
	} {
		p := plan(t, c.model, c.layout)
		attention := p.Stages[0].Blocks[0]
		if got := units.Bytes(float64(attention.Count) * attention.Footprint(p.Split()).TokenBytes); got != c.want {
			t.Errorf("%s on %s caches %d bytes a token, want %d", c.model, c.layout, got, c.want)
		}
	}
}

// Attention is divided by TP and repeated over DP. Experts are divided over all ranks, whole or sliced.
func TestWeightsOfEachLayout(t *testing.T) {
	const (
		hidden  = 4096
		sharded = 32*(2*hidden*hidden+2*hidden*1024) + 2*32000*hidden
		routers = 32 * 8 * hidden
		expert  = 32 * 3 * hidden * 14336
	)
	for name, params := range map[string]units.Bytes{
		"tp1": sharded + 8*expert, "4xtp2": sharded/2 + 4*expert, "tp8": sharded/8 + expert, "tp8+ep": sharded/8 + expert, "tp8+ep4": sharded/8 + expert,
		"dp8": sharded + expert, "dp8+ep": sharded + expert, "tp2xdp4+ep": sharded/2 + expert, "dp3+ep": sharded + 3*expert,
	} {
		if got, want := plan(t, "mixtral-8x7b", name).Fullest().Weights, 2*(params+routers); got != want {
			t.Errorf("%s holds %d bytes, want %d", name, got, want)
		}
	}
}

func TestSharedExpertsAreWholeUnderSequenceParallelism(t *testing.T) {
	for name, want := range map[string]int{"tp8": 8, "tp8+ep": 8, "tp2xdp4": 2, "tp2xdp4+ep": 1, "dp8+ep": 1} {
		p := plan(t, "deepseek-v3", name)
		down := p.Routed.Footprint(p.Split()).Matrices[1]
		if got := 2048 / down.In; got != want {
			t.Errorf("%s slices them %d ways, want %d", name, got, want)
		}
	}
}

func TestStagesDivideTheLayers(t *testing.T) {
	whole := plan(t, "deepseek-v3", "tp8").Fullest().Weights
	for pp, want := range map[int]string{2: "[31 30]", 4: "[15 15 16 15]", 8: "[7 7 8 8 8 8 8 7]"} {
		var layers []int
		var weights units.Bytes
		for _, s := range plan(t, "deepseek-v3", fmt.Sprint("tp8xpp", pp)).Stages {
			layers, weights = append(layers, s.Layers), weights+s.Weights
		}
		if fmt.Sprint(layers) != want || weights != whole {
			t.Errorf("%d stages have layers %v and %d bytes; want %s and %d", pp, layers, weights, want, whole)
		}
	}
}

func TestSpareSlotCostsAnExpertInEveryLayer(t *testing.T) {
	spare, err := newPlan(t, "deepseek-v3", "dp32+ep", layout.Extras{SpareSlots: 32})
	if err != nil {
		t.Fatal(err)
	}
	if got := (spare.Fullest().Weights - plan(t, "deepseek-v3", "dp32+ep").Fullest().Weights).GiB(); got < 2.37 || got > 2.39 {
		t.Errorf("it costs %.3f GiB, want 58 layers of 44 MB", got)
	}
}
