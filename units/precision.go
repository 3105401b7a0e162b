package units

import (
	"fmt"
	"strings"
)

// Precision is the number format of weights, activations or a KV cache.
type Precision string

// The formats in which models are served.
const (
	BF16      Precision = "bf16"       // any 16-bit format
	FP8       Precision = "fp8"        // weights have a scale for each 128 x 128 block
	FP8Tensor Precision = "fp8-tensor" // one scale for a tensor or channel
	NVFP4     Precision = "nvfp4"      // 4-bit weights and activations, an FP8 scale for each 16
	MXFP4     Precision = "mxfp4"      // 4-bit weights, an 8-bit scale for each 32
	INT4      Precision = "int4"       // 4-bit weights with 16-bit arithmetic, a 16-bit scale for each 32

	MXFP8    Precision = "mxfp8"       // 8-bit weights and activations, an 8-bit scale for each 32
	NVFP4A16 Precision = "nvfp4-w4a16" // NVFP4's weights with 16-bit arithmetic
	INT4G128 Precision = "int4-g128"   // as INT4, with a 16-bit scale and a 4-bit zero point for each 128
	FP32     Precision = "fp32"        // of a few small matrices; no model is served in it
)

// Bits returns the idealised width of an element, without scales.
func (p Precision) Bits() int {
	switch p {
	case FP32:
		return 32
	case FP8, FP8Tensor, MXFP8:
		return 8
	case NVFP4, NVFP4A16, MXFP4, INT4, INT4G128:
		return 4
	default:
		return 16
	}
}

// WeightBytes returns the bytes that one weight takes, its share of the scales included.
func (p Precision) WeightBytes() float64 {
	switch p {
	case FP8:
		return 1 + 4.0/(128*128)
	case MXFP8:
		return 1 + 1.0/32
	case INT4G128:
		return 0.5 + 2.5/128
	case NVFP4, NVFP4A16, INT4:
		return 0.5625
	case MXFP4:
		return 0.53125
	default:
		return float64(p.Bits()) / 8
	}
}

// UnmarshalText reads a format's name, or one of the names that engines use for it.
func (p *Precision) UnmarshalText(text []byte) error {
	switch strings.ReplaceAll(strings.ToLower(strings.TrimSpace(string(text))), "_", "-") {
	case "bf16", "bfloat16", "fp16", "float16", "half":
		*p = BF16
	case "fp8", "fp8-block", "fp8-e4m3", "fp8-e5m2":
		*p = FP8
	case "fp8-tensor":
		*p = FP8Tensor
	case "nvfp4", "fp4":
		*p = NVFP4
	case "mxfp4":
		*p = MXFP4
	case "int4", "w4a16":
		*p = INT4
	case "mxfp8":
		*p = MXFP8
	case "nvfp4-w4a16", "w4a16-nvfp4":
		*p = NVFP4A16
	case "int4-g128":
		*p = INT4G128
	default:
		return fmt.Errorf("unknown precision %q; use bf16, fp8, fp8-tensor, mxfp8, nvfp4, nvfp4-w4a16, mxfp4, int4 or int4-g128", text)
	}
	return nil
}
