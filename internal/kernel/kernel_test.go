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
	near(t, "linear decode", d.LinearAttention(16, 32, 128, 128, s).Decode(10, 1), 5+10*2*(32*128*128*4+8192*4*2)/1e6)
	near(t, "indexer", d.Indexer(64, 128, s).Prefill(1000, 1e9), 2*64*128/2+4000)
	near(t, "sparse prefill", d.SparsePrefill(units.BF16, 16, 576, 512, s).Time(1000, 1e5), 1000*2048*2176*64/1e9)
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
	linear, indexer := d.LinearAttention(16, 32, 128, 128, s), d.Indexer(64, 128, s)
	return []units.Micros{
		d.GEMM(p, s).Time(n, 4096, 4096), d.Elementwise(s).Time(8192 * x),
		experts.Time(min(n, 32), x, 64*x), experts.Overhead(n) * units.Micros(min(n, 1)),
		d.DecodeAttention(p, 64, 8, 64, s).Time(n, 1, 2000*x), d.LatentDecode(p, 16, 576, 512, s).Time(n, 2, 2000*x),
		d.PrefillAttention(p, 64, 8, 64, 64, s).Time(1, n, x*x/2, n), d.LatentPrefill(p, 16, 192, 128, s).Time(1, n, x*x/2, n),
		linear.Decode(n, 1), linear.Prefill(1, n), indexer.Decode(n, 1, 2000*x), indexer.Prefill(n, x*x/2),
		d.SparsePrefill(p, 16, 576, 512, s).Time(n, 2048*x),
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
