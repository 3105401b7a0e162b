package sim_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"moesim/sim"
)

// Each of the four ranks has 16 of 64 slots, for 32 experts in 3 layers.
const rigidGroup = smallDeepSeek + ` model.experts=32 layout=dp4+ep layout.all2all=deepep-ll engine.name=sglang
	balance.eplb=static balance.policy=global balance.redundant_experts=32
	workload.rate=200 workload.requests=600 workload.input_tokens=64 workload.output_tokens=32`

const elasticGroup = rigidGroup + " balance.elastic=true balance.regroup=100ms"

func TestAGroupServesOnWithoutALostRank(t *testing.T) {
	const lost = "faults=[{rank=1,at='500ms',down_for='1500ms'}]"
	c := configure(t, elasticGroup, "balance.redundant_experts=16", lost)
	r, records := recorded(t, c)
	for _, record := range records {
		out := record.Arrival > 500*time.Millisecond && record.Arrival < 2*time.Second
		if record.Fate == sim.Failed && record.DPRank != 1 || out && (record.DPRank == 1 || record.TTFT > 500*time.Millisecond) {
			t.Fatalf("%+v", record)
		}
	}
	// The missing experts are those that only rank 1 held, and they come from host memory.
	start, missing := run(t, elasticGroup, "balance.redundant_experts=16").Skew.Placement, 0
	for layer := range start.Slots {
		for expert := range 32 {
			if copies := start.Copies(layer, expert); copies[0]/12 == 1 && copies[len(copies)-1]/12 == 1 {
				missing++
			}
		}
	}
	shrink, grow := r.Skew.Regroupings[0], r.Skew.Regroupings[1]
	equal(t, "the changes", fmt.Sprint(shrink.FromDP, shrink.ToDP, grow.FromDP, grow.ToDP, grow.MissingExperts), "4 3 3 4 0")
	equal(t, "the missing experts", shrink.MissingExperts, missing)
	const expertGiB = 3 * 7168 * 2048 / float64(1<<30)
	between(t, "the experts loaded", shrink.LoadedGiB/expertGiB, float64(missing), float64(missing)+3*4+0.1)
	between(t, "the share of assignments dropped", *r.Skew.DroppedFraction, 1e-9, 0.05)
	within(t, "GPU-seconds", 3600*r.GPUHours, 4*r.DurationS, 1e-9)

	blocking := run(t, elasticGroup, "balance.redundant_experts=16 balance.blocking=true", lost)
	equal(t, "the share dropped when ranks wait for the weights", *blocking.Skew.DroppedFraction, 0)
}

func TestAResizedGroupIsTheFixedOneOfThatSize(t *testing.T) {
	const late = "measure.phase=decode measure.from=1500ms measure.until=2800ms"
	for dp, spare := range map[int]int{2: 0, 8: 96} {
		resized := run(t, elasticGroup, late, fmt.Sprintf("resizes=[{at='200ms',dp=%d}]", dp))
		fixed := run(t, elasticGroup, late, fmt.Sprintf("layout=dp%d+ep balance.redundant_experts=%d", dp, spare))
		within(t, "mean TPOT", *resized.TPOT.Mean, *fixed.TPOT.Mean, 0.02)
		within(t, "GPU-hours", resized.GPUHours, fixed.GPUHours, 1e-6)
		equal(t, "the requests that completed", resized.Requests.Completed, 600)
	}
}

// Until a group grows, the ranks to come take none of its KV cache, and no prompt waits for them.
func TestAGroupThatWillGrowIsTheFixedOneUntilThen(t *testing.T) {
	const busy = elasticGroup + " layout.all2all=deepep engine.dp_prefill_wait=200 workload.output_tokens=256 measure.steady=false"
	fixed, growing := run(t, busy), run(t, busy, "resizes=[{at='1h',dp=8}]")
	equal(t, "KV tokens on a DP rank", growing.Sides[0].KVTokensPerDPRank, fixed.Sides[0].KVTokensPerDPRank)
	within(t, "mean TTFT", *growing.TTFT.Mean, *fixed.TTFT.Mean, 0.02)
}

func TestTooFewSlotsLoseTheWholeReplica(t *testing.T) {
	const lost = "balance.redundant_experts=0 faults=[{rank=1,at='500ms',down_for='1s'}]"
	elastic, rigid := run(t, elasticGroup, lost), run(t, rigidGroup, lost)
	equal(t, "the requests", elastic.Requests, rigid.Requests)
	equal(t, "p99 TTFT", *elastic.TTFT.P99, *rigid.TTFT.P99)
}

func TestPooledKeepsToExactUnderDispatchAndRegrouping(t *testing.T) {
	for _, feature := range []string{
		"balance.dispatch=hash", "balance.dispatch=lp layout.all2all=deepep-ht", "balance.waterfill=true", "faults=[{rank=1,at='50ms',down_for='1s'}]",
	} {
		const short = "workload.requests=192 workload.concurrency=96 workload.input_tokens=16"
		pooled, exact := run(t, elasticGroup, short, feature), run(t, elasticGroup, short, feature, "fidelity=exact")
		within(t, feature+": TPOT", *pooled.TPOT.Mean, *exact.TPOT.Mean, 0.02)
		within(t, feature+": the experts' share", pooled.Ranks[0].Time.Experts, exact.Ranks[0].Time.Experts, 0.03)
		within(t, feature+": imbalance", *pooled.Skew.StepRankMaxOverMean, *exact.Skew.StepRankMaxOverMean, 0.03)
	}
}

