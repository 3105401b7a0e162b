package kernel

import (
	"math"

	"moesim/internal/fitted"
	"moesim/units"
)

// Tile is the number of rows that tensor cores multiply at once.
const Tile = 64

// GEMMFormula lists the coefficients of [GEMM].
var GEMMFormula = &fitted.Formula{Name: "gemm", Variants: weightVariants, Terms: []fitted.Term{
	fitted.Cost("floor", 4),
	fitted.Efficiency("memory", 0.85),
	fitted.Efficiency("compute", 0.75),
	fitted.Cost("walk", 0.6), // us for 1,000 of k: the serial loop, which shows when tiles are too few to fill the GPU
	fitted.Cost("input", 2),  // bytes for an input element: the pass that quantizes it
	fitted.Cost("output", 1), // bytes for an output element that are not hidden behind arithmetic
}}

// A GEMM multiplies 16-bit activations by one weight matrix, quantizing them first if need be.
type GEMM struct {
	floorUS, walkUS, flopUS        float64
	weightUS, activationUS, sumsUS float64 // for an element of each matrix
	inputUS, outputUS              float64
	cus                            float64 // AMD's compute units, which divide the output between them; otherwise 0
}

// The sides of the smallest and the largest tile of output that one of AMD's compute units takes.
const minSide, maxSide = 16, 256

// maxQuantisedFloor bounds a GEMM's fixed cost, as a multiple of the BF16 one:
// the GEMM, a kernel that quantises its input, and some slack.
const maxQuantisedFloor = 2.5

// GEMM returns the dense matrix product for weights of format p.
func (d Device) GEMM(p units.Precision, s Scale) GEMM {
	c, r := d.find(GEMMFormula, d.nearWeights(p)...), d.rates(p, s)
	floor, memory, compute, walk, input, output := c[0], c[1], c[2], c[3], c[4], c[5]
	// Quantising the input is one more kernel. A floor beyond that was spent on
	// finding a scale, which a served checkpoint already has.
	floor = min(floor, maxQuantisedFloor*d.find(GEMMFormula, d.nearWeights(units.BF16)...)[0])
	g := GEMM{
		floorUS:      floor * r.Floor,
		walkUS:       walk / 1000 * r.Floor,
		flopUS:       r.flopUS(compute),
		weightUS:     p.WeightBytes() * r.byteUS / memory,
		activationUS: d.activationBytes(p) * r.byteUS / memory,
		sumsUS:       2 * r.byteUS / memory,
		inputUS:      input * r.byteUS,
		outputUS:     output * r.byteUS,
	}
	if d.GPU.AMD() {
		g.cus = r.sms
	}
	return g
}

// Time returns the time of m rows times a k by n weight.
//
//	floor + smax2(bytes/(BW memory), 2 up(m,64) n k/(PK compute), walk k/1000) + (input m k + output m n)/BW
func (g GEMM) Time(m, n, k int) units.Micros {
	if m <= 0 || n <= 0 || k <= 0 {
		return 0
	}
	weights, inputs, outputs := float64(n)*float64(k), float64(m)*float64(k), float64(m)*float64(n)
	memory := weights*g.weightUS + inputs*g.activationUS + outputs*g.sumsUS
	compute := 2 * roundUp(m, Tile) * weights * g.flopUS
	walk := float64(k) * g.walkUS
	if g.cus > 0 { // each unit loads operands in proportion to its tile's side
		walk *= min(max(math.Sqrt(outputs/g.cus), minSide), maxSide) / minSide
	}
	return units.Micros(g.floorUS + math.Sqrt(memory*memory+compute*compute+walk*walk) + inputs*g.inputUS + outputs*g.outputUS)
}

// elementwiseFloorUS is the time of an almost empty kernel inside a graph,
// as the smallest convolution updates take on H200 and B200.
const elementwiseFloorUS = 2

// An Elementwise is a norm, activation or copy: one pass over memory.
type Elementwise struct{ floorUS, byteUS float64 }

// Elementwise returns such a kernel. It streams memory as well as a 16-bit GEMM does.
func (d Device) Elementwise(s Scale) Elementwise {
	memory, r := d.find(GEMMFormula, "bf16")[1], d.rates(units.BF16, s)
	return Elementwise{floorUS: elementwiseFloorUS * r.Floor, byteUS: r.byteUS / memory}
}

// Time returns the time to read and write this many bytes in all.
func (e Elementwise) Time(bytes float64) units.Micros { return e.Chain(1, bytes) }

// Chain returns the time of some such kernels in turn, which move this many bytes between them.
func (e Elementwise) Chain(kernels int, bytes float64) units.Micros {
	if bytes <= 0 {
		return 0
	}
	return units.Micros(float64(kernels)*e.floorUS + bytes*e.byteUS)
}
