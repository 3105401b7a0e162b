package block

import (
	"math"

	"moesim/internal/kernel"
	"moesim/units"
)

// A Matrix is the weight of one GEMM on one GPU: it maps rows of In values to
// rows of Out values. Projections that engines fuse are one Matrix.
type Matrix struct {
	In, Out   int
	Precision units.Precision
}

// Params returns the number of weights in some matrices.
func Params(matrices ...Matrix) (n int64) {
	for _, w := range matrices {
		n += int64(w.In) * int64(w.Out)
	}
	return n
}

// Bytes returns the memory that some matrices and their scales take.
func Bytes(matrices ...Matrix) (n units.Bytes) {
	for _, w := range matrices {
		n += units.Bytes(math.Ceil(float64(Params(w)) * w.Precision.WeightBytes()))
	}
	return n
}

// GEMMs are the kernels of matrices that the same rows pass through.
type GEMMs []gemm

type gemm struct {
	kernel.GEMM
	Matrix
	ridge int // the rows above which FLOPs outlast reading the weights
}

// GEMMs returns the kernels of some matrices.
func (d *Device) GEMMs(scale kernel.Scale, matrices ...Matrix) GEMMs {
	list := make(GEMMs, len(matrices))
	for i, w := range matrices {
		ridge := w.Precision.WeightBytes() * float64(d.GPU.Peak(w.Precision)) / (2 * float64(d.GPU.HBMBandwidth))
		list[i] = gemm{d.GEMM(w.Precision, scale), w, int(ridge)}
	}
	return list
}

// Time returns the time for some rows, and the part of it that FLOPs limit.
func (list GEMMs) Time(rows int) (total, computeBound units.Micros) {
	for i := range list {
		g := &list[i]
		t := g.Time(rows, g.Out, g.In)
		total += t
		if rows > g.ridge {
			computeBound += t
		}
	}
	return total, computeBound
}

// calls counts the GEMMs, and the kernels that quantise their inputs.
func (list GEMMs) calls() int {
	n := len(list)
	for _, g := range list {
		n += countIf(g.Precision.Bits() < 16, 1)
	}
	return n
}
