// Package kernelfit fits the coefficients of packages kernel and collective to
// tables of measured times. It evaluates the very formulas that a simulation
// does, and gives the same result on any number of cores.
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
