package kernel

import (
	"math"
	"slices"

	"moesim/internal/fitted"
	"moesim/units"
)

// Families returns the kinds of fused MoE kernel.
func Families() []string { return []string{"triton", "cutlass", "trtllm", "deepgemm", "marlin"} }

var expertsTerms = []fitted.Term{
	fitted.Cost("floor", 20),
	fitted.Efficiency("memory", 0.85),
	fitted.Efficiency("compute", 0.6),
	fitted.Cost("walk", 1),                  // us for 1,000 of hidden + width: the two GEMMs' serial loops
	{Name: "padding", Typical: 0.5, Max: 2}, // the share of padding to Tile that is computed; 2 is a tile twice as tall
	fitted.Cost("activations", 2),           // passes over each row's inputs and outputs
	fitted.Cost("ramp", 5),                  // us of top-k and sorting, reached at one token for each SM
	fitted.Cost("route", 1.5),               // bytes for each element of every selection, local or not
}

// ExpertsFormula lists the coefficients of [Experts]. A set's variant is a
// precision, followed by a family unless it is the engine's usual kernel.
var ExpertsFormula = &fitted.Formula{Name: "experts", Terms: expertsTerms, Variants: withFamilies(weightVariants, Families()...)}

// MaskedExpertsFormula lists the coefficients of DeepGEMM's masked kernels,
// which run block-FP8 experts after an all-to-all and do no routing.
var MaskedExpertsFormula = &fitted.Formula{Name: "masked-experts", Terms: expertsTerms[:6], Variants: noVariants}

// UngatedExpertsFormula lists the coefficients of each engine's usual kernel for ungated experts.
// Where a GPU's generation has no set for their precision, those of gated experts apply.
var UngatedExpertsFormula = &fitted.Formula{Name: "ungated-experts", Terms: expertsTerms, Variants: weightVariants}

// withFamilies returns the precisions under each family, and then alone.
func withFamilies(precisions []string, families ...string) []string {
	var variants []string
	for _, family := range families {
		for _, p := range precisions {
			variants = append(variants, p+" "+family)
		}
	}
	return slices.Concat(variants, precisions)
}

// Experts is one rank's part of a MoE layer: top-k, sorting, the experts'
// two grouped GEMMs with their activation, and the weighted sum. It leaves out
// the router's GEMM, shared experts and communication.
type Experts struct {
	expertUS         float64 // to read one expert's weights
	rowUS, passUS    float64 // for one row's arithmetic, and its activations' traffic
	padding, walkUS  float64
	floorUS, routeUS float64
	rampUS, sms      float64
}

// An ExpertShape is one rank's slice of a routed expert.
type ExpertShape struct {
	Hidden  int // the width of a token as it is dispatched, which latent experts narrow
	Width   int
	TopK    int
	Ungated bool // two matrices, not three
}

// Experts returns the kernel for one rank's experts. Family is
// one of [Families], or "" for the engine's usual one. After an all-to-all the
// rank holds only its own rows, already sorted.
func (d Device) Experts(p units.Precision, family string, shape ExpertShape, afterAllToAll bool, s Scale) Experts {
	c := d.findExperts(p, family, shape.Ungated, afterAllToAll)
	floor, memory, compute, walk, padding, activations, ramp, route := c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7]
	if afterAllToAll {
		ramp, route = 0, 0
	}
	r, h, w := d.rates(p, s), float64(shape.Hidden), float64(shape.Width)
	matrices := 3.0
	if shape.Ungated {
		matrices = 2
	}
	weights := matrices * h * w
	return Experts{
		expertUS: weights * p.WeightBytes() * r.byteUS / memory,
		rowUS:    2 * weights * r.flopUS(compute),
		passUS:   activations * 2 * (2*h + matrices*w) * r.byteUS,
		padding:  padding,
		walkUS:   walk * (h + w) / 1000 * r.Floor,
		floorUS:  floor * r.Floor,
		routeUS:  route * float64(shape.TopK) * h * r.byteUS,
		rampUS:   ramp * r.Floor,
		sms:      r.sms,
	}
}

func (d *Device) findExperts(p units.Precision, family string, ungated, afterAllToAll bool) fitted.Values {
	near := d.nearWeights(p)
	switch {
	case afterAllToAll && p == units.FP8 && !d.widened(p) && !d.GPU.AMD(): // DeepGEMM runs only on NVIDIA's GPUs
		return d.find(MaskedExpertsFormula, "")
	case family != "":
		return d.find(ExpertsFormula, withFamilies(near, family)...)
	case ungated && d.table().Has(UngatedExpertsFormula, d.GPU.Generation, near[0]):
		return d.find(UngatedExpertsFormula, near[0])
	default:
		return d.find(ExpertsFormula, near...)
	}
}

// Time returns the part that depends on the rank's load: hit experts have rows
// token-expert pairs, or paddedRows with each expert's rounded up to [Tile].
//
//	W = 3 hidden width, with 2 for each 3 if experts are ungated
//	smax2(hit W weight_bytes/(BW memory), 2 W (rows + padding (paddedRows - rows))/(PK compute), walk (hidden + width)/1000)
//	  + activations rows 2 (2 hidden + 3 width)/BW
func (e Experts) Time(hit int, rows, paddedRows float64) units.Micros {
	if hit <= 0 {
		return 0
	}
	memory := float64(hit) * e.expertUS
	compute := (rows + e.padding*(paddedRows-rows)) * e.rowUS
	return units.Micros(math.Sqrt(memory*memory+compute*compute+e.walkUS*e.walkUS) + rows*e.passUS)
}

// Overhead returns the part that every rank pays for the tokens it is handed,
// whichever experts they chose.
//
//	floor + ramp min(tokens/S, 1) + route tokens top_k hidden/BW
func (e Experts) Overhead(handedTokens int) units.Micros {
	tokens := float64(handedTokens)
	return units.Micros(e.floorUS + e.rampUS*min(tokens/e.sms, 1) + tokens*e.routeUS)
}

// ComputeBound reports whether arithmetic takes longer than reading the
// weights. Each expert's last tile counts as half full, and a batch in which
// no expert fills a tile is never compute-bound.
func (e Experts) ComputeBound(hit int, paddedRows float64) bool {
	fullRows := paddedRows - float64(hit)*Tile/2
	return paddedRows > float64(hit)*Tile && fullRows*e.rowUS > float64(hit)*e.expertUS
}
