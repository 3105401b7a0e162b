package kernel

import (
	"fmt"
	"math"
	"testing"

	"moesim/internal/fitted"
	"moesim/topology"
	"moesim/units"
)

func Example() {
	gpu, _ := topology.Preset("h200")
	experts := Device{GPU: gpu, Engine: "sglang"}.Experts(units.FP8, "", ExpertShape{Hidden: 7168, Width: 2048, TopK: 8}, true, Scale{})
	// The same 64 rows cost far more when they are spread over many experts.
	fmt.Println(experts.Time(32, 64, 32*Tile) > 10*experts.Time(1, 64, Tile))
	// Output: true
}

// roundGPU moves a megabyte, or does a billion 16-bit FLOPs, in a microsecond.
var roundGPU = topology.GPU{Generation: "hopper", HBMBandwidth: 1e12, BF16: 1e15, FP8: 2e15, SMs: 100}

var qwenHeads = Recurrence{KeyHeads: 16, ValueHeads: 32, KeyDim: 128, ValueDim: 128}

func withSets(sets map[string]string) Device {
	return Device{GPU: roundGPU, Engine: "vllm", Table: &Table{Sets: sets}}
}

func near(t *testing.T, name string, got units.Micros, want float64) {
	t.Helper()
	if !(math.Abs(float64(got)-want) <= 1e-3*want) {
		t.Errorf("%s = %.5g us, want %.5g", name, got, want)
	}
}

func TestClosedForms(t *testing.T) {
	d := withSets(map[string]string{
		"gemm hopper vllm bf16":              "floor=3 memory=0.5 compute=0.5 walk=0 input=0 output=0",
		"experts hopper vllm bf16":           "floor=20 memory=1 compute=1 walk=0 padding=1 activations=0 ramp=10 route=1",
		"decode-attention hopper vllm bf16":  "floor=0 memory=1 compute=1 block=0 ramp=0",
		"latent-decode hopper vllm bf16":     "floor=0 memory=1 compute=0.01 block=0 ramp=0",
		"prefill-attention hopper vllm bf16": "floor=0 memory=1 compute=1 softmax=0 tail=0 block=0",
		"linear-decode hopper vllm":          "floor=5 memory=1",
		"indexer-prefill hopper vllm":        "floor=0 compute=1 scores=1 queries=0",
		"sparse-prefill hopper vllm bf16":    "floor=0 compute=1 queries=0 slots=2048",
	})
	var s Scale
	near(t, "GEMM", d.GEMM(units.BF16, s).Time(1000, 1000, 1000), 3+math.Hypot(6/0.5, 2.048/0.5))
	near(t, "elementwise", d.Elementwise(s).Time(1e6), 2+2)
	near(t, "three small kernels", d.Elementwise(s).Chain(3, 1e6), 3*2+2)

	experts := d.Experts(units.BF16, "", ExpertShape{Hidden: 1000, Width: 1000, TopK: 4}, false, s)
	near(t, "experts", experts.Time(2, 1500, 1600), math.Hypot(2*6, 1600*6e-3))
	near(t, "routing", experts.Overhead(50), 20+10*0.5+50*4*1000/1e6)
	near(t, "routing after an all-to-all", d.Experts(units.BF16, "", ExpertShape{Hidden: 1000, Width: 1000, TopK: 4}, true, s).Overhead(50), 20)
	if experts.ComputeBound(2, 1600) || !experts.ComputeBound(2, 2400) {
		t.Error("experts do not turn compute-bound near 1,000 rows each")
	}

	gqa := d.DecodeAttention(units.BF16, 32, 8, 128, s)
	near(t, "decode", gqa.Time(1, 1, 1e6), 2*8*128*2)
	near(t, "decode with drafts", gqa.Time(1, 4, 1e6), 2*8*128*2)
	near(t, "latent decode", d.LatentDecode(units.BF16, 128, 576, 512, s).Time(1, 1, 1e6), 2176*128/1e3/0.01)
	near(t, "prefill", d.PrefillAttention(units.BF16, 8, 2, 128, 128, s).Time(1, 1000, 1e9, 1000), 4*128*8+1000*4*128*10/1e6)
	near(t, "linear decode", d.LinearAttention(qwenHeads, s).Decode(10, 1), 5+10*2*(32*128*128*4+8192*4*2)/1e6)
	near(t, "indexer", d.Indexer(64, 128, s).Prefill(1000, 1e9), 2*64*128/2+4000)
	near(t, "sparse prefill", d.SparsePrefill(units.BF16, 16, 576, 512, s).Time(1000, 1e5), 1000*2048*2176*64/1e9)
}

