// Package kernel gives the time of one kernel on one GPU.
//
// Each formula is a roofline with a few fitted coefficients: a floor for the
// launches, the shares of the data sheet's bandwidth and FLOP rate that are
// reached, and whatever else measurably matters. A [Device] resolves the
// coefficients once and returns a small value whose methods do only
// arithmetic. A call with no work takes no time.
//
// In the formulas, times are in microseconds. BW is the HBM bandwidth, PK the format's
// FLOP rate, and S the number of SMs. up(x, t) rounds x up to a multiple of t, and smaxP
// is the p-norm, a maximum with a rounded corner. Other words are the call's sizes, or
// the coefficients that the formula's variable lists.
package kernel

import (
	_ "embed"
	"math"
	"sync"

	"moesim/internal/fitted"
	"moesim/topology"
	"moesim/units"
)

// A Table holds the coefficients of this package's formulas.
type Table = fitted.Table[catalog]

type catalog struct{}

func (catalog) Formulas() []*fitted.Formula {
	return []*fitted.Formula{
		GEMMFormula, ExpertsFormula, MaskedExpertsFormula, UngatedExpertsFormula,
		DecodeAttentionFormula, LatentDecodeFormula, PrefillAttentionFormula, LatentPrefillFormula,
		LinearDecodeFormula, LinearPrefillFormula,
		IndexerDecodeFormula, IndexerPrefillFormula, SparsePrefillFormula,
		KDADecodeFormula, KDAPrefillFormula, MambaPrefillFormula, ConvolutionFormula, LinearVerifyFormula,
		CompressedDecodeFormula, CompressedPrefillFormula, IndexScoresFormula, TopKFormula,
		BlockSparseDecodeFormula, BlockSparsePrefillFormula, HyperConnectionFormula,
	}
}

//go:embed shipped.toml
var shippedTOML string

var shipped = sync.OnceValue(func() *Table { return fitted.MustParse[catalog](shippedTOML) })

// Shipped returns the built-in coefficients. The caller must not change them.
func Shipped() *Table { return shipped() }

// Scale multiplies the three kinds of time in a kernel; 1 leaves one as
// fitted. The zero Scale leaves all as fitted.
type Scale struct {
	Floor   float64 // fixed costs of a launch, and serial work that no rate shortens
	Memory  float64 // time spent moving bytes
	Compute float64 // time spent on arithmetic
}

// A Device is a GPU as one engine drives it.
type Device struct {
	GPU    topology.GPU
	Engine string // "vllm", "sglang" or "trtllm"
	Table  *Table // nil means the shipped one
}

func (d *Device) find(f *fitted.Formula, variants ...string) fitted.Values {
	return d.table().Find(f, d.GPU.Generation, d.Engine, variants...)
}

func (d *Device) table() *Table {
	if d.Table == nil {
		return Shipped()
	}
	return d.Table
}

// rates turns a data sheet and a Scale into microseconds for a unit of work.
type rates struct {
	Scale
	sms       float64
	byteUS    float64 // at full bandwidth
	peakUS    float64 // for a FLOP at the peak rate, unscaled
	shortfall float64 // the share of the fitted loss of FLOP rate that applies to this GPU
}

// balancedRidge is the ratio of 16-bit FLOPs to HBM bytes from which a GPU
// loses as much of its peak as the fit says. An H200 has 206, an H20 37.
const balancedRidge = 200

func (d *Device) rates(p units.Precision, s Scale) rates {
	if s == (Scale{}) {
		s = Scale{1, 1, 1}
	}
	bandwidth := float64(d.GPU.HBMBandwidth)
	return rates{
		Scale:     s,
		sms:       float64(d.GPU.SMs),
		byteUS:    s.Memory * 1e6 / bandwidth,
		peakUS:    1e6 / float64(d.GPU.Peak(p)),
		shortfall: min(1, float64(d.GPU.BF16)/bandwidth/balancedRidge),
	}
}

// flopUS returns the time of one FLOP. Kernels miss the peak while tensor cores
// wait for operands, so a part whose arithmetic is capped far below what its
// memory could feed misses it by proportionally less.
func (r rates) flopUS(efficiency float64) float64 {
	return r.Compute * r.peakUS * (1 + (1/efficiency-1)*r.shortfall)
}

// smoothMax2 and smoothMax3 are p-norms: the time of two activities that
// overlap, but not perfectly where they are nearly equal.
func smoothMax2(a, b float64) float64 { return math.Sqrt(a*a + b*b) }

// smoothMax3 is in every step, where [math.Cbrt] would take a tenth of a run. The root that it
// needs is of 1 to 2, so a parabola and one step of Halley's method give it to seven digits.
func smoothMax3(a, b float64) float64 {
	if a < b {
		a, b = b, a
	}
	if b == 0 {
		return a
	}
	x := b / a
	x *= x * x
	y := 1 + x*(0.3236-0.0637*x)
	cube := y * y * y
	return a * y * (cube + 2*(1+x)) / (2*cube + 1 + x)
}

func roundUp(n, tile int) float64 { return float64(units.CeilDiv(n, tile) * tile) }
