package launch_test

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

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

// generated returns the settings of a deployment on any engine, version and vendor, under a short load.
func generated(random *rand.Rand) []string {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	side := func(table string) []string {
		name := pick("tp8", "tp8+ep", "dp8+ep", "dp8+ep", "dp16+ep", "dp16+ep", "tp2xdp4+ep", "tp8+ep4", "tp8xpp2", "tp16", "tp4", "dp4+ep", "tp8xdcp2")
		sets := []string{table + "=" + pick("", "", "3x") + name}
		if l, _ := layout.Parse(name); l.WholeExperts() && random.IntN(4) > 0 {
			sets = append(sets, table+".all2all="+pick("allgather", "deepep-ll", "deepep-ht", "deepep", "nvl-one-sided", "mori", "deepep-v2", "mega-moe"))
			sets = append(sets, strings.Fields(pick("", "", table+".overlap=true"))...)
		}
		return sets
	}
	sets := append(strings.Fields(pick(
		"engine.name=vllm", "engine.name=vllm", "engine.name=vllm engine.version=0.11", "engine.name=vllm engine.version=0.19",
		"engine.name=sglang", "engine.name=sglang", "engine.name=sglang engine.version=0.5.6", "engine.name=trtllm", "engine.name=trtllm",
	)), "model.name="+pick("deepseek-v3", "qwen3-235b-a22b", "qwen3-30b-a3b", "gpt-oss-120b", "kimi-k2.5-nvfp4"))
	sets = append(sets, side("layout")...)
	if random.IntN(3) == 0 {
		sets = append(sets, side("prefill")...)
	}
	for range random.IntN(5) {
		sets = append(sets, strings.Fields(pick(
			"engine.max_batched_tokens=4096", "engine.max_running_requests=6", "engine.max_running_requests=200", "engine.memory_fraction=0.83",
			"engine.block_tokens=64", "engine.prefix_caching=false", "engine.async_scheduling=false", "engine.graphs=off", "engine.graphs=decode",
			"engine.draft_tokens=2", "engine.draft_method=eagle3", "engine.draft_method=dflash", "engine.chunked_prefill=false",
			"engine.moe_kernel=deepgemm", "engine.moe_kernel=cutlass", "engine.moe_kernel=trtllm", "model.kv=fp8", "model.kv=bf16", "model.weights=fp8",
			"layout.offload=4GiB", "engine.tuning=recipe", "engine.tuning=recipe", "engine.dp_prefill_wait=10", "engine.admit_interval=4",
			"engine.request_router=round-robin", "engine.request_router=least-loaded", "engine.request_router=prefix-aware",
			"engine.request_router=least-tokens", "engine.request_router=session-hash", "engine.request_router=dp-balancer",
			"engine.front_ends=2", "engine.order=mixed", "engine.admission=prompt", "engine.dp_padding=false",
			"engine.max_graph_tokens=12", "balance.dispatch=hash", "balance.dispatch=lp balance.eplb=static balance.redundant_experts=16",
			"balance.waterfill=true", "balance.eplb=periodic balance.elastic=true", "engine.scheduling_policy=priority", "engine.long_prefill_tokens=128",
			"balance.eplb=static", "balance.placement=round-robin",
			"engine.scheduling_policy=priority", "engine.long_prefill_tokens=256", "balance.waterfill=true", "layout.single_batch_overlap=true",
			"balance.eplb=periodic balance.redundant_experts=16 balance.dispatch=lp",
			"balance.eplb=periodic balance.redundant_experts=16", "balance.eplb=periodic balance.interval=16 balance.window=8 balance.blocking=true",
		))...)
	}
	return sets
}

// A command does not say what its GPUs or its load are, so those are given beside it.
func TestWhatCanBeLaunchedPastesBackToTheSameFigures(t *testing.T) {
	const load = "workload.concurrency=48 workload.requests=96 workload.input_tokens=300..900 workload.output_tokens=8..24 measure.steady=false"
	wanted, covered := 40, map[string]int{}
	if os.Getenv("MOESIM_THOROUGH") != "" {
		wanted = 1000
	}
	for seed, checked := uint64(0), 0; checked < wanted; seed++ {
		random := rand.New(rand.NewPCG(seed, 0))
		beside := append(strings.Fields(load), "cluster.gpu="+[]string{"h200", "b200", "gb200", "mi355x", "mi300x"}[random.IntN(5)])
		sets := generated(random)
		r, err := resolve(scenarios.Scenario{}, slices.Concat(beside, sets)...)
		if err != nil || r.Config.Launchable() != nil {
			continue
		}
		command := launch.Command(&r.Config)
		if strings.Contains(command, "Name a checkpoint") {
			continue
		}
		checked++
		covered[fmt.Sprint(r.Config.Serve.Engine.Name, r.Config.Serve.GPU.AMD())]++
		if fault := pasteBack(t, r, command, beside); fault != nil {
			t.Errorf("%v\n%v\n%s", fault, slices.Concat(beside[len(beside)-1:], sets), command)
		}
	}
	if len(covered) != 5 { // TensorRT-LLM has one vendor
		t.Errorf("only these engines and vendors were drawn: %v", covered)
	}
}

// addressFlags are written to connect the servers, and say nothing of speed.
var addressFlags = regexp.MustCompile(`^not used from the command: (\S*(?i:host|port|addr|address|executor-backend|parallel-backend)(, |$))+$`)

func pasteBack(t *testing.T, r *scenarios.Resolved, command string, beside []string) error {
	back, err := paste(command, beside...)
	if err != nil {
		return err
	}
	for _, note := range back.Notes {
		if strings.HasPrefix(note, "not used") && !addressFlags.MatchString(regexp.MustCompile(`\S+ \(prefill\)`).ReplaceAllString(note, "port")) {
			return errors.New(note)
		}
	}
	want, err := r.Run(t.Context())
	got, backErr := back.Run(t.Context())
	if err := cmp.Or(err, backErr, back.Config.Launchable()); err != nil {
		return err
	}
	figures := func(r *sim.Result) []float64 {
		return []float64{float64(r.GPUs), *r.OutputTokensPerS, *r.TTFT.Mean, *r.TTFT.P99, *r.TPOT.Mean, *r.TPOT.P99}
	}
	if !slices.EqualFunc(figures(got), figures(want), func(a, b float64) bool { return math.Abs(a/b-1) < 0.01 }) {
		return fmt.Errorf("got %.5g, want %.5g", figures(got), figures(want))
	}
	return nil
}
