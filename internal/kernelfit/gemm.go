package kernelfit

import (
	"math"
	"slices"
	"strings"

	"moesim/internal/fitted"
	"moesim/internal/kernel"
	"moesim/units"
)

// asFitted leaves a kernel's times as its coefficients give them.
var asFitted kernel.Scale

// readGEMM keeps graph-timed rows: an eager one is mostly Python. It also leaves
// out SGLang's block FP8 on Blackwell, where three GEMMs' floors alone would
// exceed the measured time of an attention block that contains them.
func readGEMM(r *row) {
	p, ok := r.weights("dtype")
	on, m, n, k := r.on, r.size("m"), r.size("n"), r.size("k")
	inflated := on.engine == "sglang" && p == units.FP8 && on.gpu.Generation == "blackwell"
	if !ok || inflated || r.text("timing") == "eager" || min(n, k) < 256 {
		return
	}
	if on.engine == fitted.AITER && p != units.BF16 {
		r.latencyUS += on.untimedUS(1, m, k, p) // quantising the input
	}
	r.add(kernel.GEMMFormula, string(p), sample{
		shape:    [4]int{n, k},
		deployed: min(n, k) >= 512 && max(n, k) <= 16384,
		predict:  func(t trial) units.Micros { return on.device(t.kernels).GEMM(p, asFitted).Time(m, n, k) },
	})
}

// untimedUS returns the time of some small kernels that a row lacks and its formula
// includes, which between them take some 16-bit rows to format p.
func (t target) untimedUS(kernels, rows, width int, p units.Precision) float64 {
	bytes := float64(rows) * float64(width) * (2 + p.WeightBytes())
	return float64(t.device(new(kernel.Table)).Elementwise(asFitted).Chain(kernels, bytes))
}

const expertColumns = "dtype hidden intermediate top_k experts moe_tp moe_ep tokens rank_experts_hit rank_rows rank_rows_pad64"

// An expertLoad is a MoE layer's shape and what the timed rank was given.
type expertLoad struct {
	hidden, intermediate, topK, experts int
	tp, ep, tokens                      int
	ungated                             bool
	hit, rows, paddedRows               float64 // means over the routing's draws
}

func readExpertLoad(r *row) expertLoad {
	return expertLoad{
		hidden: r.size("hidden"), intermediate: r.size("intermediate"), topK: r.size("top_k"), experts: r.size("experts"),
		tp: r.size("moe_tp"), ep: r.size("moe_ep"), tokens: r.size("tokens"),
		ungated: r.text("gated") == "0",
		hit:     r.amount("rank_experts_hit"), rows: r.amount("rank_rows"), paddedRows: r.amount("rank_rows_pad64"),
	}
}

func (l expertLoad) sample(on target, p units.Precision, f *fitted.Formula) sample {
	shape := kernel.ExpertShape{Hidden: l.hidden, Width: l.intermediate / l.tp, TopK: l.topK, Ungated: l.ungated}
	return sample{
		shape:    [4]int{l.hidden, l.intermediate, l.topK, l.experts},
		deployed: l.tp <= 8 && l.tokens <= 32768 && (l.tp == 1 || l.ep == 1) && (l.ep <= 16 || f == kernel.MaskedExpertsFormula),
		predict: func(t trial) units.Micros {
			e := on.device(t.kernels).Experts(p, "", shape, f == kernel.MaskedExpertsFormula, asFitted)
			// A mean number of experts hit is a mix of the whole numbers around it.
			whole, part := math.Modf(l.hit)
			below, above := e.Time(int(whole), l.rows, l.paddedRows), e.Time(int(whole)+1, l.rows, l.paddedRows)
			return e.Overhead(l.tokens) + below + units.Micros(part)*(above-below)
		},
	}
}

func readExperts(r *row) {
	p, ok := r.weights("dtype")
	l, family := readExpertLoad(r), expertFamily(r.text("kernel"), r.on.gpu.Generation)
	if !ok || l.intermediate/l.tp < 128 || l.mismeasured(r, p, family) {
		return
	}
	switch s := l.sample(r.on, p, kernel.ExpertsFormula); {
	case l.ungated:
		r.add(kernel.UngatedExpertsFormula, string(p), s)
	case r.on.engine == fitted.AITER: // its tuner picks a kernel for each shape
		r.latencyUS += r.on.untimedUS(3, l.tokens, l.hidden, p) // top-k, sorting and quantising
		r.add(kernel.ExpertsFormula, string(p), s)
	case family != "":
		r.add(kernel.ExpertsFormula, string(p)+" "+family, s)
	}
}

// readMaskedExperts keeps decode rows; prefill was timed eagerly.
func readMaskedExperts(r *row) {
	p, ok := r.weights("dtype")
	l := readExpertLoad(r)
	if !ok || p != units.FP8 || r.text("phase") != "decode" {
		return
	}
	s := l.sample(r.on, p, kernel.MaskedExpertsFormula)
	s.shape = [4]int{l.hidden, l.intermediate, l.ep}
	r.add(kernel.MaskedExpertsFormula, "", s)
}

// expertFamily returns the family of a kernel as a collector names it, or "".
func expertFamily(name, generation string) string {
	for _, family := range kernel.Families() {
		if strings.Contains(name, family) {
			return family
		}
	}
	switch {
	case strings.Contains(name, "min_latency"), name == "moe_torch_flow" && generation == "blackwell":
		return "trtllm"
	case strings.HasPrefix(name, "moe_torch_flow"):
		return "cutlass"
	case strings.Contains(name, "fused_moe"):
		return "triton"
	}
	return ""
}

// softmaxRouted lists the hidden and intermediate sizes of the measured models
// whose router is a plain softmax.
var softmaxRouted = [][2]int{
	{2048, 512}, {2048, 768}, {3072, 1024}, {4096, 1024}, {4096, 1536},
	{6144, 2560}, {2816, 704}, {4096, 14336}, {6144, 16384},
}

// mismeasured reports the cases in which AIConfigurator's collector timed
// something other than what a deployment runs.
func (l expertLoad) mismeasured(r *row, p units.Precision, family string) bool {
	name, sglangTriton := r.text("kernel"), r.on.engine == "sglang" && family == "triton"
	switch {
	case sglangTriton && l.ep > 1 && slices.Contains(softmaxRouted, [2]int{l.hidden, l.intermediate}):
		return true // remote selections are sent to local expert 0
	case sglangTriton && p == units.MXFP4:
		return true // as slow as 16-bit weights would be
	case r.on.engine == "vllm" && family == "cutlass" && p == units.FP8Tensor && r.on.gpu.Generation == "hopper":
		return true // three times slower than 16-bit weights
	case r.on.engine == "sglang" && family == "cutlass" && l.ungated && r.on.gpu.Generation == "hopper":
		return true // three times slower than the other engines' kernels
	case strings.HasSuffix(name, "_as_silu"), family == "trtllm" && strings.HasSuffix(name, "modular"):
		return true // stand-ins for an activation or a router that the usual kernel lacks
	}
	// DeepSeek-V3's group limit does not allow the balanced routing that the row states.
	return l.hidden == 7168 && l.experts == 256 && r.text("routing") == "balanced"
}