var (
	v4Heads = SelectiveShape{Heads: 16, KVHeads: 1, HeadDim: 512, IndexHeads: 64, IndexDim: 128}
	m3Heads = SelectiveShape{Heads: 16, KVHeads: 1, HeadDim: 128, IndexHeads: 1, IndexDim: 128}
)

func TestClosedFormsOfSelectiveAttention(t *testing.T) {
	const compressed = "floor=10 queries=0 padded=0 indexer=5 index_queries=0 gather=1 compute=1 "
	d := withSets(map[string]string{
		"compressed-decode hopper vllm":         compressed + "walk=0",
		"compressed-prefill hopper vllm":        compressed + "scoring=0.5",
		"index-scores hopper vllm":              "floor=99 memory=0.5 compute=1 block=99",
		"top-k hopper vllm":                     "floor=99 select=0 walk=1 write=99",
		"block-sparse-decode hopper vllm bf16":  "floor=0 queries=0 memory=1 keys=1 scores=0 walk=0",
		"block-sparse-prefill hopper vllm bf16": "floor=0 queries=0 compute=1 scoring=1 walk=0",
		"latent-decode hopper vllm bf16":        "floor=0 memory=1 compute=1 block=0 ramp=0",
	})
	var s Scale
	const entryUS = 1024/1e6 + 64*2048/1e9 // 16 heads are padded to 64
	v4 := d.CompressedAttention(units.BF16, v4Heads, s)
	near(t, "drafts attend apart", v4.Decode(10, 3, Reads{Attended: 1e5}), 15+3*1e5*entryUS)
	near(t, "a long context", v4.Decode(1, 1, Reads{Scored: 1 << 18}), 15+(1<<18)*math.Hypot(264/1e6, 16384/2e9)+32.768+229.376/8)
	near(t, "prefill", v4.Prefill(1000, Reads{Attended: 1e6, Scored: 1e8, Longest: 1e5}), 15+1e6*entryUS+1e8*16384/1e9+100)

	m3 := d.BlockSparseAttention(units.BF16, m3Heads, s)
	near(t, "drafts share index keys", m3.Decode(1, 4, Reads{Attended: 2048, Scored: 1e6}), 4*2048*512/1e6+256)
	near(t, "block-sparse prefill", m3.Prefill(1000, Reads{Attended: 2e6, Scored: 1e9}), 2e6*16*512/1e9+256)

	latent := d.LatentDecode(units.BF16, 16, 576, 512, s)
	near(t, "drafts with their own keys", latent.OwnKeys().Time(2, 3, 4096), float64(latent.Time(6, 1, 3*4096)))
}

