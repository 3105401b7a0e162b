package sim_test

import (
	"fmt"
	"strings"
	"testing"

	"moesim/input"
	"moesim/sim"
	"moesim/sim/internal/step"
	"moesim/topology"
)

// designs are layouts, each with its further keys.
var designs = []string{
	"dp3+ffn2", "tp1+ffn1 micro_batches=1", "tp2xdp5+ffn4 micro_batches=3", "dp2+ffn8 ffn_gpu=h20 micro_batches=4",
	"dwdp2", "dwdp3", "tp4xpcp4", "tp4xpcp2+ep", "tp2xdp2xpcp2+ep", "tp2xpp2xpcp2",
	"dp4+ep all2all=deepep-ll single_batch_overlap=true", "tp2xdp2+ep all2all=deepep single_batch_overlap=true",
}

func withDesign(design string) string { return "layout=" + strings.ReplaceAll(design, " ", " layout.") }

func TestDesignsConserve(t *testing.T) {
	n, simulated := *cases/4, 0
	for seed := range n {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			if conserves(t, generate(t, seed, designs...)) {
				simulated++
			}
		})
	}
	between(t, "the number of legal scenarios", float64(simulated), float64(n/2), float64(n))
}

func TestPooledKeepsToExactInEachDesign(t *testing.T) {
	for _, design := range []string{"dp12+ffn4 micro_batches=3", "dwdp4", "tp8xpcp8+ep", "dp16+ep all2all=deepep-ll single_batch_overlap=true"} {
		t.Run(design, func(t *testing.T) {
			holdPooledToExact(t, smallDeepSeek, "model.layers=9 cluster.gpu=h200", withDesign(design), closedLoop(96, 192, 16, 30))
		})
	}
}

// oneStep decodes one token for each of 512 requests, with nothing outside the layers to speak of.
const oneStep = "model.name=mixtral-8x7b model.vocab=64 fidelity=exact measure.phase=decode workload.concurrency=512 workload.requests=512 " +
	"workload.input_tokens=100 workload.output_tokens=1 engine.max_running_requests=512 engine.request_router=round-robin skew.kind=uniform"

func runWithout(t *testing.T, settings string, causes ...sim.Resource) *sim.Result {
	c := configure(t, settings)
	for _, cause := range causes {
		c, _ = c.Without(cause)
	}
	return simulate(t, c)
}

func TestFFNSidesWithFreeLinks(t *testing.T) {
	const layers, split = 32, oneStep + " layout=dp4+ffn1 cluster.gpu=h200 layout.micro_batches="
	busy := func(r *sim.Result, rank int) float64 { return 1 - r.Ranks[rank].IdleFraction }

	// With one micro-batch the sides take turns, so each one's bubble is the other's work.
	r := runWithout(t, split+"1", sim.Links, sim.Host)
	near(t, "both sides' work", busy(r, 0)+busy(r, 4), 1, 1e-3)
	near(t, "attention's bubble", r.Sides[0].Bubbles.Attention, busy(r, 4), 1e-3)
	near(t, "the experts' bubble", r.Sides[0].Bubbles.FFN, busy(r, 0), 1e-3)
	equal(t, "attention on the FFN GPU", r.Ranks[4].Time.Attention, 0)
	equal(t, "routed work on an attention GPU", r.Ranks[0].Assignments, 0)

	// With two, the slower side waits only for one micro-batch of one layer on the other.
	r = runWithout(t, split+"2", sim.Links, sim.Host)
	near(t, "the slower side's bubble", r.Sides[0].Bubbles.FFN, busy(r, 0)/(2*layers), 1e-4)
}

