package step_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"moesim/engine"
	"moesim/internal/block"
	"moesim/internal/calibration"
	"moesim/internal/collective"
	"moesim/internal/gating"
	"moesim/internal/layout"
	"moesim/internal/metrics"
	"moesim/model"
	"moesim/sim"
	"moesim/sim/internal/step"
	"moesim/skew"
	"moesim/topology"
	"moesim/units"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// newForward lays some layers of a model out on H100s. A backend may follow the layout's name.
func newForward(modelName string, layers int, name string) (*step.Forward, *layout.Plan) {
	return newSpeculating(modelName, layers, name, "", 0)
}

// newSpeculating adds so many draft tokens. A negative number of them are verified, and cost nothing to draft.
func newSpeculating(modelName string, layers int, name, method string, tokens int) (*step.Forward, *layout.Plan) {
	name, backend, _ := strings.Cut(name, " ")
	l := must(layout.Parse(name))
	m, _ := model.Preset(modelName)
	gpu, _ := topology.Preset("h100")
	l.AllToAll, m.Layers = collective.Backend(backend), layers
	plan := must(layout.New(l, m, gpu.WithDefaults(), layout.Extras{Drafter: m.Drafter(method, max(tokens, 0))}))
	profile, _ := engine.Preset("vllm")
	profile.DraftTokens = max(tokens, -tokens)
	timer := step.NewTimer(plan, new(profile.For(plan)), calibration.Shipped())
	if m.Experts == 0 {
		return step.NewForward(timer, nil, 0), plan
	}
	shape := sim.SkewShape(&m)
	pool := step.NewPool(must(gating.New(skew.Config{PhaseShift: 0.5}, nil, shape, 1)), shape, 1, 0)
	routing := step.Routing{Pool: pool, Placement: skew.Linear(len(shape.Layers), m.Experts, plan.EP, 0)}
	return step.NewForward(timer, step.NewExperts(timer, routing), 0), plan
}

func decodes(n int) block.Batch {
	return block.Batch{Decodes: n, Width: 1, Keys: block.Keys{Context: int64(1000 * n)}}
}

func run(f *step.Forward, batches ...block.Batch) units.Micros {
	t := f.Run(&step.Step{Batches: batches, LinkSlowdown: 1})[0]
	f.Settle()
	return t
}

func near[T ~float64](t *testing.T, what string, got, want T, share float64) {
	t.Helper()
	if !(math.Abs(float64(got-want)) <= share*float64(want)) {
		t.Errorf("%s is %g, want %g", what, got, want)
	}
}

// These are vLLM's collectives for one MoE layer, on x bytes of hidden state for each DP rank.
func TestCollectivesOfEachLayout(t *testing.T) {
	const tokens, x = 128, 128 * 4096 * 2
	f, plan := newForward("mixtral-8x7b", 1, "tp8")
	fabric := f.Fabric()
	allReduce := func(n int) units.Micros { return fabric.AllReduce(plan.GPU.Group(0, n, 1), x) }
	gatherAndScatter := func(n int, bytes float64) units.Micros {
		return fabric.AllGather(plan.GPU.Group(0, n, 1), bytes) + fabric.ReduceScatter(plan.GPU.Group(0, n, 1), bytes)
	}
	for name, want := range map[string]units.Micros{
		"tp1": 0, "tp8": 2 * allReduce(8), "tp8+ep": 2 * allReduce(8), "tp8+ep4": 2 * allReduce(8),
		"dp8": gatherAndScatter(8, 8*x), "dp8+ep": gatherAndScatter(8, 8*x),
		"tp2xdp4":    gatherAndScatter(4, 4*x) + 2*allReduce(2),
		"tp2xdp4+ep": gatherAndScatter(8, 4*x) + gatherAndScatter(2, x),
	} {
		communication := func(layers int) units.Micros {
			f, plan := newForward("mixtral-8x7b", layers, name)
			run(f, slices.Repeat([]block.Batch{decodes(tokens)}, plan.DP)...)
			return f.GPUs[0].Time[metrics.Communication]
		}
		if gathering := map[string]int{"dp8": 8, "dp8+ep": 8, "tp2xdp4": 4, "tp2xdp4+ep": 8}[name]; gathering > 0 {
			want += units.Micros(f.Terms().GatherCalls) * fabric.AllGather(plan.GPU.Group(0, gathering, 1), 0)
		}
		near(t, "a layer's communication under "+name, communication(3)-communication(2), want, 1e-9)
	}
}

func TestWireBytes(t *testing.T) {
	// A token reaches a rank unless all its 8 experts are among the 224 elsewhere.
	miss := 1.0
	for i := range 8 {
		miss *= float64(224-i) / float64(256-i)
	}
	const own, others = 1024 / 8, 7.0 / 8
	for name, want := range map[string]float64{
		"tp8+ep":           0,
		"dp8+ep":           1024 * 14336 * others,
		"dp8+ep deepep-ll": own * 8 * 7408 * others,
		"dp8+ep deepep-ht": own * 8 * (1 - miss) * 7392 * others,
	} {
		f, plan := newForward("deepseek-v3", 4, name)
		near(t, "the bytes that a rank of "+name+" sends", float64(step.WireBytes(plan, f.Fabric(), 1024)), want, 1e-6)
	}
}

func TestOneRanksPromptHoldsUpTheOthers(t *testing.T) {
	prompt := block.Batch{Width: 1}
	prompt.AddChunk(nil, 0, 8000)
	f, _ := newForward("mixtral-8x7b", 32, "dp2+ep")
	total := run(f, prompt, decodes(8))
	busy, other := f.GPUs[0].Time.Shares(total, 0, total), f.GPUs[1].Time.Shares(total, 0, total)
	if other.Padding > 0 || other.Wait-busy.Wait < 0.8*(busy.Attention-other.Attention) || other.Attention > busy.Attention/5 {
		t.Errorf("the ranks spend %+v and %+v; the second should wait out the first's attention, unpadded", busy, other)
	}
}

func TestIdleRankRunsADummyStep(t *testing.T) {
	f, _ := newForward("mixtral-8x7b", 32, "dp2+ep")
	run(f, decodes(64), block.Batch{Width: 1})
	if busy, idle := f.GPUs[0], f.GPUs[1]; idle.Time[metrics.Padding] <= busy.Time[metrics.Padding] || idle.Time[metrics.Attention] > 0 || idle.Assignments == 0 {
		t.Errorf("the ranks did %+v and %+v; the second should pad, and still serve its experts", busy, idle)
	}
}

func TestTimeGrowsSmoothlyBetweenGridPoints(t *testing.T) {
	f, _ := newForward("mixtral-8x7b", 32, "tp2+ep")
	last := run(f, decodes(1000))
	for tokens := 1016; tokens < 4200; tokens += 16 {
		now := run(f, decodes(tokens))
		near(t, "the time of a step with 16 more tokens", now, last, 0.06)
		last = now
	}
}

// Steps carry the rounding of their blend of phases to the next, which may be all prompts.
func TestBlendOfPhasesStaysInRange(t *testing.T) {
	prompt := block.Batch{Width: 1}
	prompt.AddChunk(nil, 0, 1)
	for n := 1; n < 20; n++ {
		for steps := 1; steps <= n+1; steps++ {
			f, _ := newForward("mixtral-8x7b", 1, "dp2+ep")
			for range steps {
				run(f, prompt, decodes(n))
			}
			run(f, prompt, prompt)
			near(t, "the number of assignments", float64(f.GPUs[0].Assignments+f.GPUs[1].Assignments), float64(2*(steps*(n+1)+2)), 0)
		}
	}
}
