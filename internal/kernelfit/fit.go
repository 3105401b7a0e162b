// Package kernelfit fits the coefficients of packages kernel and collective to
// tables of measured times. It evaluates the very formulas that a simulation
// does, and gives the same result on any number of cores.
//
// A set is fitted to at most 1,200 rows. Efficiencies stay under 1, and unusual shapes weigh
// a fifth. AITER's rows get the small kernels that they lack: one to quantise a GEMM's input,
// and three before experts.
//
// # Rows that count
//
//   - GEMMs with n and k of 256 or more, and experts that are 128 or more wide. A gated
//     column of 0 marks ungated experts. Masked experts count only in decode.
//   - GQA with heads of 64, 128 or 256, and up to 16 query heads for each KV head.
//   - Latent attention with 8 heads or more, and prefill that is not in the absorbed form.
//   - Gated DeltaNet and KDA with a row for each kernel, and Mamba-2's prefill.
//   - SGLang's sparse blocks of DeepSeek-V3.2 and GLM-5, DeepSeek-V4's compressed blocks,
//     and MiniMax-M3's block-sparse ones.
//   - Hyper-connections with a pre and a post row, each for both sublayers of a layer.
//   - Collectives within one domain, timed in a graph or by NCCL itself.
//   - All-to-alls with 128 experts or more, and up to 16,384 tokens.
//
// # Rows that are left out
//
// Some of AIConfigurator's rows do not appear to time what a deployment runs. Another set
// stands in where none remain.
//
//   - vLLM's block-FP8 GEMMs and vLLM 0.14's latent attention were timed eagerly.
//   - Three floors of SGLang's block-FP8 GEMM on Blackwell exceed a block that holds three.
//   - SGLang's latent attention on Hopper appears to widen a whole FP8 cache first.
//   - For SGLang's Triton experts with EP and a softmax router, the collector sends remote
//     selections to a local expert.
//   - SGLang's Triton MXFP4 experts, and vLLM's per-tensor FP8 experts on Hopper, are no faster
//     than BF16. SGLang's ungated CUTLASS experts there are three times slower than others'.
//   - Experts with a stand-in activation or router are not the usual kernel.
//   - DeepSeek-V3's group limit does not allow the balanced routing that some rows state.
//   - Dummy weights tie the scores in top-k, and so in SGLang's and TensorRT-LLM's
//     compressed decode. In SGLang's index scores, all sequences share one cache.
package kernelfit

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"moesim/input"
	"moesim/internal/collective"
	"moesim/internal/fitted"
	"moesim/internal/kernel"
)

// MinRows is the fewest measurements that a set of coefficients is fitted to.
const MinRows = 20

// stages orders the fits. Sparse attention is timed only as a whole block, so
// its parts are fitted to what the kernels of earlier stages leave unexplained.
var stages = map[*fitted.Formula]int{
	kernel.SparsePrefillFormula:  1,
	kernel.IndexerDecodeFormula:  1,
	kernel.IndexerPrefillFormula: 2,

	kernel.CompressedDecodeFormula:   1,
	kernel.CompressedPrefillFormula:  1,
	kernel.BlockSparseDecodeFormula:  1,
	kernel.BlockSparsePrefillFormula: 1,
}

const lastStage = 2

// partsOf lists the formulas of an earlier stage that a formula's own kernel evaluates.
var partsOf = map[*fitted.Formula][]*fitted.Formula{
	kernel.CompressedDecodeFormula:  {kernel.IndexScoresFormula, kernel.TopKFormula},
	kernel.CompressedPrefillFormula: {kernel.TopKFormula},
}

// Fit fits one set of coefficients for each formula, generation, engine and
// variant that the tables cover. A path is a table or a folder of tables.
// Progress, which may be nil, is told after each set, by one goroutine at a time.
func Fit(ctx context.Context, paths []string, progress func(done, total int)) (*Result, error) {
	data, err := load(ctx, paths)
	if err != nil {
		return nil, err
	}
	sets := data.fittable()
	if len(sets) == 0 {
		return nil, input.Problemf("", "none of the %d measurements can be fitted", data.rows).
			Try("give at least %d graph-timed rows for one GPU, engine (%s) and precision", MinRows, strings.Join(fitted.Engines(), ", "))
	}
	var mu sync.Mutex
	done := 0
	tick := func() {
		mu.Lock()
		defer mu.Unlock()
		if done++; progress != nil {
			progress(done, len(sets))
		}
	}
	r := &Result{Kernels: new(kernel.Table), Collectives: new(collective.Table), Rows: data.rows}
	for stage := range lastStage + 1 {
		due := slices.DeleteFunc(slices.Clone(sets), func(s *set) bool { return stages[s.key.Formula] != stage })
		if err := fitAll(ctx, due, kernel.Shipped().With(r.Kernels), tick); err != nil {
			return nil, err
		}
		for _, s := range due {
			r.put(s.key, s.values)
		}
		for _, s := range usualExperts(due) {
			key := s.key
			key.Variant, _, _ = strings.Cut(key.Variant, " ")
			r.put(key, s.values)
			s.usual = true
		}
	}
	r.report(sets)
	// Absurd measurements must not yield a table that fails when it is used.
	return r, errors.Join(r.Kernels.Validate(), r.Collectives.Validate())
}

func fitAll(ctx context.Context, sets []*set, known *kernel.Table, tick func()) error {
	var g errgroup.Group
	g.SetLimit(runtime.GOMAXPROCS(0))
	for _, s := range sets {
		g.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			s.fit(known)
			tick()
			return nil
		})
	}
	return g.Wait()
}

// usualExperts picks each engine's usual MoE kernel for a generation and
// precision: the family that it ran on the most models, or then the most rows.
func usualExperts(sets []*set) []*set {
	ranked := slices.DeleteFunc(slices.Clone(sets), func(s *set) bool { return s.key.Formula != kernel.ExpertsFormula })
	slices.SortStableFunc(ranked, func(a, b *set) int {
		return cmp.Or(cmp.Compare(b.shapes, a.shapes), cmp.Compare(len(b.samples), len(a.samples)))
	})
	taken := map[fitted.Key]bool{}
	return slices.DeleteFunc(ranked, func(s *set) bool {
		key := s.key
		key.Variant, _, _ = strings.Cut(key.Variant, " ")
		beaten := taken[key]
		taken[key] = true
		return beaten
	})
}