func TestEachSideHasItsOwnGPU(t *testing.T) {
	const split = oneStep + " layout=dp4+ffn4 layout.micro_batches=1"
	seconds := func(settings string) (attention, experts float64) {
		r := run(t, split, settings)
		return r.Ranks[0].Time.Attention * r.DurationS, r.Ranks[4].Time.Experts * r.DurationS
	}
	attention, experts := seconds("cluster.gpu=h100 layout.ffn_gpu=b200")
	onH100, _ := seconds("cluster.gpu=h100")
	_, onB200 := seconds("cluster.gpu=b200")
	within(t, "attention", attention, onH100, 1e-6)
	within(t, "the experts", experts, onB200, 1e-6)

	r := run(t, split, "cluster.gpu=h100 layout.ffn_gpu=b200")
	h100, _ := topology.Preset("h100")
	b200, _ := topology.Preset("b200")
	dollars := *r.USDPerMillionOutputTokens * float64(r.OutputTokens) / 1e6
	within(t, "the cost", dollars, 4*(h100.PricePerHour+b200.PricePerHour)*r.DurationS/3600, 1e-9)
}

func TestADWDPRankTakesTheLongerOfComputeAndFetch(t *testing.T) {
	const load = oneStep + " cluster.gpu=h200 "
	free, alone := runWithout(t, load+"layout=dwdp4", sim.Links), runWithout(t, load+"layout=4xtp1", sim.Links)
	within(t, "a step with free links", free.DurationS, alone.DurationS, 1e-4) // a millionth of the fetch is left, and takes HBM

	// It lacks 6 of 8 experts in 32 layers, and no library reaches a link's whole rate.
	const bytes = 32 * 6 * 3 * 4096 * 14336 * 2
	slow := runWithout(t, load+"layout=dwdp4 cluster.scale_up_bandwidth=10GB/s", sim.Host)
	between(t, "the share of the link that a fetch reaches", bytes/10e9/slow.DurationS, 0.6, 1)
	slower := runWithout(t, load+"layout=dwdp4 cluster.scale_up_bandwidth=5GB/s", sim.Host)
	within(t, "a step on links of half the speed", slower.DurationS, 2*slow.DurationS, 1e-3)
}

func TestASlowDWDPRankHoldsUpNoOther(t *testing.T) {
	const prefill = "dwdp workload.requests=200 measure.steady=false faults=[{rank=1,slowdown=2}]"
	equal(t, "a healthy DWDP rank's wait", run(t, prefill).Ranks[0].Time.Wait < 1e-6, true)
	between(t, "the same under EP", run(t, prefill, "layout=dp4+ep").Ranks[0].Time.Wait, 0.3, 0.6)
}

func TestDesignsPlaceEveryWeight(t *testing.T) {
	const mixtral, expertGiB = "model.name=mixtral-8x7b cluster.gpu=h200 layout=", 3 * 4096 * 14336 * 2.0 / (1 << 30)
	whole, dwdp, split := place(t, mixtral+"tp1"), place(t, mixtral+"dwdp4"), place(t, mixtral+"dp6+ffn2")
	within(t, "a DWDP rank's weights", dwdp.WeightsGiB, whole.WeightsGiB-(32-2)*6*expertGiB, 1e-9)
	within(t, "an attention GPU's", split.WeightsGiB, whole.WeightsGiB-32*8*expertGiB, 1e-9)
	within(t, "an FFN GPU's", split.FFN.WeightsGiB, 32*4*expertGiB, 1e-9)
	equal(t, "the groups", fmt.Sprint(dwdp.ExpertGroups, split.ExpertGroups, len(split.AttentionGroups)), "[[0 1 2 3]] [[6 7]] 6")
	equal(t, "84 GiB of experts fitting an H100", place(t, mixtral+"dp6+ffn1 layout.ffn_gpu=h100").Fits, false)
	equal(t, "KV under pcp", *place(t, mixtral+"tp8xpcp4").KVBytesPerToken, *place(t, mixtral+"tp2").KVBytesPerToken)
}

