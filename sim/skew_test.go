package sim_test

import (
	"fmt"
	"testing"

	"moesim/sim"
)

const deepSeekDecode = "model.name=deepseek-v3 cluster.gpu=gb200 measure.phase=decode "

// TensorRT-LLM measured a step's max/mean of 2.56 at EP32, and 1.11 after EPLB.
func TestDeepSeekDefaultImbalance(t *testing.T) {
	load := closedLoop(32*128, 3*32*128, 100, 60)
	wide, narrow := run(t, deepSeekDecode, "layout=dp32+ep", load), run(t, deepSeekDecode, "layout=dp8+ep", load)
	balanced := run(t, deepSeekDecode, "layout=dp32+ep balance.eplb=static balance.policy=global balance.redundant_experts=32",
		"workload.concurrency=4096 workload.requests=4096 workload.output_tokens=200")
	between(t, "EP32's rank max/mean", *wide.Skew.RankMaxOverMean, 2.2, 2.9)
	between(t, "EP8's rank max/mean", *narrow.Skew.RankMaxOverMean, 1.6, 2.1)
	between(t, "a step's max/mean with EPLB", *balanced.Skew.StepRankMaxOverMean, 1, 1.15)
	t.Log(*wide.Skew.RankMaxOverMean, *narrow.Skew.RankMaxOverMean, *balanced.Skew.StepRankMaxOverMean)
}

func TestRunMeasuresARecordingsImbalance(t *testing.T) {
	check := func(t *testing.T, model, file string, experts float64, ranks map[int]float64) {
		for ep, want := range ranks {
			r := run(t, model, fmt.Sprintf("cluster.gpu=h200 layout=dp%d+ep skew.file=%s", ep, file), closedLoop(64, 200, 1000, 20))
			within(t, "expert max/mean", *r.Skew.ExpertMaxOverMean, experts, 0.03)
			within(t, fmt.Sprint("rank max/mean at EP", ep), *r.Skew.RankMaxOverMean, want, 0.03)
		}
	}
	t.Run("two layers", func(t *testing.T) {
		file := writeFile(t, "counts.json", `{"logical_count": [[30,10,10,10,5,5,5,5], [1,1,1,1,1,1,1,1]]}`)
		check(t, smallMixtral, file, (3+1)/2.0, map[int]float64{2: (1.5 + 1) / 2, 4: (2 + 1) / 2.0})
	})
	for _, c := range []struct {
		model, file string
		experts     float64
		ranks       map[int]float64
	}{
		{"deepseek-v3", "deepseek-v3_synthetic.json", 5.51, map[int]float64{8: 1.61, 32: 2.06}},
		{"gpt-oss-20b", "gpt-oss-20b_math.csv", 3.74, map[int]float64{8: 1.71, 32: 3.74}},
		{"mixtral-8x7b", "mixtral-8x7b_c4.csv", 1.11, map[int]float64{8: 1.11}},
		{"qwen3-30b-a3b model.experts=64", "olmoe_github.csv", 5.22, map[int]float64{8: 1.57, 32: 3.01}},
		{"deepseek-v2-lite", "deepseek-v2-lite_layer12.jsonl", 6.94, map[int]float64{8: 2.20, 32: 3.68}},
	} {
		t.Run(c.file, func(t *testing.T) {
			check(t, "model.name="+c.model, dataFile(t, "expert-loads/"+c.file), c.experts, c.ranks)
		})
	}
}

func TestHotRankReceivesMore(t *testing.T) {
	const loads = "skew-example skew.loads=[2560,1024,1024,1024,768,640,640,512] layout.all2all="
	for _, backend := range []string{"deepep-ll", "deepep-ht", "nvl-one-sided"} {
		ranks := layer(t, loads+backend).Ranks
		between(t, backend+": the hot rank's dispatch over a cold one's", ranks[0].DispatchUS/ranks[7].DispatchUS, 1.05, 2.5)
		between(t, backend+": the same for combine", ranks[0].CombineUS/ranks[7].CombineUS, 1.05, 2.5)
	}
	ranks := layer(t, loads+"allgather").Ranks
	equal(t, "the hot rank's all-gather", ranks[0].DispatchUS, ranks[7].DispatchUS)
}

func TestCapacityDropsTheExcess(t *testing.T) {
	// In large batches expert 0 gets 160 of every 512 assignments and may keep 1.5 x 64.
	r := run(t, "skew-example balance.capacity_factor=1.5 measure.phase=prefill", closedLoop(64, 300, 4000, 1))
	within(t, "the share dropped", *r.Skew.DroppedFraction, (160-96)/512.0, 0.02)
}

