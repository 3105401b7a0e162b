package sim_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"moesim/internal/layout"
)

// A generator draws small scenarios that combine every feature. Most are legal.
type generator struct {
	*rand.Rand
	settings       []string
	dense, prefill bool
	sides          []layout.Layout
	designs        []string // if set, the layouts to choose from, each with its further keys
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) set(format string, args ...any) {
	g.settings = append(g.settings, fmt.Sprintf(format, args...))
}

// sometimes makes a setting one time in n.
func (g *generator) sometimes(n int, format string, args ...any) bool {
	chosen := g.IntN(n) == 0
	if chosen {
		g.set(format, args...)
	}
	return chosen
}

func generate(t *testing.T, seed int, designs ...string) string {
	g := &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 2)), designs: designs}
	g.set("seed=%d cluster.gpu=%s", seed, pick(g, "h100", "h200", "b200", "gb200", "mi300x"))
	g.model()
	g.layout(t, "layout")
	if g.prefill = g.IntN(3) == 0; g.prefill {
		g.layout(t, "prefill")
		g.sometimes(4, "prefill.gpu=h20")
		g.sometimes(2, "engine.first_token=%s", pick(g, "prefill", "decode"))
		g.sometimes(3, "prefill.memory_fraction=0.25")
	}
	g.engine()
	g.workload(t)
	if !g.dense {
		g.skew()
	}
	g.faults()
	return strings.Join(g.settings, " ")
}

func (g *generator) model() {
	model := pick(g,
		"mixtral-8x7b", "qwen3-30b-a3b model.experts=24", "deepseek-v3 model.experts=32 model.dense_layers=2",
		"deepseek-v3.2 model.experts=32 model.dense_layers=1 model.index_top_k=64", "gpt-oss-20b", "llama-4-scout model.window=48",
		"qwen3-next-80b-a3b model.experts=32", "mixtral-8x7b model.window=64", "llama-3.1-8b")
	g.dense = strings.HasPrefix(model, "llama-3")
	g.set("model.name=%s model.layers=%d", model, 4+g.IntN(2))
	g.sometimes(10, "model.max_context=300")
}

func (g *generator) layout(t *testing.T, table string) {
	names := []string{"tp1", "tp2", "tp2xpp2", "tp1xpp4"}
	if !g.dense {
		names = append(names, "tp4+ep", "tp4+ep2", "dp2", "tp2xdp2", "dp3+ep", "dp4+ep", "dp8+ep", "tp2xdp4+ep", "tp2xdp2+ep2", "dp2xpp3+ep", "tp2xdp8+ep8")
		if strings.Contains(strings.Join(g.settings, " "), "deepseek") {
			names = append(names, "tp4xdcp2", "tp2xdp2xdcp2+ep", "dp16+ep")
		}
	}
	if !g.dense && g.designs != nil {
		names = g.designs
	}
	name, keys, _ := strings.Cut(pick(g, "", "", "2x", "3x")+pick(g, names...), " ")
	l, err := layout.Parse(name)
	if err != nil {
		t.Fatal(err)
	}
	g.set("%s=%s", table, name)
	for key := range strings.FieldsSeq(keys) {
		g.set("%s.%s", table, key)
	}
	g.sides = append(g.sides, l)
	if keys == "" && l.WholeExperts() && l.EP != 3 && g.IntN(4) > 0 {
		g.set("%s.all2all=%s", table, pick(g, "deepep", "deepep-ll", "deepep-ht", "nvl-one-sided"))
		g.sometimes(2, "%s.overlap=true engine.overlap_tokens=%d", table, pick(g, 0, 1, 4))
	}
	g.sometimes(15, "%s.offload=100MiB", table)
}

