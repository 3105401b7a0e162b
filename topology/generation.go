package topology

import (
	"cmp"
	"slices"
	"strings"

	"moesim/units"
)

// A generation is a family of GPUs that run the same kernels.
type generation struct {
	name    string
	nearest []string        // itself, then the measured generations, most alike first
	mxfp4   units.Precision // the arithmetic that MXFP4 weights run in, given FP4 units
}

var generations = []generation{
	{"hopper", []string{"hopper", "blackwell", "ampere", "ada"}, units.BF16},
	{"blackwell", []string{"blackwell", "hopper", "ampere", "ada"}, units.FP8},
	{"ampere", []string{"ampere", "hopper", "ada", "blackwell"}, units.BF16},
	{"ada", []string{"ada", "ampere", "hopper", "blackwell"}, units.BF16},
	{"cdna3", []string{"cdna3", "cdna4", "hopper", "blackwell", "ampere", "ada"}, units.BF16},
	{"cdna4", []string{"cdna4", "cdna3", "blackwell", "hopper", "ampere", "ada"}, units.NVFP4},
}

// Generations returns the values that [GPU.Generation] may take, sorted.
func Generations() []string {
	names := make([]string, len(generations))
	for i, gen := range generations {
		names[i] = gen.name
	}
	slices.Sort(names)
	return names
}

// NearestGenerations returns a generation followed by those whose coefficients
// stand in for its own, best first. An unknown one counts as Hopper. The caller
// must not change the slice.
func NearestGenerations(name string) []string { return findGeneration(name).nearest }

func findGeneration(name string) *generation {
	i := slices.IndexFunc(generations, func(gen generation) bool { return gen.name == name })
	return &generations[max(i, 0)]
}

// Peak returns the rate of the arithmetic that weights of this format run in.
// A format that the GPU has no units for is widened to 16 bits inside the
// kernel, so it saves memory traffic but no arithmetic.
func (g GPU) Peak(p units.Precision) units.FLOPRate {
	if p == units.MXFP4 && g.FP4 > 0 {
		p = findGeneration(g.Generation).mxfp4
	}
	if p == units.MXFP8 && g.FP4 > 0 { // block scales came to tensor cores together with FP4
		p = units.FP8
	}
	switch p {
	case units.FP8, units.FP8Tensor:
		return cmp.Or(g.FP8, g.BF16)
	case units.NVFP4:
		return cmp.Or(g.FP4, g.BF16)
	default:
		return g.BF16
	}
}

// AMD reports whether the GPU runs ROCm, and not CUDA.
func (g GPU) AMD() bool { return strings.HasPrefix(g.Generation, "cdna") }