// steadyEP16 has a batch that stays the same for 1,000 steps.
const steadyEP16 = deepSeekDecode + "model.layers=11 layout=dp16+ep layout.all2all=nvl-one-sided skew.kind=lognormal skew.sigma=1 " +
	"workload.concurrency=2048 workload.requests=2048 workload.input_tokens=100 workload.output_tokens=1000 "

const periodic = "balance.eplb=periodic balance.redundant_experts=32 balance.interval=400 "

// imbalance returns the mean of a run's step max/mean from one time to another.
func imbalance(r *sim.Result, from, to float64) float64 {
	var sum, n float64
	for _, p := range r.Series {
		if p.Imbalance != nil && p.Seconds > from && p.Seconds < to {
			sum, n = sum+*p.Imbalance, n+1
		}
	}
	return sum / n
}

func TestImbalanceJumpsAtAShiftAndRecovers(t *testing.T) {
	// Rebalances come after 100, 500 and 900 steps. Popularity shifts midway between the first two.
	calm := run(t, steadyEP16, periodic, "balance.window=50").Skew.Rebalances
	equal(t, "the number of rebalances", len(calm), 3)
	shift := (calm[0].StartS + calm[1].StartS) / 2
	shifted := func(window int) (jumped, recovered float64) {
		r := run(t, steadyEP16, periodic, fmt.Sprintf("balance.window=%d skew.shift_at=%fs", window, shift))
		log := r.Skew.Rebalances
		between(t, "imbalance at first", imbalance(r, 0, log[0].StartS), 1.35, 3)
		between(t, "imbalance after the first rebalance", imbalance(r, log[0].DoneS, shift), 1, 1.15)
		return imbalance(r, shift, log[1].StartS), imbalance(r, log[1].DoneS, log[2].StartS)
	}
	jumped, recovered := shifted(50)
	between(t, "imbalance after the shift", jumped, 1.35, 3)
	between(t, "imbalance after the next rebalance", recovered, 1, 1.15)
	_, stale := shifted(400)
	between(t, "the same when half of the window is from before the shift", stale, recovered+0.05, jumped)
}

func TestRebalancesAreCharged(t *testing.T) {
	// With no skew there is nothing to gain, and counts still differ enough to move most experts.
	const even = steadyEP16 + "skew.kind=uniform "
	plain := run(t, even, "balance.eplb=static") // which pays the same in every step, and moves nothing
	between(t, "a run without EPLB", run(t, even).DurationS, 0.9*plain.DurationS, 0.999*plain.DurationS)
	background, blocking := run(t, even, "balance.eplb=periodic balance.interval=100"), run(t, even, "balance.eplb=periodic balance.interval=100 balance.blocking=true")
	gpu := configure(t, even).Serve.GPU
	var stalled float64
	for _, move := range blocking.Skew.Rebalances {
		const layerGiB = 256 * 3 * 7168 * 2048.0 / (1 << 30)
		between(t, "the share of weights moved", move.MovedGiB/(8*layerGiB), 0.5, 1.01)
		atLineRate := move.MovedGiB * (1 << 30) / 16 / float64(gpu.ScaleUpBandwidth)
		between(t, "a move's time over that at line rate", (move.DoneS-move.StartS)/atLineRate, 1, 3)
		stalled += move.DoneS - move.StartS
	}
	within(t, "the time that blocking adds", blocking.DurationS-plain.DurationS, stalled, 0.25)
	between(t, "a run with moves in the background", background.DurationS, plain.DurationS, blocking.DurationS)

	without, with := place(t, steadyEP16), place(t, steadyEP16, periodic)
	within(t, "the KV space that two spare slots a rank take", without.KVGiB-with.KVGiB, 2*8*3*7168*2048.0/(1<<30), 0.01)
}

func TestAWarmServerStartsAsStaticEPLBDoes(t *testing.T) {
	imbalance := func(settings string) float64 {
		const short = " layout=dp16+ep balance.redundant_experts=16 measure.steady=false "
		return *run(t, smallDeepSeek, closedLoop(256, 256, 500, 20), short, settings).Skew.RankMaxOverMean
	}
	warm, cold := imbalance("balance.eplb=periodic measure.rebalanced=true"), imbalance("balance.eplb=periodic")
	equal(t, "the imbalance before the first rebalance", warm, imbalance("balance.eplb=static"))
	between(t, "that of a cold server over it", cold/warm, 1.2, 10)
}