func TestDispatchChangesNothingWithOneCopyOfEachExpert(t *testing.T) {
	step := func(dispatch string) float64 {
		return *run(t, elasticGroup, "workload.requests=100 balance.redundant_experts=0 balance.dispatch="+dispatch).TPOT.Mean
	}
	for _, dispatch := range []string{"nearest", "hash", "lp"} {
		equal(t, "TPOT under "+dispatch, step(dispatch), step("even"))
	}
}

func TestDispatchOrdersTheImbalance(t *testing.T) {
	imbalance := func(settings string) float64 {
		return *run(t, elasticGroup, "workload.concurrency=64 workload.requests=256", settings).Skew.StepRankMaxOverMean
	}
	even := imbalance("balance.dispatch=even")
	between(t, "imbalance under a hash", imbalance("balance.dispatch=hash"), even+0.01, 2)
	between(t, "imbalance with shared work on light ranks", imbalance("balance.dispatch=even balance.waterfill=true"), 1, even-0.01)
	between(t, "imbalance under a linear programme", imbalance("balance.dispatch=lp"), 1, even-0.01)
}

func TestConservationWithPrioritiesScalingAndElasticGroups(t *testing.T) {
	legal := 0
	for seed := range *cases / 4 {
		g := &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 3))}
		g.set("%s", generate(t, seed, "dp4+ep all2all=deepep-ll", "dp8+ep all2all=deepep-ht", "tp2xdp4+ep all2all=deepep", "dp4+ep"))
		g.sometimes(2, "workload.classes=[{name='a',priority=20},{name='b'}] engine.scheduling_policy=priority")
		g.sometimes(3, "engine.chunked_prefill=true engine.long_prefill_tokens=%d", pick(g, 1, 20, 100))
		g.sometimes(3, "autoscale={max_replicas=4,metric='requests',target=2,startup='20ms',interval='10ms',cooldown='%dms'}", pick(g, 0, 30))
		if g.sometimes(2, "balance={eplb=%s,redundant_experts=24,elastic=true,regroup='5ms',blocking=%t,dispatch='%s'}",
			pick(g, "'static'", "'periodic',interval=7,window=5"), pick(g, true, false), pick(g, "even", "nearest", "hash", "lp")) {
			g.sometimes(2, "resizes=[{at='%dms',dp=%d},{at='70ms',dp=%d}]", pick(g, 0, 20, 69), pick(g, 3, 4, 9), pick(g, 3, 6, 8))
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			if conserves(t, strings.Join(g.settings, " ")) {
				legal++
			}
		})
	}
	if t.Logf("%d scenarios were legal", legal); legal > 1 && legal < *cases/12 {
		t.Error("the generator makes too few legal scenarios")
	}
}

// With free links, balancing costs only its solver, in each of the three MoE layers of each step.
func TestDispatchWithFreeLinks(t *testing.T) {
	const copies = rigidGroup + " balance.redundant_experts=96 workload.requests=64 workload.concurrency=64 measure.phase=decode balance."
	for setting, solver := range map[string]float64{"dispatch=nearest": 0, "dispatch=hash": 0, "waterfill=true": 0, "dispatch=lp": 100e-6} {
		r := runWithout(t, copies+setting, sim.Links)
		near(t, setting+": seconds of communication", r.Ranks[0].Time.Communication*r.DurationS, 3*solver*float64(r.Steps), 1e-6)
		if solver > 0 {
			within(t, "the busiest rank over the mean, with four copies of each expert", *r.Skew.StepRankMaxOverMean, 1, 0.01)
		}
	}
}

// With free links, a loss and a return each cost one pause, and experts are missing for at most a step.
func TestRegroupingWithFreeLinks(t *testing.T) {
	const free = " cluster.scale_up_bandwidth=900TB/s cluster.host_bandwidth=900TB/s"
	r := runWithout(t, elasticGroup+free+" balance.redundant_experts=16 faults=[{rank=1,at='500ms',down_for='1500ms'}]", sim.Links)
	equal(t, "the number of changes", len(r.Skew.Regroupings), 2)
	for _, change := range r.Skew.Regroupings {
		between(t, "a change, with the step in flight", *change.DoneS-change.StartS, 0.1-1e-9, 0.1+*r.Sides[0].MeanStepMS/500)
	}
	near(t, "a survivor's seconds of communication", r.Ranks[0].Time.Communication*r.DurationS, 0.2, 1e-4)
	between(t, "the share of assignments dropped", *r.Skew.DroppedFraction, 0, 1/float64(r.Steps))
}

func TestPlaceRefusesAnImpossibleResize(t *testing.T) {
	_, err := sim.Place(configure(t, elasticGroup, "balance.redundant_experts=0 resizes=[{at='1s',dp=2}]"), sim.DefaultTokens)
	equal(t, "the refusal", strings.Contains(fmt.Sprint(err), "cannot hold the 32 experts"), true)
}