func (g *generator) engine() {
	g.set("engine.name=%s", pick(g, "vllm", "sglang", "trtllm"))
	g.sometimes(2, "engine.kv_tokens=%d", pick(g, 300, 700, 2000))
	g.sometimes(2, "engine.max_batched_tokens=%d engine.max_running_requests=%d", pick(g, 64, 200, 1024), pick(g, 1, 5, 16))
	g.sometimes(3, "engine.draft_tokens=%d", 1+g.IntN(3))
	g.sometimes(3, "engine.block_tokens=%d", pick(g, 1, 7, 64))
	g.sometimes(2, "engine.request_router=%s", pick(g, "round-robin", "least-loaded", "least-tokens", "prefix-aware", "session"))
	g.sometimes(4, "engine.order=%s engine.admission=%s", pick(g, "mixed", "prefill-first"), pick(g, "prompt", "expected", "full"))
	g.sometimes(4, "engine.chunked_prefill=true")
	g.sometimes(5, "engine.async_scheduling=false")
	g.sometimes(6, "engine.admit_interval=5")
	g.sometimes(8, "engine.graphs=off")
	if !g.prefill {
		g.sometimes(6, "measure.phase=%s", pick(g, "decode", "decode", "prefill"))
	}
	g.sometimes(2, "%s", pick(g, "measure.steady=false", "measure.steady=false", "measure.from=50ms", "measure.until=100ms", "measure.from=30ms measure.until=200ms"))
	g.sometimes(5, "slo.ttft_p99=50ms slo.tpot_p50=2ms")
}

func (g *generator) workload(t *testing.T) {
	requests := pick(g, 1, 10, 40, 40, 80)
	switch g.IntN(4) {
	case 0:
		g.set("workload.trace=%s", writeFile(t, "trace.jsonl", g.trace(requests)))
		return
	case 1:
		g.set("workload.rate=%d workload.burstiness=%g", pick(g, 50, 400, 100_000), pick(g, 0.1, 1))
	default:
		g.set("workload.concurrency=%d", min(pick(g, 1, 8, 40), requests))
	}
	input := pick(g, 1, 30, 250)
	g.set("workload.requests=%d %s", requests, lengths(input, pick(g, 1, 10, 80)))
	if input > 1 {
		g.sometimes(2, "workload.prefix_tokens=%d workload.prefixes=%d", input/2-1, pick(g, 1, 6))
	}
}

// trace returns requests that share blocks of 512 tokens, some at the same time.
func (g *generator) trace(requests int) string {
	var text strings.Builder
	for i, ms := 0, 0; i < requests; i, ms = i+1, ms+pick(g, 0, 0, 3, 20) {
		input := pick(g, 1+g.IntN(100), 512, 513+g.IntN(100))
		ids := fmt.Sprint(g.IntN(3))
		if input > 512 {
			ids += fmt.Sprint(",", 3+i)
		}
		fmt.Fprintf(&text, `{"timestamp":%d,"input_length":%d,"output_length":%d,"hash_ids":[%s]}`+"\n", ms, input, 1+g.IntN(60), ids)
	}
	return text.String()
}

func (g *generator) skew() {
	if !g.sometimes(6, "skew.kind=uniform") {
		g.sometimes(2, "skew.kind=%s", pick(g, "lognormal skew.sigma=2", "dirichlet", "zipf skew.exponent=3"))
		g.sometimes(4, "%s", pick(g, "skew.drift=200ms", "skew.shift_at=40ms"))
		g.sometimes(5, "skew.phase_shift=0.7")
	}
	g.sometimes(12, "fidelity=exact %s", pick(g, "", "", "skew.correlation=0.5", "skew.routing=scores"))
	g.sometimes(5, "balance.capacity_factor=%g", pick(g, 0.1, 1, 1.5))
	if g.sides[0].EP == 1 {
		return
	}
	if g.sides[0].EP != 3 && g.sometimes(2, "balance.eplb=%s", pick(g, "static", "periodic balance.interval=1 balance.window=3",
		"periodic balance.interval=20 balance.window=5", "periodic balance.interval=12 balance.window=30 balance.blocking=true")) {
		g.sometimes(2, "balance.redundant_experts=16")
		return
	}
	g.sometimes(3, "%s", pick(g, "balance.placement=round-robin", "balance.redundant_experts=5"))
}

func (g *generator) faults() {
	gpus := 0
	for _, side := range g.sides {
		gpus += side.GPUs()
	}
	var faults []string
	for range pick(g, 0, 0, 1, 2, 5) {
		faults = append(faults, fmt.Sprintf(`{rank=%d,at="%dms",%s}`, g.IntN(gpus), pick(g, 0, g.IntN(60), g.IntN(300)), pick(g,
			"slowdown=3", `slowdown=1.5,link_slowdown=4,for="40ms"`, "link_slowdown=50",
			`down_for="30ms"`, `down_for="1us",retry=true`, `down_for="100ms",retry=true`)))
	}
	if faults != nil {
		g.set("faults=[%s]", strings.Join(faults, ","))
	}
}