// With free links, ranks that divide a long prompt's tokens do as much arithmetic as those that divide its heads.
func TestContextParallelismDividesAPromptAndRepeatsADecode(t *testing.T) {
	attention := func(layout, load string) float64 {
		r := runWithout(t, "model.name=qwen3-30b-a3b model.vocab=64 model.layers=4 workload.concurrency=1 workload.requests=1 "+
			"workload.input_tokens=32000 engine.max_batched_tokens=32000 layout="+layout+" "+load, sim.Links, sim.Host)
		return r.Ranks[0].Time.Attention * r.DurationS
	}
	const prompt, decode = "measure.phase=prefill", "measure.phase=decode workload.output_tokens=8"
	within(t, "a prompt's attention", attention("tp4xpcp4", prompt), attention("tp1", prompt)/4, 0.1)
	within(t, "a decode's", attention("tp4xpcp4", decode), attention("tp1", decode), 0.01)
}

func TestSingleBatchOverlapWinsOnlyWithTransfersToHide(t *testing.T) {
	gain := func(requests int) float64 {
		settings := smallDeepSeek + " model.layers=12 cluster.gpu=h20 engine.name=sglang layout=dp16+ep layout.all2all=deepep-ll " +
			"skew.kind=uniform measure.phase=decode " + closedLoop(16*requests, 32*requests, 1000, 40)
		return *run(t, settings).TPOT.Mean / *run(t, settings, "layout.single_batch_overlap=true").TPOT.Mean
	}
	between(t, "the gain at 56 requests a rank", gain(56), 1.02, 1.15)
	between(t, "the gain at 2", gain(2), 0.95, 0.999)
}

func TestDesignsInTheTimeline(t *testing.T) {
	for _, design := range []string{"dp4+ffn4 micro_batches=1", "dp4+ffn4", "dp4+ffn2 micro_batches=3", "dwdp4", "tp4xpcp4", designs[10]} {
		c := configure(t, oneStep, withDesign(design))
		c, _ = c.Without(sim.Host)
		c.TimelineSteps = []int64{1}
		r := simulate(t, c)
		_, end := ends(t, r.Timeline[0])
		spent, last := map[int]map[step.Phase]float64{}, 0.0
		for _, span := range r.Timeline[0].Spans {
			if spent[span.GPU] == nil {
				spent[span.GPU] = map[step.Phase]float64{}
			}
			spent[span.GPU][span.Phase] += float64(span.Length) / 1e6 / r.DurationS
			last = max(last, float64(end[span.GPU])/1e6)
		}
		within(t, design+": the end of the last span", last, r.DurationS, 0.03)
		for gpu, s := range spent {
			want, what := r.Ranks[gpu].Time, fmt.Sprint(design, ", rank ", gpu, ": ")
			near(t, what+"attention", s[step.Attention], want.Attention, 0.02)
			near(t, what+"experts", s[step.GEMMs], want.Experts, 0.03)
			if design == "dwdp4" {
				near(t, what+"fetching", s[step.Fetch], want.Communication, 0.02)
			}
		}
	}
}

func TestDesignsRefuseWhatTheyCannotDo(t *testing.T) {
	for settings, key := range map[string]string{
		"layout=tp2xdwdp4": "layout.dwdp", "layout=dwdp16": "layout.dwdp", "layout=dwdp4 layout.replicas=6": "layout.replicas",
		"layout=dwdp4 faults=[{rank=1,down_for='1s'}]": "faults.0.down_for", "layout=dwdp4 model.name=llama-3.1-8b": "layout.dwdp",
		"layout=dwdp4 autoscale.max_replicas=8 workload.rate=5": "layout.dwdp",
		"layout=tp4xpcp3": "layout.pcp", "layout=tp8xdcp2xpcp2": "layout.pcp",
		"layout=dp4+ffn300": "layout.ffn", "layout=dp4xpp2+ffn2": "layout.pp", "layout=dp4+ffn2 layout.ep=4": "layout.ep",
		"layout=dp4+ffn2 layout.ffn_gpu=h2000": "layout.ffn_gpu", "layout=dp4+ffn2 layout.micro_batches=9": "layout.micro_batches",
		"layout=dp4+ffn2 layout.overlap=true": "layout.overlap", "layout=dp4+ffn2 layout.all2all=deepep": "layout.all2all",
		"layout=dp4+ep layout.all2all=m2n": "layout.all2all", "layout=dp4+ep layout.micro_batches=2": "layout.micro_batches",
		"layout=dp4+ep layout.single_batch_overlap=true": "layout.single_batch_overlap",
	} {
		c, err := resolve(smallDeepSeek, settings)
		if err == nil {
			_, err = sim.Run(t.Context(), c)
		}
		if problems := input.Problems(err); len(problems) != 1 || problems[0].Key != key {
			t.Errorf("%s gives %v, want a problem with %s", settings, err, key)
		}
	}
}