func TestClosedFormsOfStatesAndStreams(t *testing.T) {
	d := withSets(map[string]string{
		"kda-decode hopper vllm":       "floor=0 memory=1",
		"linear-verify hopper vllm":    "floor=0 step=0 state=1 drafts=1",
		"convolution hopper vllm":      "floor=0 memory=1 slots=0",
		"mamba-prefill hopper vllm":    "floor=0 passes=0 chunk=2 scan=0 state=0",
		"hyper-connection hopper vllm": "floor=7 memory=1 sinkhorn=0",
	})
	var s Scale
	heads := Recurrence{KeyHeads: 8, ValueHeads: 64, KeyDim: 128, ValueDim: 64}
	const state, channels = 64 * 64 * 128 * 4, 64*64 + 2048
	mamba := d.Mamba2(heads, s)
	near(t, "decode", mamba.Decode(10, 1), 10*2*(state+8*channels)/1e6)
	near(t, "verify", mamba.Decode(10, 4), 10*5*(state+8*channels)/1e6)
	near(t, "128 heads take two waves of 100 SMs", mamba.Prefill(2, 2560), 10*2+2560*4*channels/1e6)
	heads.BF16State = true
	near(t, "a BF16 state", d.Mamba2(heads, s).Decode(10, 1), 10*2*(state/2+8*channels)/1e6)
	near(t, "hyper-connection", d.HyperConnection(1000, 4, s).Time(1000), 7+2*18)
}

func TestUngatedExpertsReadTwoMatrices(t *testing.T) {
	const rest = " memory=1 compute=1 walk=0 padding=0 activations=0 ramp=0 route=0"
	d := withSets(map[string]string{
		"experts hopper vllm bf16":                 "floor=1" + rest,
		"ungated-experts hopper sglang fp8-tensor": "floor=2" + rest,
		"ungated-experts blackwell vllm bf16":      "floor=3" + rest,
	})
	shape := ExpertShape{Hidden: 1000, Width: 1000, TopK: 1, Ungated: true}
	experts := d.Experts(units.BF16, "", shape, false, Scale{})
	near(t, "weights", experts.Time(5, 0, 0), 5*2*2)
	near(t, "this generation's gated set", experts.Overhead(1), 1)
	near(t, "their own set", d.Experts(units.FP8Tensor, "", shape, false, Scale{}).Overhead(1), 2)
}

func TestExpertsChooseTheirSet(t *testing.T) {
	const rest = " memory=1 compute=1 walk=0 padding=1 activations=0"
	d := withSets(map[string]string{
		"experts hopper vllm fp8":          "floor=1 ramp=0 route=0" + rest,
		"experts hopper sglang fp8 triton": "floor=2 ramp=0 route=0" + rest,
		"experts hopper vllm int4":         "floor=3 ramp=0 route=0" + rest,
		"masked-experts hopper sglang":     "floor=4" + rest,
	})
	for _, c := range []struct {
		p        units.Precision
		family   string
		allToAll bool
		floor    float64
	}{
		{units.FP8, "", false, 1},
		{units.FP8, "marlin", false, 1},
		{units.FP8, "triton", false, 2},
		{units.NVFP4, "", false, 3}, // weight-only, as the GPU has no FP4
		{units.FP8, "", true, 4},
	} {
		near(t, fmt.Sprint(c), d.Experts(c.p, c.family, ExpertShape{Hidden: 64, Width: 64, TopK: 1}, c.allToAll, Scale{}).Overhead(1), c.floor)
	}
}

func TestCappedArithmeticComesCloserToItsPeak(t *testing.T) {
	share := func(bf16 units.FLOPRate) float64 {
		d := Device{GPU: roundGPU}
		d.GPU.BF16 = bf16
		const n = 1 << 16
		return 2e6 * n * n * n / float64(bf16) / float64(d.GEMM(units.BF16, Scale{}).Time(n, n, n))
	}
	if capped, balanced := share(37e12), share(300e12); capped < 0.93 || balanced > 0.88 {
		t.Errorf("a capped GPU reaches %.2f of its peak and a balanced one %.2f", capped, balanced)
	}
}

