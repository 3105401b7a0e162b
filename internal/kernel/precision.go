package kernel

import "moesim/units"

// The variants under which sets are filed.
var (
	weightVariants = []string{"bf16", "fp8", "fp8-tensor", "nvfp4", "mxfp4", "int4"}
	cacheVariants  = []string{"bf16", "fp8"}
	noVariants     = []string{""}
)

// widened reports whether weights of this format are unpacked for 16-bit arithmetic.
func (d *Device) widened(p units.Precision) bool {
	return p.Bits() < 16 && d.GPU.Peak(p) == d.GPU.BF16
}

// nearWeights returns the formats whose kernels are most like those of p, best first.
func (d *Device) nearWeights(p units.Precision) []string {
	switch {
	case p.Bits() == 16:
		return weightVariants[:1]
	case d.widened(p) && p == units.MXFP4:
		return []string{"mxfp4", "int4", "bf16"}
	case d.widened(p):
		return []string{"int4", "bf16"}
	case p == units.MXFP4:
		return []string{"mxfp4", "nvfp4", "fp8-tensor", "fp8", "bf16"}
	default:
		return []string{string(p), "fp8-tensor", "fp8", "bf16"}
	}
}

// nearCache returns the KV formats whose kernels are most like those of kv, best first.
func nearCache(kv units.Precision) []string {
	if kv.Bits() == 16 {
		return cacheVariants[:1]
	}
	return []string{"fp8", "bf16"}
}

// cacheArithmetic returns the format in which attention multiplies a cache of format kv.
func cacheArithmetic(kv units.Precision) units.Precision {
	if kv.Bits() == 16 {
		return units.BF16
	}
	return units.FP8
}

// activationBytes returns the size of an input element of a GEMM with weights of format p.
func (d *Device) activationBytes(p units.Precision) float64 {
	if d.widened(p) {
		return 2
	}
	return p.WeightBytes()
}