func TestDesignsAreNotValidated(t *testing.T) {
	for design, name := range map[string]string{
		"dp6+ffn2": "attention-FFN disaggregation", "dwdp8": "DWDP", "tp8xpcp8": "prefill context parallelism", designs[10]: "single-batch overlap",
	} {
		trust := run(t, smallDeepSeek, withDesign(design), closedLoop(8, 8, 100, 4)).Trust
		equal(t, name+" being named as unvalidated", !trust.Validated && strings.Contains(trust.Summary, name), true)
	}
}

// A rank fetches a third of its experts over the slow link, so links 4 times slower double its fetch.
func TestDWDPPeersFetchOverASlowRanksLinks(t *testing.T) {
	const load = oneStep + " cluster.gpu=h200 cluster.scale_up_bandwidth=10GB/s layout=2xdwdp4"
	r := runWithout(t, load+" faults=[{rank=5,link_slowdown=4}]", sim.Host)
	busy := func(rank int) float64 { return 1 - r.Ranks[rank].IdleFraction }
	for rank, want := range []float64{1, 1, 1, 1, 2, 4, 2, 2} {
		within(t, fmt.Sprint("the step of rank ", rank), busy(rank)/busy(0), want, 1e-3)
	}
}

func TestAHiddenFetchTakesHBMFromKernelsThatNeedIt(t *testing.T) {
	const load = oneStep + " cluster.gpu=h200 workload.input_tokens=30000 workload.concurrency=64 workload.requests=64 " +
		"cluster.hbm=1000GiB cluster.hbm_bandwidth=100GB/s layout="
	alone, fetching := runWithout(t, load+"4xtp1", sim.Host), runWithout(t, load+"dwdp4", sim.Host)
	const bytes = 32 * 6 * 3 * 4096 * 14336 * 2
	// The fetch outruns this HBM, so it has all of it for as long as it lasts.
	fetch := 32 * layer(t, load+"dwdp4").FetchUS / 1e6
	between(t, "the share of the link that it reaches", bytes/450e9/fetch, 0.6, 1)
	within(t, "the delay", fetching.DurationS-alone.DurationS, fetch, 0.02)
}

func TestContextParallelismGathersWhatACompressorPools(t *testing.T) {
	seconds := func(model string) float64 {
		r := run(t, "cluster.gpu=b300 cluster.scale_up_bandwidth=1GB/s layout=tp8xpcp8 measure.phase=prefill",
			"engine.max_batched_tokens=8192 model.name="+model, closedLoop(1, 1, 8192, 1))
		return r.Ranks[0].Time.Communication * r.DurationS
	}
	// Each layer has one all-reduce of 7,168 values in 16 bits. Of V4's, half add 10 kB of FP32 a token, and half 4 kB.
	const allReduce = 2 * 7168 * 2
	between(t, "V4's time on links over V3's", seconds("deepseek-v4-pro")/seconds("deepseek-v3"), 1+0.5*7000.0/allReduce, 1+2*7000.0/allReduce)
}