// everyKernel times each kernel on n sequences or tokens.
func everyKernel(d Device, p units.Precision, s Scale, n int) []units.Micros {
	x := float64(n)
	experts := d.Experts(p, "", ExpertShape{Hidden: 2880, Width: 2880, TopK: 4}, false, s)
	linear, indexer := d.LinearAttention(qwenHeads, s), d.Indexer(64, 128, s)
	kda, reads := d.KDA(qwenHeads, s), Reads{Attended: 1000 * x, Scored: 1e5 * x, Longest: 1e5}
	v4, m3 := d.CompressedAttention(p, v4Heads, s), d.BlockSparseAttention(p, m3Heads, s)
	return []units.Micros{
		d.GEMM(p, s).Time(n, 4096, 4096), d.Elementwise(s).Time(8192 * x),
		experts.Time(min(n, 32), x, 64*x), experts.Overhead(n) * units.Micros(min(n, 1)),
		d.DecodeAttention(p, 64, 8, 64, s).Time(n, 1, 2000*x), d.LatentDecode(p, 16, 576, 512, s).Time(n, 2, 2000*x),
		d.PrefillAttention(p, 64, 8, 64, 64, s).Time(1, n, x*x/2, n), d.LatentPrefill(p, 16, 192, 128, s).Time(1, n, x*x/2, n),
		linear.Decode(n, 1), linear.Prefill(1, n), indexer.Decode(n, 1, 2000*x), indexer.Prefill(n, x*x/2),
		d.SparsePrefill(p, 16, 576, 512, s).Time(n, 2048*x),
		kda.Decode(n, 1), kda.Decode(n, 4), kda.Prefill(1, n), d.Mamba2(qwenHeads, s).Prefill(1, n),
		v4.Decode(n, 2, reads), v4.Prefill(n, reads), m3.Decode(n, 2, reads), m3.Prefill(n, reads),
		d.HyperConnection(4096, 4, s).Time(n),
	}
}

func TestShippedKernelsObeyPhysics(t *testing.T) {
	if err := Shipped().Validate(); err != nil {
		t.Fatal(err)
	}
	for _, name := range topology.Presets() {
		gpu, _ := topology.Preset(name)
		for _, engine := range []string{"vllm", "sglang", "trtllm"} {
			for _, p := range weightVariants {
				t.Run(name+"/"+engine+"/"+p, func(t *testing.T) { checkPhysics(t, Device{GPU: gpu, Engine: engine}, units.Precision(p)) })
			}
		}
	}
}

func checkPhysics(t *testing.T, d Device, p units.Precision) {
	none, few, many := everyKernel(d, p, Scale{}, 0), everyKernel(d, p, Scale{}, 3), everyKernel(d, p, Scale{}, 3000)
	doubled := everyKernel(d, p, Scale{2, 2, 2}, 3)
	for i := range none {
		if !(none[i] == 0 && few[i] > 0 && many[i] > few[i] && many[i] < 1e6) {
			t.Errorf("kernel %d takes %v, %v and %v us as its work grows", i, none[i], few[i], many[i])
		}
		near(t, fmt.Sprint("doubled kernel ", i), doubled[i], 2*float64(few[i]))
	}
	const weights = 4096 * 4096
	if float64(few[0]) < 1e6*weights*p.WeightBytes()/float64(d.GPU.HBMBandwidth) || float64(many[0]) < 1e6*2*3000*weights/float64(d.GPU.Peak(p)) {
		t.Errorf("GEMMs of %v and %v us beat the data sheet", few[0], many[0])
	}
}

func BenchmarkLoadShipped(b *testing.B) {
	for b.Loop() {
		fitted.MustParse[catalog](shippedTOML)
	}
}

func BenchmarkResolve(b *testing.B) {
	for b.Loop() {
		Device{GPU: roundGPU, Engine: "vllm"}.GEMM(units.FP8, Scale{})
	}
}

func BenchmarkLayer(b *testing.B) {
	d := Device{GPU: roundGPU, Engine: "vllm"}
	gemm, attention := d.GEMM(units.FP8, Scale{}), d.DecodeAttention(units.FP8, 64, 8, 128, Scale{})
	experts := d.Experts(units.FP8, "", ExpertShape{Hidden: 4096, Width: 1536, TopK: 8}, false, Scale{})
	b.ReportAllocs()
	for b.Loop() {
		gemm.Time(64, 4096, 4096)
		attention.Time(64, 1, 1e5)
		experts.Time(16, 64, 1024)
	}
}
